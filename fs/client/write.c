// A small write goes to the shard, inside its journal record. A large one goes straight to the
// drives, and the shard then commits only its extents. Either way it takes effect in the shard.
#include "fs/client/stripe_writer.h"

static int write_small(struct effort *effort, struct fs_handle file, uint64_t offset,
                       struct slice data, struct fs_change *change)
{
    struct payload payload = {0};
    struct shard_call call;

    payload_append(&payload, slice_share(data, 0, data.size));
    shard_call_begin(&call, SHARD_WRITE, file, &effort->caller);
    wire_put_u64(&call.arguments, offset);
    call.rpc.payload = &payload;

    int status = effort_change(effort, &call, change);
    payload_release(&payload);
    return status;
}

static int commit(struct effort *effort, struct fs_handle file, uint64_t offset, size_t size,
                  const struct landing *landing, struct fs_change *change)
{
    struct shard_call call;

    shard_call_begin(&call, SHARD_COMMIT, file, &effort->caller);
    wire_put_u64(&call.arguments, offset);
    wire_put_u32(&call.arguments, (uint32_t)size);
    wire_put_u32(&call.arguments, (uint32_t)landing->position);
    wire_put_bytes(&call.arguments, landing->stripe.data, landing->stripe.size);
    return effort_change(effort, &call, change);
}

static int write_large(struct effort *effort, struct fs_handle file, uint64_t offset,
                       struct slice data, struct fs_change *change)
{
    uint32_t shard = inode_shard(file.inode);

    for (;;) {
        struct landing landing;
        int status = stripe_writer_place(effort->client, shard, data, &landing);
        if (status == 0) {
            status = commit(effort, file, offset, data.size, &landing, change);
        }
        slice_release(&landing.stripe);
        if (status != SHARD_VOID) {
            return status;
        }
        stripe_writer_forget(effort->client, shard, landing.segment);
        status = effort_pause(effort);
        if (status != 0) {
            return status;
        }
    }
}

static int write_range(struct fs_client *client, const struct fs_caller *caller,
                       struct fs_handle file, uint64_t offset, struct slice data,
                       struct fs_change *change)
{
    size_t row_bytes = cluster_view_map(client->view)->data_pieces * BLOCK_BYTES;
    bool is_small = data.size < max_u64(SHARD_SMALL_WRITE_BYTES, row_bytes);
    struct effort effort;

    effort_begin_change(&effort, client, caller);
    return effort_end(&effort, is_small ? write_small(&effort, file, offset, data, change)
                                        : write_large(&effort, file, offset, data, change));
}

// For a range of more fragments than one transaction can replace. The last part carries the
// caller's fs_retry, and each other one a slot of its own.
static int write_in_parts(struct fs_client *client, const struct fs_caller *caller,
                          struct fs_handle file, uint64_t offset, struct slice data,
                          struct fs_change *change)
{
    struct fs_caller part_caller = *caller;
    size_t step = data.size / 2;
    int status = 0;

    for (size_t done = 0; done < data.size && status == 0;) {
        struct slice part = slice_share(data, done, min_u64(step, data.size - done));
        bool is_last = done + part.size == data.size;

        part_caller.retry.slot =
            caller->retry.slot ^ (is_last ? 0 : hash_mix(done << 32 | part.size));
        status = write_range(client, &part_caller, file, offset + done, part, change);
        if (status == SHARD_TOO_FRAGMENTED && step > 1) {
            step /= 2;
            status = 0;
        } else {
            done += part.size;
        }
        slice_release(&part);
    }
    change->has_before = false;
    return status;
}

int fs_write(struct fs_client *client, const struct fs_caller *caller, struct fs_handle file,
             uint64_t offset, struct slice data, struct fs_change *change)
{
    if (data.size > FS_IO_MAX) {
        return -EINVAL;
    }
    int status = write_range(client, caller, file, offset, data, change);
    if (status == SHARD_TOO_FRAGMENTED && data.size > 1) {
        return write_in_parts(client, caller, file, offset, data, change);
    }
    return status;
}
