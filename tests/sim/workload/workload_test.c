// The quick set of whole runs. build/weft-sim runs more.
#include "tests/sim/workload/workload.h"

#include "tests/support/test.h"

static void run_shape(uint64_t seeds, uint32_t data_pieces, uint32_t nodes, uint32_t cores)
{
    struct workload_options options = {
        .shape = {.data_pieces = data_pieces, .parity_pieces = 2, .node_count = nodes},
        .episodes = 5,
    };
    options.shape.core_count = cores;
    sim_run_seeds(seeds, workload_run, &options);
}

TEST(four_and_two_on_nodes_of_one_core)
{
    run_shape(6, 4, 6, 1);
}

TEST(four_and_two_on_nodes_of_four_cores)
{
    run_shape(3, 4, 6, 4);
}

TEST(sixteen_and_two_on_nodes_of_one_core)
{
    run_shape(2, 16, 20, 1);
}

TEST(sixteen_and_two_on_nodes_of_four_cores)
{
    run_shape(1, 16, 18, 4);
}

TEST(a_whole_cluster_replays_exactly)
{
    struct workload_options options = {.shape = {4, 2, 6, .core_count = 2}, .episodes = 4};
    uint64_t digest = sim_run(&(struct sim_options){.seed = 1}, workload_run, &options);
    CHECK_EQ(sim_run(&(struct sim_options){.seed = 1}, workload_run, &options), digest);
}

TEST(every_planted_fault_is_caught)
{
    for (enum plant plant = PLANT_NOTHING + 1; plant < PLANT_COUNT; plant++) {
        struct workload_options options = {.shape = {4, 2, 6, .core_count = 1}, .plant = plant};
        const char *output = NULL;
        for (uint64_t seed = 1; output == NULL && seed <= 10; seed++) {
            output = sim_failure_of(seed, workload_run, &options);
        }
        CHECK_CONTAINS(output, "failure: ");
    }
}
