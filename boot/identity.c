#include "boot/identity.h"

#include "base/wire.h"

#define IDENTITY_VERSION 1

static void get_der(struct wire_reader *reader, uint8_t *der, size_t capacity, size_t *size)
{
    struct wire_reader blob = wire_get_blob(reader);
    *size = min_u64(blob.remaining, capacity);
    wire_get_bytes(&blob, der, *size);
    reader->failed |= blob.remaining > 0;
}

int identity_load(const struct node_state *state, struct identity *identity, struct error *error)
{
    struct slice bytes = {0};
    int status = node_state_read(state, NODE_RECORD_IDENTITY, &bytes);
    if (status != 0) {
        return error_set_errno(error, status, "the node's identity cannot be read");
    }
    struct wire_reader reader = wire_reader(bytes.data, bytes.size);
    uint32_t version = wire_get_u32(&reader);
    identity->stage = wire_get_u8(&reader);
    reader.failed |= identity->stage > IDENTITY_REMOVED;
    identity->first_map_crc = wire_get_u32(&reader);
    get_der(&reader, identity->key.der, sizeof identity->key.der, &identity->key.size);
    get_der(&reader, identity->certificate.der, sizeof identity->certificate.der,
            &identity->certificate.size);
    slice_release(&bytes);
    if (version != IDENTITY_VERSION) {
        return error_set(error, -EPROTONOSUPPORT,
                         "the node's identity has format %u, which needs a newer Weft", version);
    }
    return reader.failed ? error_set(error, -EBADMSG, "the node's identity is malformed") : 0;
}

int identity_store(struct node_state *state, const struct identity *identity, struct error *error)
{
    uint8_t bytes[sizeof *identity + 16];
    struct wire_writer writer = wire_writer(bytes, sizeof bytes);
    wire_put_u32(&writer, IDENTITY_VERSION);
    wire_put_u8(&writer, identity->stage);
    wire_put_u32(&writer, identity->first_map_crc);
    wire_put_blob(&writer, identity->key.der, identity->key.size);
    wire_put_blob(&writer, identity->certificate.der, identity->certificate.size);
    ASSERT(!writer.failed);
    int status = node_state_write(state, NODE_RECORD_IDENTITY, bytes, writer.size);
    return status != 0 ? error_set_errno(error, status, "cannot store the node's identity") : 0;
}
