// The life of a real node, hosted or PID 1. Those only supply threads, networks and block devices.
//
// The node opens its health and admin ports, and inspects its drives. If they are those of a member
// of the cluster, it starts. Otherwise it waits for `weft cluster create`, and changes nothing. Its
// console shows what it is doing and waiting for, whenever that changes.
#pragma once

#include "base/core.h"
#include "boot/console.h"
#include "config/config.h"
#include "net/network.h"
#include "net/tls/certificate.h"
#include "nvme/block.h"

// All that this points to must last as long as the process.
struct life_options {
    const struct config *config;
    const struct config_node *self;   // in `config`
    struct tls_certificate authority; // the cluster's CA
    struct console *console;

    struct core *const *cores; // from reactor_start()
    uint32_t core_count;
    // Runs once on each core, in a fiber.
    struct network *(*create_network)(void *context);
    void *network_context;

    struct block_device *const *devices;
    uint32_t device_count; // may be 0
    // Why a drive is not among them, or NULL. A node with such a drive rejoins its cluster, but is
    // not taken into a new one.
    const char *device_trouble;
};

// How many cores to start: as the config says, or one for each processor.
uint32_t life_core_count(const struct config *config);

// Call it in a fiber on core 0. It returns only if the node cannot even open its health and admin
// ports. Any later trouble shows there and on the console, as the state "stuck".
int life_run(const struct life_options *options, struct error *error);
