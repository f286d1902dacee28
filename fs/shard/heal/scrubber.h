// Checks all that a shard has stored, and repairs it: once in each of the map's rounds, and at once
// for any segment in which a read has met damage.
//
//   Data      every block, parity and dead ones too, against the checksum in its stripe's record
//   The tree  every row against its parity; a run that disagrees is written again
//   Journal   replaced by a checkpoint
//
// Placement is the healer's concern, which surveys it all the time. Progress is stored, so a round
// goes on after a takeover.
#pragma once

#include "cluster/view.h"
#include "ec/chunk.h"

#define SCRUBBER_REPAIRS_MAX 64

struct operation;
struct shard;

struct scrubber {
    bool is_loaded;
    struct shard_scrub progress;
    uint64_t next_segment; // 0 until the tree has been checked
    uint64_t last_segment; // later ones were written after the round began

    struct chunk repairs[SCRUBBER_REPAIRS_MAX];
    size_t repair_count;
};

// Tells a damaged chunk's shard, if it can be reached. The next scrub finds it otherwise.
void scrubber_request_repair(struct rpc *rpc, const struct cluster_view *view, struct chunk chunk);

int serve_repair(struct operation *operation);

uint64_t scrubber_chore(struct shard *shard);
