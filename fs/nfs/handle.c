#include "fs/nfs/handle.h"

// "WFH1". It also keeps these tags apart from other uses of the secret.
#define HANDLE_FORMAT 0x31484657
#define SIGNED_BYTES (NFS_HANDLE_BYTES - sizeof(uint64_t))

void nfs_handle_put(struct wire_writer *writer, const uint8_t secret[HASH_KEY_BYTES],
                    const struct nfs_handle *handle)
{
    uint8_t bytes[NFS_HANDLE_BYTES];
    struct wire_writer fields = wire_writer(bytes, sizeof bytes);

    wire_put_u32(&fields, HANDLE_FORMAT);
    wire_put_u32(&fields, handle->file.filesystem);
    wire_put_u64(&fields, handle->file.inode);
    wire_put_u64(&fields, handle->export_id);
    wire_put_u64(&fields, handle->export_root);
    wire_put_u64(&fields, hash_keyed(secret, bytes, SIGNED_BYTES));

    wire_put_be32(writer, sizeof bytes);
    wire_put_bytes(writer, bytes, sizeof bytes);
}

int nfs_handle_decode(struct wire_reader bytes, const uint8_t secret[HASH_KEY_BYTES],
                      struct nfs_handle *handle)
{
    const uint8_t *start = bytes.next;

    if (bytes.remaining != NFS_HANDLE_BYTES || wire_get_u32(&bytes) != HANDLE_FORMAT) {
        return -EBADF;
    }
    handle->file.filesystem = wire_get_u32(&bytes);
    handle->file.inode = wire_get_u64(&bytes);
    handle->export_id = wire_get_u64(&bytes);
    handle->export_root = wire_get_u64(&bytes);
    return wire_get_u64(&bytes) == hash_keyed(secret, start, SIGNED_BYTES) ? 0 : -ESTALE;
}
