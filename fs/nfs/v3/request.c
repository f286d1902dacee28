#include "fs/nfs/v3/request.h"

#define MODE_BITS 07777

static enum nfsstat3 status_of(int result)
{
    static const struct {
        int code;
        enum nfsstat3 status;
    } statuses[] = {
        {ENOENT, NFS3ERR_NOENT},
        {EEXIST, NFS3ERR_EXIST},
        {EACCES, NFS3ERR_ACCES},
        {EPERM, NFS3ERR_PERM},
        {EIO, NFS3ERR_IO},
        {ENXIO, NFS3ERR_NXIO},
        {EXDEV, NFS3ERR_XDEV},
        {ENODEV, NFS3ERR_NODEV},
        {ENOTDIR, NFS3ERR_NOTDIR},
        {EISDIR, NFS3ERR_ISDIR},
        {EINVAL, NFS3ERR_INVAL},
        {EFBIG, NFS3ERR_FBIG},
        {ENOSPC, NFS3ERR_NOSPC},
        {EROFS, NFS3ERR_ROFS},
        {EMLINK, NFS3ERR_MLINK},
        {ENAMETOOLONG, NFS3ERR_NAMETOOLONG},
        {ENOTEMPTY, NFS3ERR_NOTEMPTY},
        {EDQUOT, NFS3ERR_DQUOT},
        {ESTALE, NFS3ERR_STALE},
        {EBADF, NFS3ERR_BADHANDLE},
        {ECANCELED, NFS3ERR_NOT_SYNC},
        {EOPNOTSUPP, NFS3ERR_NOTSUPP},
        {ETIMEDOUT, NFS3ERR_JUKEBOX},
        {EAGAIN, NFS3ERR_JUKEBOX},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(statuses); i++) {
        if (statuses[i].code == -result) {
            return statuses[i].status;
        }
    }
    return NFS3ERR_SERVERFAULT;
}

void nfs3_refuse(struct nfs3_request *request, enum nfsstat3 status)
{
    if (request->status == NFS3_OK) {
        request->status = status;
    }
}

bool nfs3_check(struct nfs3_request *request, int result)
{
    if (result < 0) {
        nfs3_refuse(request, status_of(result));
    }
    return result >= 0;
}

// ---- Arguments

static bool get_handle(struct nfs3_request *request, struct nfs_handle *handle)
{
    struct wire_reader bytes = xdr_get_opaque(request->arguments, NFS3_FHSIZE);
    return nfs3_check(request,
                      nfs_handle_decode(bytes, nfs_gateway_secret(request->gateway), handle));
}

struct fs_handle nfs3_get_file(struct nfs3_request *request)
{
    if (!get_handle(request, &request->handle)) {
        return (struct fs_handle){0};
    }
    request->export = nfs_export_with_id(&request->gateway->exports, request->handle.export_id);

    if (request->export == NULL) {
        nfs3_refuse(request, NFS3ERR_STALE);
    } else if (nfs_export_refusal(request->export, request->call) != NULL) {
        nfs3_refuse(request, NFS3ERR_ACCES);
    } else if (request->changes && request->export->config->read_only) {
        nfs3_refuse(request, NFS3ERR_ROFS);
    } else {
        nfs_export_caller(request->export, &request->call->credentials, &request->caller);
        request->caller.retry = request->retry;
    }
    return request->handle.file;
}

struct fs_handle nfs3_get_other_file(struct nfs3_request *request)
{
    struct nfs_handle other = {0};

    if (get_handle(request, &other) && (other.export_id != request->handle.export_id ||
                                        other.file.filesystem != request->handle.file.filesystem)) {
        nfs3_refuse(request, NFS3ERR_XDEV);
    }
    return other.file;
}

void nfs3_get_name(struct nfs3_request *request, char name[FS_NAME_MAX + 1])
{
    int result = xdr_get_string(request->arguments, name, FS_NAME_MAX + 1);

    if (result == -ENAMETOOLONG) {
        nfs3_refuse(request, NFS3ERR_NAMETOOLONG);
    } else if (name[0] == '\0' || strchr(name, '/') != NULL) {
        nfs3_refuse(request, NFS3ERR_ACCES); // as section 3.2 of the RFC asks
    }
}

struct fs_time nfs3_get_time(struct wire_reader *reader)
{
    struct fs_time time;

    time.seconds = wire_get_be32(reader);
    time.nanoseconds = wire_get_be32(reader);
    return time;
}

