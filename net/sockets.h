// `struct network` on the kernel's sockets, for cores that a reactor drives.
//
// The cores of a node share each port, and nothing else can: another node, in this process or any
// other, gets -EADDRINUSE. That answer takes two seconds, since the sockets of a process that was
// killed outlive it for a moment, and its successor waits for them.
#pragma once

#include "net/network.h"

// What the cores of one node share. It lasts as long as the process.
struct sockets;

// Any thread may call it, on a core or not.
struct sockets *sockets_create(void);

// Returns the current core's network. Call it once on each core. A program that only connects, or
// has one core, may pass NULL.
struct network *sockets_network_create(struct sockets *sockets);
