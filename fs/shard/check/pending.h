// Waits for the births, intents, decisions and trims that are under way, and reports those that are
// stuck. Afterwards, every change to names that was decided before has reached this shard.
#pragma once

#include "fs/shard/check/census.h"

int pending_drain(struct census *census);

// Call it for each poll. `is_calm` says that every shard answered the one before at once: work
// that waits for a shard in trouble is not stuck.
void pending_note_poll(struct census *census, bool is_calm);
