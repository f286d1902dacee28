// A client node and a server node on real reactors, with a real network between them.
//
// Two nodes on sockets use loopback. Anything else runs in a namespace of the test's own, and is
// skipped without root.
#pragma once

#include "base/core.h"
#include "net/network.h"

#define LAB_CORES_MAX 4

enum lab_stack {
    LAB_SOCKETS,
    LAB_LWIP,
};

struct lab_plan {
    enum lab_stack client;
    enum lab_stack server;
    uint32_t core_count;
    // Puts a relay in the path, without offloads, that drops, damages and reorders frames.
    bool is_lossy;
};

struct lab_node {
    uint32_t ip;
    uint32_t core_count;
    struct core *cores[LAB_CORES_MAX];
    struct network *networks[LAB_CORES_MAX];
    void *shared; // among its cores
};

// Makes the links. It starts no thread, so the test may still fork.
void lab_connect(const struct lab_plan *plan);

// Call these in a fiber. A node must be static, since it runs until the process ends.
void lab_start_client(const struct lab_plan *plan, struct lab_node *node);
void lab_start_server(const struct lab_plan *plan, struct lab_node *node);

// The server's address, with a port that was free.
struct net_address lab_server_address(void);

// Runs `function` on all of a node's cores at once, with that core's network, and waits.
void lab_on_each_core(struct lab_node *node, void (*function)(struct network *network));

// How many frames the relay has dropped or damaged.
uint64_t lab_lost_frames(void);
