// The store's background work: checkpoints and merges.
#pragma once

#include "fs/shard/store/store.h"

// Flushes the tree and stores its manifest. After a failure it can be called again.
int checkpoint_take(struct store *store, uint64_t deadline);

void checkpoint_start_background(struct store *store);

// Call it after each change.
void checkpoint_consider(struct store *store);

// Whether changes must wait for a checkpoint, to keep memory and the journal within bounds.
bool checkpoint_is_overdue(const struct store *store);
