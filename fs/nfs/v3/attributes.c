// The procedures for the attributes of files and of the file system.
#include "fs/nfs/v3/request.h"

#define PREFERRED_LISTING_BYTES (64 * KIB)

void nfs3_getattr(struct nfs3_request *request)
{
    struct fs_handle file = nfs3_get_file(request);
    struct fs_attributes attributes;

    if (nfs3_proceed(request) &&
        nfs3_check(request, fs_get_attributes(request->client, file, &attributes))) {
        nfs3_put_attributes(request, request->results, &attributes);
    }
}

void nfs3_setattr(struct nfs3_request *request)
{
    struct fs_handle file = nfs3_get_file(request);
    struct fs_settings settings;
    struct fs_change change;

    nfs3_get_settings(request, &settings);
    if (xdr_get_bool(request->arguments)) {
        settings.which |= FS_SET_IF_UNCHANGED;
        settings.expected = nfs3_get_time(request->arguments);
    }
    if (nfs3_proceed(request) &&
        nfs3_check(request, fs_set_attributes(request->client, &request->caller, file, &settings,
                                              &change))) {
        nfs3_put_wcc(request, &change);
    }
}

static uint32_t access_bits(enum fs_type type, uint32_t granted, bool read_only)
{
    bool executes = (granted & FS_ACCESS_EXECUTE) != 0;
    bool writes = (granted & FS_ACCESS_WRITE) != 0;
    uint32_t bits = (granted & FS_ACCESS_READ) != 0 ? ACCESS3_READ : 0;

    if (type == FS_TYPE_DIRECTORY) {
        bits |= executes ? ACCESS3_LOOKUP : 0;
        if (writes && executes && !read_only) {
            bits |= ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_DELETE;
        }
        return bits;
    }
    bits |= executes ? ACCESS3_EXECUTE : 0;
    // Writing to a device or a pipe changes nothing in the export.
    bool is_stored = type == FS_TYPE_FILE || type == FS_TYPE_SYMLINK;
    if (writes && !(read_only && is_stored)) {
        bits |= ACCESS3_MODIFY | ACCESS3_EXTEND;
    }
    return bits;
}

void nfs3_access(struct nfs3_request *request)
{
    struct fs_handle file = nfs3_get_file(request);
    uint32_t asked = wire_get_be32(request->arguments);
    uint32_t granted = 0;
    struct fs_attributes attributes;

    if (nfs3_proceed(request) && nfs3_check(request, fs_access(request->client, &request->caller,
                                                               file, &granted, &attributes))) {
        bool read_only = request->export->config->read_only;
        nfs3_put_post_op(request, request->results, &attributes);
        wire_put_be32(request->results, asked & access_bits(attributes.type, granted, read_only));
    }
}

void nfs3_fsstat(struct nfs3_request *request)
{
    struct wire_writer *results = request->results;

    nfs3_get_file(request);
    if (!nfs3_proceed(request)) {
        return;
    }
    struct fs_space space = fs_space(request->client);
    nfs3_put_post_op(request, results, NULL);
    wire_put_be64(results, space.total_bytes);
    wire_put_be64(results, space.free_bytes);
    wire_put_be64(results, space.free_bytes); // free to this user
    // Only space limits the number of files, so count one for each block.
    wire_put_be64(results, space.total_bytes / BLOCK_BYTES);
    wire_put_be64(results, space.free_bytes / BLOCK_BYTES);
    wire_put_be64(results, space.free_bytes / BLOCK_BYTES);
    wire_put_be32(results, 0); // for how many seconds this holds
}

static void put_transfer_sizes(struct wire_writer *results)
{
    wire_put_be32(results, FS_IO_MAX);   // the most
    wire_put_be32(results, FS_IO_MAX);   // the best
    wire_put_be32(results, BLOCK_BYTES); // the best multiple
}

void nfs3_fsinfo(struct nfs3_request *request)
{
    struct wire_writer *results = request->results;
    struct fs_handle file = nfs3_get_file(request);
    struct fs_attributes attributes;

    // Linux follows with a GETATTR if the attributes are left out.
    if (!nfs3_proceed(request) ||
        !nfs3_check(request, fs_get_attributes(request->client, file, &attributes))) {
        return;
    }
    nfs3_put_post_op(request, results, &attributes);
    put_transfer_sizes(results); // of reads
    put_transfer_sizes(results); // of writes
    wire_put_be32(results, PREFERRED_LISTING_BYTES);
    wire_put_be64(results, FS_FILE_SIZE_MAX);
    wire_put_be32(results, 0); // times are exact to 0 s
    wire_put_be32(results, 1); // and 1 ns
    wire_put_be32(results, FSF3_LINK | FSF3_SYMLINK | FSF3_HOMOGENEOUS | FSF3_CANSETTIME);
}

void nfs3_pathconf(struct nfs3_request *request)
{
    struct wire_writer *results = request->results;

    nfs3_get_file(request);
    if (!nfs3_proceed(request)) {
        return;
    }
    nfs3_put_post_op(request, results, NULL);
    wire_put_be32(results, FS_LINK_MAX);
    wire_put_be32(results, FS_NAME_MAX);
    xdr_put_bool(results, true);  // no_trunc
    xdr_put_bool(results, true);  // chown_restricted
    xdr_put_bool(results, false); // case_insensitive
    xdr_put_bool(results, true);  // case_preserving
}
