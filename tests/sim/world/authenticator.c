// A handshake without cryptography: each side sends its node id.
#include "tests/sim/world/sim.h"

static int exchange_ids(void *context, struct stream *stream, uint32_t *peer, uint64_t deadline)
{
    uint8_t bytes[sizeof(uint32_t)];
    struct wire_writer writer = wire_writer(bytes, sizeof bytes);
    wire_put_u32(&writer, (uint32_t)(uintptr_t)context);
    struct payload payload = {0};
    payload_append(&payload, slice_copy(bytes, sizeof bytes));
    int status = stream_write(stream, &payload);
    payload_release(&payload);
    if (status != 0) {
        return status;
    }

    for (size_t done = 0; done < sizeof bytes;) {
        int64_t size = stream_read(stream, bytes + done, sizeof bytes - done, deadline);
        if (size <= 0) {
            return size < 0 ? (int)size : -ECONNRESET;
        }
        done += size;
    }
    struct wire_reader reader = wire_reader(bytes, sizeof bytes);
    *peer = wire_get_u32(&reader);
    return 0;
}

static int expect_id(void *context, struct stream *stream, uint32_t expected_node,
                     uint64_t deadline)
{
    uint32_t peer = 0;
    int status = exchange_ids(context, stream, &peer, deadline);
    return status == 0 && peer != expected_node ? -EACCES : status;
}

struct rpc_authenticator sim_authenticator(uint32_t node)
{
    return (struct rpc_authenticator){
        .connect = expect_id,
        .accept = exchange_ids,
        .context = (void *)(uintptr_t)node,
    };
}
