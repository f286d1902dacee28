// A cluster of real nodes in the simulated world. Call everything from the driver's fibers.
//
//     struct rack *rack = rack_create(sim, &(struct rack_shape){.core_count = 4});
//     sim_machine_cut_power(rack_machine(rack, 2));
//     CHECK(rack_call(rack, 1, 3, write_a_file, &file));
//     rack_start_node(rack, 2);
//     rack_wait_until_healthy(rack);
//
// Nodes and drives have their ids in the map. Of the first nodes, n is in failure domain
// (n - 1) % domain_count. rack_changes.h adds and removes them.
#pragma once

#include "boot/node.h"
#include "cluster/status.h"
#include "nvme/chunk_store.h"
#include "tests/sim/world/sim.h"

// What a shard may hold in segments that are open, or that wait to be merged or freed.
#define RACK_SEGMENTS_PER_SHARD 12

// A zero takes the default in brackets.
struct rack_shape {
    uint32_t data_pieces;     // [4]
    uint32_t parity_pieces;   // [2]
    uint32_t node_count;      // [k + m]
    uint32_t domain_count;    // [one for each node]
    uint32_t core_count;      // of each node [1]
    uint32_t drive_count;     // of each node [1]
    uint64_t drive_bytes;     // [room for what the shards hold open, and a little more]
    uint64_t chunk_bytes;     // [1 MiB]
    uint64_t memory_bytes;    // of each core [so little that caches miss and trees merge]
    uint64_t failure_timeout; // [that of a real node]
    uint64_t grace_period;    // [likewise]
    uint64_t scrub_period;    // [likewise]
};

struct rack;

// Forms the cluster, and returns once it is healthy.
struct rack *rack_create(struct sim *sim, const struct rack_shape *shape);

// As it was created, with the defaults filled in.
const struct rack_shape *rack_shape(const struct rack *rack);

// The highest ids so far.
uint32_t rack_node_count(const struct rack *rack);
uint32_t rack_drive_count(const struct rack *rack);

// False once the node has been retired.
bool rack_has_node(const struct rack *rack, uint32_t node);

// Any node that the rack has, up or not.
uint32_t rack_pick_node(struct rack *rack);

uint32_t rack_domain_of(const struct rack *rack, uint32_t node);
struct sim_machine *rack_machine(struct rack *rack, uint32_t node);

struct sim_drive *rack_drive(struct rack *rack, uint32_t drive);

// The node that has the drive, or 0 if none has it any more.
uint32_t rack_host_of(const struct rack *rack, uint32_t drive);

// NULL while the node is down or starting. The driver may read it, and call what never blocks.
struct node *rack_node(struct rack *rack, uint32_t node);

// Starts the machine and its node, unless it is up. Returns once the node's ports are open, or the
// machine is down again. A node that refuses to start fails the run, unless its drives gave
// errors: then it is started again after a while.
void rack_start_node(struct rack *rack, uint32_t node);
void rack_start_all(struct rack *rack);

typedef void (*rack_function)(struct node_core *core, void *argument);

// As sim_call(), with the core's client, ec and view. Returns false too while the node starts.
bool rack_call(struct rack *rack, uint32_t node, uint32_t core, rack_function function,
               void *argument);

// As rack_call(). Release the status if it returns true.
bool rack_status(struct rack *rack, uint32_t node, struct cluster_status *status);

// Fails the run, with what the cluster is waiting for, if this takes two simulated minutes.
void rack_wait_until_healthy(struct rack *rack);

// Counts the chunks of one class on the drives of all nodes, which must be up.
uint64_t rack_count_chunks(struct rack *rack, enum chunk_class class);
uint64_t rack_count_chunks_of(struct rack *rack, uint32_t shard, enum chunk_class class);
