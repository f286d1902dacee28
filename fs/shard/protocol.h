// Requests to shards, from clients and from other shards.
//
// Every request names a file, whose inode number names the shard, and a caller. The comments give
// the further arguments, and after "->" the results. A "change" is the named file's fs_change.
#pragma once

#include "cluster/view.h"
#include "fs/shard/codec.h"
#include "net/rpc.h"

enum shard_method {
    SHARD_GET_ATTRIBUTES =
        RPC_SERVICE_FILES, // u32 core to lease to -> attributes, u8 access, u64 lease
    SHARD_SET_ATTRIBUTES,  // settings -> change
    SHARD_LOOKUP,          // name -> attributes, u64 inode
    SHARD_LIST,      // u64 after, u32 limit -> attributes, u64 cookie reached, u8 end, entries
    SHARD_READ_LINK, // -> attributes, target
    SHARD_CREATE,    // name, u8 type, settings, u32 major, u32 minor, target -> change, attributes
    SHARD_LINK,      // name, u64 inode -> change
    SHARD_REMOVE,    // name, u8 is a directory -> change
    SHARD_RENAME,    // name, u64 new directory, new name -> change
    SHARD_LAYOUT,    // u64 offset, u32 size -> attributes; the payload is a layout
    SHARD_WRITE,     // u64 offset; the payload is the data -> change
    SHARD_RESERVE,   // u32 blocks needed, u32 wanted, u64 failed segment, u32 drives -> rows
    SHARD_COMMIT,    // u64 offset, u32 size, u32 position, a placed stripe -> change

    SHARD_PEEK = RPC_SERVICE_SHARD_PEERS, // name -> attributes, u64 inode, u8 type
    SHARD_PREPARE,                        // a plan
    SHARD_RESOLVE,                        // u64 plan, u8 committed
    SHARD_ASK,                            // u64 plan -> u8 committed
    SHARD_BORROW,                         // u32 borrower -> u64 first inode number
    SHARD_DELIVER,                        // u32 sender; the payload is births
    SHARD_FETCH,                          // u64 after -> births
    SHARD_REPAIR,                         // u32 drive, the address of a damaged chunk
    SHARD_CHECK,                          // u8 enum check_message, and what that says
};

// From a shard to a client. It has no file or caller before its arguments: u32 core, handle.
#define CLIENT_RECALL (RPC_SERVICE_SHARD_PEERS + 31)

#define SHARD_NO_LEASE UINT32_MAX // in place of a core

// How long a cache lease lasts. A new owner's first change waits a little longer than this, so it
// must not depend on settings that can differ between nodes.
#define SHARD_CACHE_LEASE (100 * MILLISECOND)

// Besides the errors of POSIX and of RPC, a shard answers:
#define SHARD_ELSEWHERE (-EREMOTE)    // it is not served here
#define SHARD_DELAYED (-EHOSTDOWN)    // it could not finish in time; a change may yet take effect
#define SHARD_VOID (-ERESTART)        // the reservation has ended: write the data again
#define SHARD_TOO_FRAGMENTED (-E2BIG) // ask for less at a time
#define SHARD_CONFLICT (-EDEADLK)     // between shards: another change was in the way
#define SHARD_SUPERSEDED (-EALREADY)  // a late copy of a request whose slot has moved on

// Whether the same request should be sent again. A node that has been removed is refused by its
// peers, which says nothing about an earlier attempt, so its clients must end in a time-out.
static inline bool shard_status_is_transient(int status)
{
    return status == SHARD_ELSEWHERE || status == SHARD_DELAYED || status == -EKEYREVOKED ||
           rpc_is_transport_error(status);
}

// Writes below this size, or below one row, go through the journal.
#define SHARD_SMALL_WRITE_BYTES (32 * KIB)
#define SHARD_JOURNALED_WRITE_MAX (MAP_DATA_PIECES_MAX * BLOCK_BYTES)

// So many entries fit in one reply, whatever their names.
#define SHARD_LIST_MAX 200

// A shard gives up on a request after this many failure time-outs, and its caller after one more.
#define SHARD_PATIENCE 3

#define INODE_SHARD_SHIFT 48

static inline uint32_t inode_shard(uint64_t inode)
{
    return (uint32_t)(inode >> INODE_SHARD_SHIFT);
}

// Names a shard, for requests that are about no file.
static inline struct fs_handle shard_handle(uint32_t shard)
{
    return (struct fs_handle){.inode = (uint64_t)shard << INODE_SHARD_SHIFT};
}

struct shard_call {
    uint32_t shard;
    // The caller will try again after -ENOSPC, so the shard must not remember that as the outcome.
    bool waits_for_space;
    struct wire_writer arguments;
    struct rpc_call rpc;
    uint8_t storage[8 * KIB];
};

// Then append the method's arguments. With no caller, the request comes from root.
void shard_call_begin(struct shard_call *call, enum shard_method method, struct fs_handle file,
                      const struct fs_caller *caller);

// One attempt, to the shard's owner in the current map. It can be repeated.
int shard_call_send(struct shard_call *call, struct rpc *rpc, const struct cluster_view *view);

// Releases the results, and returns `status`, or -EPROTO if they were too short.
int shard_call_end(struct shard_call *call, int status);
