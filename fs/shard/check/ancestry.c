#include "fs/shard/check/ancestry.h"

#include <inttypes.h>

#include "base/hash.h"
#include "fs/shard/names/inode.h"

struct climb {
    bool is_loop;
    uint64_t steps;
    uint64_t digest; // of the directories on the way, and their change counts
};

static int find_parent(struct operation *operation, void *argument)
{
    struct inode inode;
    bool stands = inode_find(operation, operation->file.inode, &inode) && inode.locked_by == 0;

    wire_put_u64(&operation->rpc->results, stands ? inode.attributes.parent : 0);
    wire_put_u64(&operation->rpc->results, stands ? inode.attributes.change : 0);
    return 0;
}

int ancestry_serve_parent(struct operation *operation)
{
    return operation_run(operation, find_parent, NULL);
}

static int step_up(struct census *census, struct fs_handle *directory, struct climb *climb)
{
    struct shard_call call;

    census_call_begin(&call, CHECK_MESSAGE_PARENT, *directory);
    int status = census_ask(census, &call);
    directory->inode = wire_get_u64(&call.rpc.results);
    climb->digest = hash_mix(climb->digest + directory->inode);
    climb->digest = hash_mix(climb->digest + wire_get_u64(&call.rpc.results));
    climb->steps++;
    return shard_call_end(&call, status);
}

static int climb_from(struct census *census, struct fs_handle start, struct climb *climb)
{
    struct fs_handle directory = start;
    uint64_t landmark = 0; // shows a loop that is above the start, as in Brent's method

    *climb = (struct climb){0};
    for (;;) {
        int status = step_up(census, &directory, climb);
        climb->is_loop = status == 0 && directory.inode == start.inode;
        if (status != 0 || directory.inode <= MOVES_INODE || directory.inode == landmark ||
            hash_mix(directory.inode) <= hash_mix(start.inode)) {
            // A parent in no shard is a wrong parent, and reported as one.
            return status == -ESTALE ? 0 : status;
        }
        if ((climb->steps & (climb->steps - 1)) == 0) {
            landmark = directory.inode;
        }
    }
}

int ancestry_check(struct census *census, struct fs_handle directory)
{
    struct climb first = {0};
    struct climb second;

    int status = directory.inode > MOVES_INODE ? climb_from(census, directory, &first) : 0;
    if (!first.is_loop) {
        return status;
    }

    // Moves can lead a walk in a circle, but not two walks that see the same change counts.
    status = climb_from(census, directory, &second);
    if (second.is_loop && second.digest == first.digest) {
        census_fault(census, CHECK_KIND_DIRECTORY_LOOP, directory,
                     "it is its own ancestor, %" PRIu64 " levels up, and does not reach the root",
                     first.steps);
    } else {
        census_count(census, CHECK_COUNT_UNSETTLED, 1);
    }
    return status;
}
