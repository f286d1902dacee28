// Raft's messages as bytes.
#pragma once

#include <raft.h>

#include "cluster/stored.h"

#define MESSAGE_ENTRIES_MAX 32

struct message {
    struct raft_message raft;
    struct raft_entry entries[MESSAGE_ENTRIES_MAX]; // these point into the bytes that were read
    struct cluster_map *snapshot;                   // the reader of the message frees it
};

// The library names entries and snapshots by index alone. Their contents come from `stored`.
struct slice message_encode(const struct raft_message *message, const struct stored *stored);

// Refuses what would break the library's assertions, such as terms that go backwards.
bool message_decode(struct wire_reader *reader, struct message *message);
