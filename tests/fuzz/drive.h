// The mode of the disk target that damages a claimed drive: its GPT, labels, records and tables.
#pragma once

#include "base/wire.h"

// u8 block, among those that are not zeros, u8 which of its copies to spare, and its new start.
void drive_run(struct wire_reader input);
void drive_seed(void);
