// Finding and opening the machine's NVMe namespaces. Nothing is written to them.
#pragma once

#include "boot/life.h"

// Fills in the source of drives. It waits for the first drive without limit, and for a
// while if the PCI bus or the config's drives_per_node promises more.
void drives_wait(struct life_options *life);
