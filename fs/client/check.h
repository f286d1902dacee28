// Verifies the namespace of all file systems, while clients keep changing it. It repairs nothing.
//
// The shards do the work, all at once (fs/shard/check/). This side takes them through the phases
// together, and gives a shard that has had a takeover another round. docs/check.md has the method.
#pragma once

#include "base/error.h"
#include "fs/shard/check/report.h"

struct fs_client;

// Zero it. Other fibers of the core may read it, and set `is_cancelled`, while the check runs.
struct fs_check {
    bool is_cancelled;

    uint32_t round; // from 1
    enum check_phase phase;
    uint32_t shard_count;
    uint32_t shards_done; // with this phase
    uint64_t records_read;
    struct check_report report; // of the shards that have finished
};

// Returns 0 if it has checked everything, whatever it found.
int fs_check_run(struct fs_client *client, struct fs_check *check, struct error *error);
