#include "base/core.h"

#include "base/clock.h"
#include "base/core_private.h"
#include "base/memory.h"

// Work for another core. A call's letter lives on its sender's stack, and comes back as the reply.
struct letter {
    struct letter *next;
    fiber_function function;
    void *argument;
    struct core *reply_to; // NULL for a post
    struct fiber *sender;
    bool is_reply;
};

static _Thread_local struct core *current;

struct core *core_create(const struct world *world, void *context, uint32_t index)
{
    struct core *core = MEMORY_NEW(struct core);
    core->world = world;
    core->context = context;
    core->index = index;
    core->buffers = &core->own_buffers;
    world->entropy(context, &core->random.state, sizeof core->random.state);
    return core;
}

void core_share_buffers(struct core *core, struct core *lender)
{
    core->buffers = lender->buffers;
}

void core_destroy(struct core *core)
{
    ASSERT(core->scheduler.running == NULL);
    if (current == core) {
        current = NULL;
    }
    scheduler_destroy(core);
    buffer_pool_destroy(&core->own_buffers);
    free(core);
}

struct core *core_enter(struct core *core)
{
    struct core *previous = current;
    current = core;
    return previous;
}

struct core *core_current(void)
{
    return current;
}

uint32_t core_index(const struct core *core)
{
    return core->index;
}

void *core_world_context(const struct core *core)
{
    return core->context;
}

static void send_letter(struct core *target, struct letter *letter)
{
    struct letter *newest = atomic_load(&target->mailbox);
    do {
        letter->next = newest;
    } while (!atomic_compare_exchange_weak(&target->mailbox, &newest, letter));

    // Whoever found the mailbox empty has woken the core for all who follow.
    if (newest == NULL) {
        target->world->wake(target->context);
    }
}

static void answer_call(void *argument)
{
    struct letter *letter = argument;
    letter->function(letter->argument);
    letter->is_reply = true;
    send_letter(letter->reply_to, letter);
}

static void open_letter(struct letter *letter)
{
    if (letter->is_reply) {
        struct fiber *sender = letter->sender;
        letter->sender = NULL;
        fiber_unpark(sender);
    } else if (letter->reply_to != NULL) {
        fiber_spawn(answer_call, letter);
    } else {
        fiber_spawn(letter->function, letter->argument);
        free(letter);
    }
}

static void take_mail(struct core *core)
{
    struct letter *newest = atomic_exchange(&core->mailbox, NULL);
    struct letter *oldest = NULL;

    while (newest != NULL) {
        struct letter *letter = newest;
        newest = letter->next;
        letter->next = oldest;
        oldest = letter;
    }
    while (oldest != NULL) {
        struct letter *letter = oldest;
        oldest = letter->next;
        open_letter(letter);
    }
}

uint64_t core_run(struct core *core)
{
    ASSERT(core == current);
    take_mail(core);
    return scheduler_run(core);
}

void core_post(struct core *target, fiber_function function, void *argument)
{
    struct letter *letter = MEMORY_NEW(struct letter);
    letter->function = function;
    letter->argument = argument;
    send_letter(target, letter);
}

void core_call(struct core *target, fiber_function function, void *argument)
{
    if (target == current) {
        function(argument);
        return;
    }
    struct letter letter = {
        .function = function,
        .argument = argument,
        .reply_to = current,
        .sender = fiber_current(),
    };
    send_letter(target, &letter);
    while (letter.sender != NULL) {
        fiber_park(NEVER);
    }
}

uint64_t clock_now(void)
{
    return current->world->monotonic_ns(current->context);
}

uint64_t clock_wall(void)
{
    return current->world->wall_ns(current->context);
}
