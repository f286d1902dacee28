// The quick set of whole runs. build/weft-sim runs more.
#include "tests/sim/workload/workload.h"

#include "tests/support/test.h"

static void run_shape(uint64_t seeds, struct rack_shape shape, uint32_t episodes)
{
    sim_run_seeds(seeds, workload_run, &(struct workload_options){shape, .episodes = episodes});
}

TEST(four_and_two_with_domains_to_spare)
{
    run_shape(8, (struct rack_shape){4, 2, 8, .core_count = 1}, 3);
}

TEST(four_and_two_on_nodes_of_four_cores)
{
    run_shape(1, (struct rack_shape){4, 2, 6, .core_count = 4}, 3);
}

TEST(eight_and_four)
{
    run_shape(1, (struct rack_shape){8, 4, 13, .core_count = 1}, 3);
}

TEST(sixteen_and_two)
{
    run_shape(1, (struct rack_shape){16, 2, 19, .core_count = 1}, 2);
}

TEST(a_whole_cluster_replays_exactly)
{
    struct workload_options options = {.shape = {4, 2, 6, .core_count = 2}, .episodes = 2};
    uint64_t digest = sim_run(&(struct sim_options){.seed = 1}, workload_run, &options);
    CHECK_EQ(sim_run(&(struct sim_options){.seed = 1}, workload_run, &options), digest);
}

TEST(every_planted_fault_is_caught)
{
    for (enum plant plant = PLANT_NOTHING + 1; plant < PLANT_COUNT; plant++) {
        struct workload_options options = {
            .shape = {4, 2, 6, .core_count = 1}, .episodes = 3, .plant = plant};
        const char *output = NULL;
        for (uint64_t seed = 1; output == NULL && seed <= 10; seed++) {
            output = sim_failure_of(seed, workload_run, &options);
        }
        CHECK_CONTAINS(output, "failure: ");
    }
}
