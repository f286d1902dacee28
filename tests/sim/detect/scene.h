// A rack under steady traffic, for scenarios that break something and watch what clients see.
//
// Each node has a client with a few files, which lie in different shards. It writes small and large
// pieces to them in turn, and checks each file after each write. Any error fails the run.
#pragma once

#include "base/sync.h"
#include "cluster/status.h"
#include "tests/sim/fs/files.h"

#define SCENE_NODES_MAX 10
#define SCENE_FILES 6

struct scene_client {
    struct scene *scene;
    uint32_t node;
    struct twin twins[SCENE_FILES];
    uint64_t turns;
    uint64_t turn_began_at;
    uint64_t longest_turn;
};

struct scene {
    struct sim *sim;
    struct rack *rack;
    uint32_t node_count;
    bool is_running;
    struct fiber_group fibers;
    struct scene_client clients[SCENE_NODES_MAX + 1]; // by node
    struct cluster_status status;
};

// Returns once the traffic has run for a while.
struct scene *scene_create(struct sim *sim, struct rack_shape shape);

// A rack_function that gives a client its files. Client 0 has no traffic, and is for scenarios.
void scene_create_files(struct node_core *core, void *argument);

// Stop the traffic before a node is restarted.
void scene_stop(struct scene *scene);
void scene_start(struct scene *scene);

// Fails if, since the last call, a write with its check has taken longer than `limit` on any node
// but those whose bit is set in `excused`.
void scene_check_stalls(struct scene *scene, uint64_t limit, uint32_t excused);

// These hold until the next call.
const struct cluster_status *scene_status(struct scene *scene, uint32_t node);
const struct cluster_map *scene_map(struct scene *scene, uint32_t node);

// The nodes that are down by the map of `node`, as bits.
uint32_t scene_nodes_down(struct scene *scene, uint32_t node);

// Runs a whole round of scrubbing, and returns the blocks that it repaired.
uint64_t scene_scrub(struct scene *scene);

// Waits until the cluster is healthy, and checks every file from another node.
void scene_finish(struct scene *scene);

// Polls a condition, and fails the run if it does not come to hold within `limit`.
#define WITHIN(limit, condition)                                                                   \
    for (uint64_t deadline = clock_now() + (limit); !(condition); fiber_sleep(20 * MILLISECOND)) { \
        if (clock_now() > deadline) {                                                              \
            sim_fail("%s:%d: not within %s: %s", __FILE__, __LINE__, #limit, #condition);          \
        }                                                                                          \
    }

// Fails the run unless the condition holds for all of `duration`.
#define THROUGHOUT(duration, condition)                                                            \
    for (uint64_t end = clock_now() + (duration); clock_now() < end;                               \
         fiber_sleep(20 * MILLISECOND)) {                                                          \
        if (!(condition)) {                                                                        \
            sim_fail("%s:%d: not throughout %s: %s", __FILE__, __LINE__, #duration, #condition);   \
        }                                                                                          \
    }
