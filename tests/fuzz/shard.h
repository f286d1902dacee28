// The modes of the disk target for what shards keep in chunks.
#pragma once

#include "base/wire.h"

// A blob that points to a run's root, and a blob for the page at each block of the run.
void pages_run(struct wire_reader input);
void pages_seed(void);

// The blocks of a shard's newest journal segment, each a u16 size and the bytes before its zeros.
void journal_run(struct wire_reader input);
void journal_seed(void);

// u8 shard, u8 errand and a record, which the shard has while the errand and its chores run.
void records_run(struct wire_reader input);
void records_seed(void);
