// The inside of a client, shared by the files of this folder.
#pragma once

#include "base/sync.h"
#include "base/table.h"
#include "ec/ec.h"
#include "fs/client/attribute_cache.h"
#include "fs/client/client.h"
#include "fs/shard/protocol.h"

struct fs_client {
    struct core *core;
    struct rpc *rpc;
    struct cluster_view *view;
    struct ec *ec;

    // The client's own session has a slot for each change in flight.
    uint64_t session;
    uint64_t sequence;
    uint64_t *free_slots;
    size_t free_slot_count;
    size_t slot_count;

    uint64_t full_since;  // when -ENOSPC was first met, or 0
    struct table writers; // by shard
    struct attribute_cache attributes;
};

// The life of one operation, over all of its attempts.
struct effort {
    struct fs_client *client;
    uint64_t deadline;
    uint64_t pause;
    struct fs_caller caller; // with its fs_retry, for a change
    bool holds_slot;
};

void effort_begin(struct effort *effort, struct fs_client *client, const struct fs_caller *caller);

// For a change. It must be ended.
void effort_begin_change(struct effort *effort, struct fs_client *client,
                         const struct fs_caller *caller);

// Returns `status`.
int effort_end(struct effort *effort, int status);

// Waits before another attempt, or fails with -ETIMEDOUT.
int effort_pause(struct effort *effort);

// Sends a call until the shard gives a definite answer.
int effort_call(struct effort *effort, struct shard_call *call);

// Sends a change, decodes its fs_change, and ends the call.
int effort_change(struct effort *effort, struct shard_call *call, struct fs_change *change);

// Something has been deleted, so it is worth waiting for space again.
void client_note_space_freed(struct fs_client *client);
