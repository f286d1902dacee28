// What runs have done, and which paths they have reached.
#pragma once

#include "base/counters.h"

// What the workload does to a cluster. The product's side is in base/counters.h.
#define FEATS(X)                                                                                   \
    X(FEAT_CUT_LINKS, "one_way_and_partial_partitions")                                            \
    X(FEAT_WRONG_MTU, "wrong_mtus")                                                                \
    X(FEAT_FLAPPING_LINKS, "flapping_links")                                                       \
    X(FEAT_FAILED_DRIVE, "drives_failed_for_a_while")                                              \
    X(FEAT_TORN_WRITE, "writes_torn")                                                              \
    X(FEAT_LOST_WRITE, "writes_lost")                                                              \
    X(FEAT_MISDIRECTED_WRITE, "writes_misdirected")                                                \
    X(FEAT_ROTTEN_BLOCK, "blocks_rotted")                                                          \
    X(FEAT_SCRUB, "scrubs_on_demand")                                                              \
    X(FEAT_LOST_NODE, "nodes_lost")                                                                \
    X(FEAT_LOST_DRIVE, "drives_lost")                                                              \
    X(FEAT_LOSS_AFTER_REBUILD, "further_losses_after_a_rebuild")                                   \
    X(FEAT_ADDED_NODE, "nodes_added")                                                              \
    X(FEAT_DRAINED_NODE, "nodes_drained")                                                          \
    X(FEAT_REPLACED_NODE, "nodes_replaced")                                                        \
    X(FEAT_WIPED_NODE, "nodes_wiped_and_rejoined")                                                 \
    X(FEAT_MOVED_NODE, "nodes_moved")                                                              \
    X(FEAT_ADDED_DRIVE, "drives_added")                                                            \
    X(FEAT_DRAINED_DRIVE, "drives_drained")                                                        \
    X(FEAT_REPLACED_DRIVE, "drives_replaced")                                                      \
    X(FEAT_MOVED_DRIVE, "drives_moved")                                                            \
    X(FEAT_FULL_CLUSTER, "clusters_filled")                                                        \
    X(FEAT_CLAIM_TESTED, "claims_of_tolerance_tested")                                             \
    X(FEAT_4_AND_2, "runs_on_4+2")                                                                 \
    X(FEAT_8_AND_4, "runs_on_8+4")                                                                 \
    X(FEAT_16_AND_2, "runs_on_16+2")                                                               \
    X(FEAT_40_NODES, "runs_on_40_nodes")

#define FEAT_CONSTANT(constant, name) constant,
enum feat {
    FEATS(FEAT_CONSTANT) FEAT_COUNT
};
#undef FEAT_CONSTANT

struct workload_totals {
    uint64_t operations;
    uint64_t refusals;
    uint64_t retries;
    uint64_t replays; // retries that found their change done
    uint64_t waits_for_space;
    uint64_t bytes_written;
    uint64_t episodes;
    uint64_t events;
    uint64_t simulated_time;
    uint64_t feats[FEAT_COUNT];
    uint64_t counts[COUNTER_COUNT];
};

void totals_add(struct workload_totals *sum, const struct workload_totals *part);

// One line.
void totals_print(const struct workload_totals *totals);

// Prints a line for each feat and counter, and returns how many of them are 0.
size_t totals_print_paths(const struct workload_totals *totals);
