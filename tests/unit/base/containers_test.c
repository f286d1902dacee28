#include "base/random.h"
#include "base/table.h"
#include "base/timers.h"
#include "tests/support/test.h"

#define COUNT 2000

TEST(a_set_agrees_with_an_array_through_random_changes)
{
    static bool present[COUNT];
    struct random random = {1};
    struct table set = {0};

    for (int i = 0; i < 20 * COUNT; i++) {
        uint64_t key = random_below(&random, COUNT);
        CHECK_EQ(table_find(&set, key) != NULL, present[key]);
        present[key] = random_below(&random, 3) != 0;
        (present[key] ? table_set_add : table_set_remove)(&set, key);
    }
    table_set_destroy(&set);
}

TEST(timers_come_out_in_order_without_those_removed)
{
    static struct timer all[COUNT];
    struct random random = {2};
    struct timers timers = {0};

    for (size_t i = 0; i < COUNT; i++) {
        timers_add(&timers, &all[i], random_below(&random, 500));
    }
    for (size_t i = 0; i < COUNT; i += 2) {
        timers_remove(&timers, &all[i]);
    }
    uint64_t last = 0;
    for (size_t i = 0; i < COUNT / 2; i++) {
        struct timer *first = timers_first(&timers);
        CHECK(first->deadline >= last);
        CHECK_EQ((first - all) % 2, 1);
        last = first->deadline;
        timers_remove(&timers, first);
    }
    CHECK(timers_first(&timers) == NULL);
    timers_destroy(&timers);
}
