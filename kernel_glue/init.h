// What PID 1 does to a kernel that has just started. Any other process must leave these alone.
#pragma once

#include "base/error.h"

// Mounts /dev, /proc and /sys.
int init_mount(struct error *error);

// Raises the limits that many fibers and sockets would reach, keeps the kernel off the network, and
// makes a panic reboot. It tries all settings, and reports the last that failed.
int init_tune(struct error *error);

// Makes the kernel's console the standard streams, without echo or flow control. When an assertion
// fails, its message leaves the port before the kernel panics.
int init_take_console(struct error *error);

// Loads a module, compressed or not, and waits until it has probed the devices that are there.
int init_load_module(const char *path, struct error *error);
