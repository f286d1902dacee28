#include "fs/shard/protocol.h"

void shard_call_begin(struct shard_call *call, enum shard_method method, struct fs_handle file,
                      const struct fs_caller *caller)
{
    static const struct fs_caller root;

    call->shard = inode_shard(file.inode);
    call->waits_for_space = false;
    call->rpc = (struct rpc_call){.method = method, .arguments = &call->arguments};
    call->arguments = wire_writer(call->storage, sizeof call->storage);
    wire_put_u8(&call->arguments, false); // waits_for_space, which each attempt sets
    codec_put_handle(&call->arguments, file);
    codec_put_caller(&call->arguments, caller != NULL ? caller : &root);
}

int shard_call_send(struct shard_call *call, struct rpc *rpc, const struct cluster_view *view)
{
    const struct cluster_map *map = cluster_view_map(view);

    ASSERT(!call->arguments.failed);
    rpc_call_release(&call->rpc);
    if (call->shard >= map->shard_count) {
        return -ESTALE;
    }
    const struct map_shard *shard = &map->shards[call->shard];
    if (shard->owner == 0 || !map_node(map, shard->owner)->up) {
        return SHARD_ELSEWHERE;
    }
    call->storage[0] = call->waits_for_space;
    call->rpc.node = shard->owner;
    if (call->rpc.timeout == 0) {
        call->rpc.timeout = (SHARD_PATIENCE + 1) * cluster_view_failure_timeout(view);
    }
    return rpc_call(rpc, &call->rpc);
}

int shard_call_end(struct shard_call *call, int status)
{
    bool malformed = status == 0 && call->rpc.results.failed;
    rpc_call_release(&call->rpc);
    return malformed ? -EPROTO : status;
}
