// The procedures for the contents of files.
#include "fs/nfs/v3/request.h"

// Clients send their unstable writes again when this changes. No write here is unstable.
#define WRITE_VERIFIER 0x5765667400000001

void nfs3_readlink(struct nfs3_request *request)
{
    _Static_assert(FS_SYMLINK_MAX + 256 <= ONC_REPLY_BYTES, "a target needs no tail");

    struct fs_handle link = nfs3_get_file(request);
    char target[FS_SYMLINK_MAX + 1];
    struct fs_attributes attributes;

    if (nfs3_proceed(request) &&
        nfs3_check(request, fs_read_link(request->client, link, target, &attributes))) {
        nfs3_put_post_op(request, request->results, &attributes);
        xdr_put_string(request->results, target);
    }
}

void nfs3_read(struct nfs3_request *request)
{
    struct payload *data = &request->call->tail;
    struct fs_handle file = nfs3_get_file(request);
    uint64_t offset = min_u64(wire_get_be64(request->arguments), FS_FILE_SIZE_MAX);
    size_t size = min_u64(wire_get_be32(request->arguments), FS_IO_MAX);
    struct fs_attributes attributes;

    size = min_u64(size, FS_FILE_SIZE_MAX - offset);
    if (!nfs3_proceed(request) ||
        !nfs3_check(request, fs_read(request->client, &request->caller, file, offset, size, data,
                                     &attributes))) {
        return;
    }
    nfs3_put_post_op(request, request->results, &attributes);
    wire_put_be32(request->results, data->size);
    xdr_put_bool(request->results, offset + data->size >= attributes.size);
    wire_put_be32(request->results, data->size);
}

void nfs3_write(struct nfs3_request *request)
{
    struct slice data = request->call->bulk;
    struct fs_handle file = nfs3_get_file(request);
    uint64_t offset = wire_get_be64(request->arguments);
    size_t count = wire_get_be32(request->arguments);
    struct fs_change change;

    xdr_get_enum(request->arguments, FILE_SYNC);
    if (xdr_get_enum(request->arguments, data.size) != count) {
        nfs3_refuse(request, NFS3ERR_INVAL);
    }
    if (offset > FS_FILE_SIZE_MAX - count) {
        nfs3_refuse(request, NFS3ERR_FBIG);
    }
    data.size = min_u64(count, FS_IO_MAX);
    if (!nfs3_proceed(request) || !nfs3_check(request, fs_write(request->client, &request->caller,
                                                                file, offset, data, &change))) {
        return;
    }
    nfs3_put_wcc(request, &change);
    wire_put_be32(request->results, data.size);
    wire_put_be32(request->results, FILE_SYNC);
    wire_put_be64(request->results, WRITE_VERIFIER);
}

void nfs3_commit(struct nfs3_request *request)
{
    nfs3_get_file(request);
    wire_get_be64(request->arguments); // the offset
    wire_get_be32(request->arguments); // the count
    if (nfs3_proceed(request)) {
        nfs3_put_wcc(request, NULL);
        wire_put_be64(request->results, WRITE_VERIFIER);
    }
}
