// The life of a real node, hosted or PID 1. Those only supply threads, networks and block devices.
//
// The node opens its health and admin ports, and inspects its drives. If they are those of a member
// of the cluster, it starts. Otherwise it waits for `weft cluster create` or `weft node add`, and
// changes nothing. Its console shows what it is doing and waiting for, whenever that changes.
#pragma once

#include "base/core.h"
#include "boot/bays.h"
#include "boot/console.h"
#include "config/config.h"
#include "net/network.h"
#include "net/tls/certificate.h"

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

    struct bay_source drives;
    // Ends the process or the machine, and starts it again. It does not return.
    void (*restart)(void *context);
    void *restart_context;
};

// How many cores to start: as the config says, or one for each processor.
uint32_t life_core_count(const struct config *config);

// Call it in a fiber on core 0. It returns only if the node cannot even open its health and admin
// ports, or if another process has one of its drives. Any later trouble shows there and on the
// console, as the state "stuck".
int life_run(const struct life_options *options, struct error *error);