// Returns the enum fs_set bit that the client chose, or 0.
static uint32_t get_time_setting(struct nfs3_request *request, struct fs_time *time,
                                 enum fs_set given, enum fs_set now)
{
    switch (xdr_get_enum(request->arguments, SET_TO_CLIENT_TIME)) {
    case SET_TO_CLIENT_TIME:
        *time = nfs3_get_time(request->arguments);
        if (time->nanoseconds >= SECOND) {
            nfs3_refuse(request, NFS3ERR_INVAL);
        }
        return given;
    case SET_TO_SERVER_TIME:
        return now;
    default:
        return 0;
    }
}

void nfs3_get_settings(struct nfs3_request *request, struct fs_settings *settings)
{
    struct wire_reader *reader = request->arguments;

    *settings = (struct fs_settings){0};
    if (xdr_get_bool(reader)) {
        settings->which |= FS_SET_MODE;
        settings->mode = wire_get_be32(reader) & MODE_BITS;
    }
    // As for chown(), an id of -1 changes nothing.
    if (xdr_get_bool(reader) && (settings->uid = wire_get_be32(reader)) != UINT32_MAX) {
        settings->which |= FS_SET_UID;
    }
    if (xdr_get_bool(reader) && (settings->gid = wire_get_be32(reader)) != UINT32_MAX) {
        settings->which |= FS_SET_GID;
    }
    if (xdr_get_bool(reader)) {
        settings->which |= FS_SET_SIZE;
        settings->size = wire_get_be64(reader);
        if (settings->size > FS_FILE_SIZE_MAX) {
            nfs3_refuse(request, NFS3ERR_FBIG);
        }
    }
    settings->which |=
        get_time_setting(request, &settings->accessed, FS_SET_ACCESSED, FS_SET_ACCESSED_NOW);
    settings->which |=
        get_time_setting(request, &settings->modified, FS_SET_MODIFIED, FS_SET_MODIFIED_NOW);
}

// ---- Results

// The protocol's times run from 1970 to 2106. Others show as the nearest end.
static void put_time(struct wire_writer *writer, struct fs_time time)
{
    wire_put_be32(writer, time.seconds < 0 ? 0 : min_u64(time.seconds, UINT32_MAX));
    wire_put_be32(writer, time.nanoseconds);
}

void nfs3_put_handle(const struct nfs3_request *request, struct wire_writer *writer, uint64_t inode)
{
    struct nfs_handle handle = request->handle;

    handle.file.inode = inode;
    nfs_handle_put(writer, nfs_gateway_secret(request->gateway), &handle);
}

void nfs3_put_attributes(const struct nfs3_request *request, struct wire_writer *writer,
                         const struct fs_attributes *attributes)
{
    static const enum ftype3 types[] = {
        [FS_TYPE_FILE] = NF3REG,
        [FS_TYPE_DIRECTORY] = NF3DIR,
        [FS_TYPE_SYMLINK] = NF3LNK,
        [FS_TYPE_BLOCK_DEVICE] = NF3BLK,
        [FS_TYPE_CHARACTER_DEVICE] = NF3CHR,
        [FS_TYPE_SOCKET] = NF3SOCK,
        [FS_TYPE_FIFO] = NF3FIFO,
    };

    wire_put_be32(writer, attributes->type < ARRAY_LENGTH(types) ? types[attributes->type] : 0);
    wire_put_be32(writer, attributes->mode);
    wire_put_be32(writer, attributes->links);
    wire_put_be32(writer, attributes->uid);
    wire_put_be32(writer, attributes->gid);
    wire_put_be64(writer, attributes->size);
    wire_put_be64(writer, attributes->used_bytes);
    wire_put_be32(writer, attributes->device_major);
    wire_put_be32(writer, attributes->device_minor);
    // Each export is a file system of its own to clients, so that they keep their caches apart.
    wire_put_be64(writer, request->handle.export_id);
    wire_put_be64(writer, attributes->inode);
    put_time(writer, attributes->accessed);
    put_time(writer, attributes->modified);
    put_time(writer, attributes->changed);
}

void nfs3_put_post_op(const struct nfs3_request *request, struct wire_writer *writer,
                      const struct fs_attributes *attributes)
{
    xdr_put_bool(writer, attributes != NULL);
    if (attributes != NULL) {
        nfs3_put_attributes(request, writer, attributes);
    }
}

void nfs3_put_wcc(const struct nfs3_request *request, const struct fs_change *change)
{
    bool has_before = change != NULL && change->has_before;

    xdr_put_bool(request->results, has_before);
    if (has_before) {
        wire_put_be64(request->results, change->size_before);
        put_time(request->results, change->modified_before);
        put_time(request->results, change->changed_before);
    }
    bool has_after = change != NULL && change->after.change != 0;
    nfs3_put_post_op(request, request->results, has_after ? &change->after : NULL);
}
