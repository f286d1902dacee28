// For tests of servers on real sockets.
#pragma once

#include "net/network.h"

#define LOOPBACK_IP 0x7f000001

// 127.0.0.1, with a port that nothing uses just now.
struct net_address loopback_free_address(void);

// Listens on such an address, and returns it.
struct net_address loopback_listen(struct network *network, stream_handler handler, void *context);

// Runs a shell command in test_directory() while other fibers go on. Returns its exit code, and the
// start of what it printed, which lasts until the next call.
int loopback_run(const char **output, const char *format, ...) PRINTF_LIKE(2, 3);
