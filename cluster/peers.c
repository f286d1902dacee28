#include "cluster/peers.h"

#include "base/clock.h"

int peers_call(struct peers *peers, uint32_t node, enum cluster_method method,
               const struct payload *request, uint64_t timeout, struct slice *reply)
{
    ASSERT(node >= 1 && node <= MAP_NODES_MAX);
    struct rpc_call call = {.node = node, .method = method, .timeout = timeout, .payload = request};
    int status = rpc_call(peers->rpc, &call);
    *reply = (struct slice){0};
    if (call.reply_payload.size > 0) {
        *reply = payload_flatten(&call.reply_payload, 0, call.reply_payload.size);
    }
    rpc_call_release(&call);

    if (!rpc_is_transport_error(status)) {
        peers->answered_at[node] = clock_now();
    }
    return status;
}
