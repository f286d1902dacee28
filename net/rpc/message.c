#include "net/rpc/message.h"

#include "base/core.h"
#include "base/hash.h"
#include "net/rpc.h"

#define HELLO_MAGIC 0x54464557 // "WEFT"
#define HELLO_BYTES 16
#define VERSION_OLDEST 1
#define VERSION_NEWEST 1

#define HEADER_BYTES 32
#define HEADER_COVERED_BYTES (HEADER_BYTES - sizeof(uint32_t))
#define FLAG_PAYLOAD_IS_CHECKED 1
#define ERRNO_MAX 4095

// What a header says about the bytes after it.
struct body {
    uint32_t head_size;
    uint32_t payload_size;
    uint32_t crc;
};

void rpc_hello_send(struct connection *connection, uint32_t node, uint8_t lane)
{
    struct wire_writer out = wire_writer(connection_reserve(connection, HELLO_BYTES), HELLO_BYTES);
    wire_put_u32(&out, HELLO_MAGIC);
    wire_put_u16(&out, VERSION_OLDEST);
    wire_put_u16(&out, VERSION_NEWEST);
    wire_put_u32(&out, node);
    wire_put_u16(&out, core_index(core_current()));
    wire_put_u16(&out, lane);
}

int rpc_hello_receive(struct connection *connection, uint64_t deadline, struct rpc_hello *hello)
{
    struct wire_reader in;
    int status = connection_peek(connection, HELLO_BYTES, deadline, &in);
    if (status != 0) {
        return status;
    }
    uint32_t magic = wire_get_u32(&in);
    uint16_t oldest = wire_get_u16(&in);
    uint16_t newest = wire_get_u16(&in);
    hello->node = wire_get_u32(&in);
    hello->core = wire_get_u32(&in);
    connection_consume(connection, HELLO_BYTES);

    if (magic != HELLO_MAGIC) {
        return -EPROTO;
    }
    return oldest <= VERSION_NEWEST && newest >= VERSION_OLDEST ? 0 : -EPROTONOSUPPORT;
}

static uint32_t body_crc(const struct rpc_header *header, const void *head, size_t head_size,
                         const struct payload *payload)
{
    uint32_t crc = head_size > 0 ? hash_crc32c(0, head, head_size) : 0;
    if (!header->payload_is_checked) {
        const struct slice *slices = payload_slices(payload);
        for (size_t i = 0; i < payload->count; i++) {
            crc = hash_crc32c(crc, slices[i].data, slices[i].size);
        }
    }
    return crc;
}

void rpc_message_send(struct connection *connection, const struct rpc_header *header,
                      const struct wire_writer *head, const struct payload *payload)
{
    static const struct wire_writer no_head;
    static const struct payload no_payload;
    head = head != NULL ? head : &no_head;
    payload = payload != NULL ? payload : &no_payload;

    size_t size = HEADER_BYTES + head->size;
    struct wire_writer out = wire_writer(connection_reserve(connection, size), size);
    wire_put_u8(&out, header->kind);
    wire_put_u8(&out, header->payload_is_checked ? FLAG_PAYLOAD_IS_CHECKED : 0);
    wire_put_u16(&out, header->method);
    wire_put_u32(&out, (uint32_t)header->status);
    wire_put_u64(&out, header->id);
    wire_put_u32(&out, head->size);
    wire_put_u32(&out, payload->size);
    wire_put_u32(&out, body_crc(header, head->start, head->size, payload));
    wire_put_u32(&out, hash_crc32c(0, out.start, HEADER_COVERED_BYTES));
    wire_put_bytes(&out, head->start, head->size);
    connection_send_payload(connection, payload);
}

static int receive_header(struct connection *connection, struct rpc_header *header,
                          struct body *body)
{
    struct wire_reader in;
    int status = connection_peek(connection, HEADER_BYTES, NEVER, &in);
    if (status != 0) {
        return status;
    }
    uint32_t crc = hash_crc32c(0, in.next, HEADER_COVERED_BYTES);
    header->kind = wire_get_u8(&in);
    uint8_t flags = wire_get_u8(&in);
    header->payload_is_checked = (flags & FLAG_PAYLOAD_IS_CHECKED) != 0;
    header->method = wire_get_u16(&in);
    header->status = (int32_t)wire_get_u32(&in);
    header->id = wire_get_u64(&in);
    body->head_size = wire_get_u32(&in);
    body->payload_size = wire_get_u32(&in);
    body->crc = wire_get_u32(&in);
    if (wire_get_u32(&in) != crc) {
        return -EBADMSG;
    }
    connection_consume(connection, HEADER_BYTES);

    bool is_valid = (flags & ~FLAG_PAYLOAD_IS_CHECKED) == 0 && header->status <= 0 &&
                    header->status >= -ERRNO_MAX && body->head_size <= RPC_ARGUMENTS_MAX &&
                    body->payload_size <= RPC_PAYLOAD_MAX;
    return is_valid ? 0 : -EPROTO;
}

static int receive_body(struct connection *connection, const struct body *body,
                        struct rpc_message *message)
{
    int status = connection_read(connection, body->head_size, NEVER, &message->head);
    if (status != 0) {
        return status;
    }
    if (body->payload_size > 0) {
        struct slice payload;
        status = connection_read(connection, body->payload_size, NEVER, &payload);
        if (status != 0) {
            return status;
        }
        payload_append(&message->payload, payload);
    }
    uint32_t crc =
        body_crc(&message->header, message->head.data, message->head.size, &message->payload);
    return crc == body->crc ? 0 : -EBADMSG;
}

int rpc_message_receive(struct connection *connection, struct rpc_message *message)
{
    *message = (struct rpc_message){0};
    struct body body;
    int status = receive_header(connection, &message->header, &body);
    if (status != 0) {
        return status;
    }
    status = receive_body(connection, &body, message);
    if (status != 0) {
        rpc_message_release(message);
    }
    return status;
}

void rpc_message_release(struct rpc_message *message)
{
    slice_release(&message->head);
    payload_release(&message->payload);
}

void rpc_report_ending(uint32_t peer, int status)
{
    if (status == -EBADMSG) {
        log_warning("a message from node %u failed its checksum; check the network between us",
                    peer);
    } else if (status == -EPROTO) {
        log_warning("node %u sent a malformed message, so its connection was dropped", peer);
    }
}
