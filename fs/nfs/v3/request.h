// One NFSv3 call, and the types that its procedures share.
//
// Refusal is sticky, like a wire reader's failure. A procedure decodes all of its arguments, asks
// nfs3_proceed() once, calls the file system, and writes its results only after nfs3_check():
//
//     struct fs_handle file = nfs3_get_file(request);
//     if (nfs3_proceed(request) && nfs3_check(request, fs_something(...))) {
//         nfs3_put_...
//     }
//
// The dispatcher writes the status, and all of a refusal.
#pragma once

#include "fs/nfs/gateway.h"
#include "fs/nfs/v3/protocol.h"

#define NFS3_ATTRIBUTES_BYTES ((size_t)84)

struct nfs3_request {
    struct onc_call *call;
    struct nfs_gateway *gateway;
    struct fs_client *client;
    struct wire_reader *arguments;
    struct wire_writer *results;
    bool changes; // a read-only export refuses it
    struct fs_retry retry;
    enum nfsstat3 status;
    // If set, a refusal carries these as its first attributes.
    const struct fs_attributes *refusal_attributes;
    struct fs_attributes directory_attributes; // room for those

    // Known once nfs3_get_file() has admitted the call.
    const struct nfs_export *export;
    struct nfs_handle handle;
    struct fs_caller caller;
};

// The first refusal counts.
void nfs3_refuse(struct nfs3_request *request, enum nfsstat3 status);

// Refuses with the status for a negative errno. Returns whether `result` was a success.
bool nfs3_check(struct nfs3_request *request, int result);

static inline bool nfs3_proceed(const struct nfs3_request *request)
{
    return request->status == NFS3_OK && !request->arguments->failed;
}

// ---- Arguments

// Reads the call's first handle, checks the call against its export, and sets the caller.
struct fs_handle nfs3_get_file(struct nfs3_request *request);

// Reads a second handle, which must be of the same export.
struct fs_handle nfs3_get_other_file(struct nfs3_request *request);

void nfs3_get_name(struct nfs3_request *request, char name[FS_NAME_MAX + 1]);
struct fs_time nfs3_get_time(struct wire_reader *reader);
void nfs3_get_settings(struct nfs3_request *request, struct fs_settings *settings);

// ---- Results. Optional parts are left out for NULL.

void nfs3_put_handle(const struct nfs3_request *request, struct wire_writer *writer,
                     uint64_t inode);
void nfs3_put_attributes(const struct nfs3_request *request, struct wire_writer *writer,
                         const struct fs_attributes *attributes);
void nfs3_put_post_op(const struct nfs3_request *request, struct wire_writer *writer,
                      const struct fs_attributes *attributes);
void nfs3_put_wcc(const struct nfs3_request *request, const struct fs_change *change);

// ---- Procedures

// attributes.c
void nfs3_getattr(struct nfs3_request *request);
void nfs3_setattr(struct nfs3_request *request);
void nfs3_access(struct nfs3_request *request);
void nfs3_fsstat(struct nfs3_request *request);
void nfs3_fsinfo(struct nfs3_request *request);
void nfs3_pathconf(struct nfs3_request *request);

// data.c
void nfs3_readlink(struct nfs3_request *request);
void nfs3_read(struct nfs3_request *request);
void nfs3_write(struct nfs3_request *request);
void nfs3_commit(struct nfs3_request *request);

// names.c
void nfs3_lookup(struct nfs3_request *request);
void nfs3_create(struct nfs3_request *request);
void nfs3_mkdir(struct nfs3_request *request);
void nfs3_symlink(struct nfs3_request *request);
void nfs3_mknod(struct nfs3_request *request);
void nfs3_remove(struct nfs3_request *request);
void nfs3_rmdir(struct nfs3_request *request);
void nfs3_rename(struct nfs3_request *request);
void nfs3_link(struct nfs3_request *request);

// listing.c
#define NFS3_LISTING_MAX (128 * KIB)
void nfs3_readdir(struct nfs3_request *request);
void nfs3_readdirplus(struct nfs3_request *request);
