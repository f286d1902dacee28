// Cache leases: a client core may answer from its copy of an inode's attributes for a short time.
//
// A change to the inode first recalls its leases, and waits out those that do not answer. Leases
// are kept only in memory, so a new owner changes nothing until any that the last one granted have
// run out. Each was granted under that owner's lease, and so before this epoch was assigned.
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "fs/shard/types.h"

struct operation;

struct leases {
    struct table index;
    struct list by_age;
    uint64_t inherited_until;
};

void leases_init(struct leases *leases, uint32_t epoch);
void leases_destroy(struct leases *leases);

// Leases the operation's file to a core of the requesting node, straight after a transaction has
// read these attributes. It refuses a file that has changed lately, and is likely to again.
bool leases_grant(struct operation *operation, uint32_t core,
                  const struct fs_attributes *attributes);

// For a transaction that changes the inode. It blocks the operation while anyone has a lease.
void leases_check_change(struct operation *operation, uint64_t inode);
