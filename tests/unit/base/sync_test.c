#include <string.h>

#include "base/clock.h"
#include "base/sync.h"
#include "tests/support/run_fiber.h"
#include "tests/support/test.h"

struct story {
    char text[16];
    struct semaphore semaphore;
    struct mutex mutex;
};

struct actor {
    struct story *story;
    char name;
    uint64_t amount;
};

static void tell(struct story *story, char letter)
{
    story->text[strlen(story->text)] = letter;
}

static void take_and_give(void *argument)
{
    struct actor *actor = argument;
    semaphore_acquire(&actor->story->semaphore, actor->amount);
    tell(actor->story, actor->name);
    fiber_yield();
    semaphore_release(&actor->story->semaphore, actor->amount);
}

static void share_a_semaphore(void *argument)
{
    struct actor actors[] = {{argument, 'a', 6}, {argument, 'b', 10}, {argument, 'c', 1}};
    fiber_for_each(take_and_give, actors, ARRAY_LENGTH(actors), sizeof actors[0]);
}

TEST(a_small_request_does_not_overtake_a_large_one)
{
    struct story story = {.semaphore.available = 10};
    run_fiber(share_a_semaphore, &story);
    CHECK_STR(story.text, "abc");
    CHECK_EQ(story.semaphore.available, 10);
}

static void lock_twice(void *argument)
{
    struct actor *actor = argument;
    for (int i = 0; i < 2; i++) {
        mutex_lock(&actor->story->mutex);
        tell(actor->story, actor->name);
        fiber_yield();
        tell(actor->story, actor->name);
        mutex_unlock(&actor->story->mutex);
    }
}

static void share_a_mutex(void *argument)
{
    struct actor actors[] = {{argument, 'a', 0}, {argument, 'b', 0}};
    fiber_for_each(lock_twice, actors, ARRAY_LENGTH(actors), sizeof actors[0]);
}

TEST(a_mutex_excludes_and_takes_turns)
{
    struct story story = {0};
    run_fiber(share_a_mutex, &story);
    CHECK_STR(story.text, "aabbaabb");
}

static void tell_later(void *argument)
{
    tell(argument, 'b');
}

static void spawn_another(void *argument)
{
    tell(argument, 'a');
    fiber_spawn(tell_later, argument);
}

static void gather(void *argument)
{
    fiber_spawn(spawn_another, argument);
    fiber_gather();
    tell(argument, 'c');
}

TEST(a_gathering_fiber_runs_after_all_that_the_turn_sets_off)
{
    struct story story = {0};
    run_fiber(gather, &story);
    CHECK_STR(story.text, "abc");
}

static void wait_for_events(void *argument)
{
    struct event event = {0};

    event_raise(&event);
    event_raise(&event);
    CHECK(event_wait_until(&event, NEVER));
    CHECK(!event_wait_until(&event, clock_now() + MILLISECOND));
    CHECK(list_is_empty(&event.waitlist.waiters));
}

TEST(an_event_is_remembered_once)
{
    run_fiber(wait_for_events, NULL);
}
