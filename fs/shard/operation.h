// An operation: one request or one piece of background work, as a series of transactions.
//
// A transaction cannot block. When it meets an obstacle, such as a locked inode, it names a
// function that waits the obstacle out, and gives up. The operation calls that function, and runs
// the transaction again.
#pragma once

#include "fs/shard/keys.h"
#include "fs/shard/protocol.h"
#include "fs/shard/shard.h"
#include "fs/shard/store/transaction.h"

struct operation;

// It follows the rules of fs/shard/store/transaction.h.
typedef int (*operation_function)(struct operation *operation, void *argument);

// Blocks until it is worth trying again, or fails.
typedef int (*operation_obstacle)(struct operation *operation, uint64_t subject);

struct operation {
    struct shard *shard;
    uint64_t deadline;
    uint64_t sequence; // must be durable before anyone learns what the operation saw

    // Of a request.
    struct rpc_request *rpc;
    struct fs_handle file;
    struct fs_caller caller;
    bool waits_for_space;

    // While a transaction runs.
    struct transaction *transaction;
    operation_obstacle obstacle;
    uint64_t obstacle_subject;

    uint64_t plan;   // the locks of this plan are its own, and it does not wait for any others
    uint64_t unborn; // an inode number that is known to be unused
};

struct operation operation_in_background(struct shard *shard);

// Runs a transaction, past any obstacles. It returns as transaction_run() does. Each run starts
// with the request's results empty.
int operation_run(struct operation *operation, operation_function function, void *argument);

// For a transaction to return.
int operation_block(struct operation *operation, operation_obstacle obstacle, uint64_t subject);

// An obstacle that waits for the shard's `unblocked` list.
int operation_await_change(struct operation *operation, uint64_t subject);

// Returns `status` once store_settle() allows that, or else its error.
int operation_settle(struct operation *operation, int status);

// Finds a record, and reads past its version.
bool operation_get(struct operation *operation, const struct key *key, struct wire_reader *value);

// Whether a value has been decoded without fault. If not, the transaction is doomed.
bool operation_check(struct operation *operation, const struct wire_reader *value,
                     const char *what);

// -ENOSPC if the cluster is full. Changes that make more metadata check it first.
int operation_check_space(struct operation *operation);

// Sends one attempt to another shard.
int operation_call(struct operation *operation, struct shard_call *call);

// Another inode of the operation's file system.
static inline struct fs_handle operation_handle(const struct operation *operation, uint64_t inode)
{
    return (struct fs_handle){operation->file.filesystem, inode};
}
