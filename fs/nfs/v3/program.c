// Dispatches the procedures of NFS version 3.
#include "fs/nfs/v3/request.h"

enum effect {
    READS,
    CHANGES, // so a retransmission must be recognized: even a late WRITE would undo later ones
};

static const struct procedure {
    void (*serve)(struct nfs3_request *request);
    enum effect effect;
    // How many optional attributes a refusal has: post_op_attr counts one, and wcc_data two.
    uint32_t refusal_parts;
} procedures[] = {
    [NFSPROC3_GETATTR] = {nfs3_getattr, READS, 0},
    [NFSPROC3_SETATTR] = {nfs3_setattr, CHANGES, 2},
    [NFSPROC3_LOOKUP] = {nfs3_lookup, READS, 1},
    [NFSPROC3_ACCESS] = {nfs3_access, READS, 1},
    [NFSPROC3_READLINK] = {nfs3_readlink, READS, 1},
    [NFSPROC3_READ] = {nfs3_read, READS, 1},
    [NFSPROC3_WRITE] = {nfs3_write, CHANGES, 2},
    [NFSPROC3_CREATE] = {nfs3_create, CHANGES, 2},
    [NFSPROC3_MKDIR] = {nfs3_mkdir, CHANGES, 2},
    [NFSPROC3_SYMLINK] = {nfs3_symlink, CHANGES, 2},
    [NFSPROC3_MKNOD] = {nfs3_mknod, CHANGES, 2},
    [NFSPROC3_REMOVE] = {nfs3_remove, CHANGES, 2},
    [NFSPROC3_RMDIR] = {nfs3_rmdir, CHANGES, 2},
    [NFSPROC3_RENAME] = {nfs3_rename, CHANGES, 4},
    [NFSPROC3_LINK] = {nfs3_link, CHANGES, 3},
    [NFSPROC3_READDIR] = {nfs3_readdir, READS, 1},
    [NFSPROC3_READDIRPLUS] = {nfs3_readdirplus, READS, 1},
    [NFSPROC3_FSSTAT] = {nfs3_fsstat, READS, 1},
    [NFSPROC3_FSINFO] = {nfs3_fsinfo, READS, 1},
    [NFSPROC3_PATHCONF] = {nfs3_pathconf, READS, 1},
    [NFSPROC3_COMMIT] = {nfs3_commit, READS, 2},
};

// A retransmission may come through another node and from another port, so neither counts. The
// checksum tells apart the calls of programs on one machine that happen to choose the same xid.
static struct fs_retry retry_of(const struct onc_call *call)
{
    const struct onc_credentials *credentials = &call->credentials;
    uint8_t bytes[(4 + AUTH_SYS_GROUPS_MAX) * sizeof(uint32_t)];
    struct wire_writer identity = wire_writer(bytes, sizeof bytes);

    wire_put_u32(&identity, call->procedure);
    wire_put_u32(&identity, credentials->flavor);
    wire_put_u32(&identity, credentials->uid);
    wire_put_u32(&identity, credentials->gid);
    for (uint32_t i = 0; i < credentials->group_count; i++) {
        wire_put_u32(&identity, credentials->groups[i]);
    }
    uint32_t crc = hash_crc32c(0, bytes, identity.size);
    crc = hash_crc32c(crc, call->arguments.next, call->arguments.remaining);

    return (struct fs_retry){
        // Only 0 mixes to 0.
        .session = hash_mix((uint64_t)NFS_PROGRAM << 32 | call->remote.ip),
        .slot = (uint64_t)call->xid << 32 | crc,
        .sequence = 1,
    };
}

static void put_refusal(const struct nfs3_request *request, uint32_t parts)
{
    wire_put_be32(request->results, request->status);
    for (uint32_t i = 0; i < parts; i++) {
        nfs3_put_post_op(request, request->results, i == 0 ? request->refusal_attributes : NULL);
    }
}

static enum onc_outcome serve(struct onc_call *call)
{
    const struct procedure *procedure = &procedures[call->procedure];
    struct nfs_gateway *gateway = nfs_gateway_of(call);
    struct nfs3_request request = {
        .call = call,
        .gateway = gateway,
        .client = gateway->options.client,
        .arguments = &call->arguments,
        .results = &call->results,
        .changes = procedure->effect == CHANGES,
    };
    size_t header_bytes = call->results.size;

    if (request.changes) {
        request.retry = retry_of(call);
    }
    wire_put_be32(&call->results, NFS3_OK);
    procedure->serve(&request);

    if (request.status != NFS3_OK) {
        call->results.size = header_bytes;
        payload_release(&call->tail);
        put_refusal(&request, procedure->refusal_parts);
    }
    return ONC_SUCCESS;
}

// Returns the count that follows a handle and `skipped_bytes`, or `limit` if that is less.
static size_t count_after(struct wire_reader *arguments, size_t skipped_bytes, size_t limit)
{
    xdr_get_opaque(arguments, NFS3_FHSIZE);
    wire_take(arguments, skipped_bytes);
    return min_u64(wire_get_be32(arguments), limit);
}

static struct onc_needs measure(const struct onc_call *call, struct wire_reader arguments)
{
    const size_t offset_bytes = sizeof(uint64_t);
    const size_t cookie_bytes = sizeof(uint64_t) + NFS3_VERIFIER_BYTES;
    struct onc_needs needs = {0};

    switch (call->procedure) {
    case NFSPROC3_READ:
        needs.tail_bytes = count_after(&arguments, offset_bytes, FS_IO_MAX);
        break;
    case NFSPROC3_READDIR:
        needs.tail_bytes = count_after(&arguments, cookie_bytes, NFS3_LISTING_MAX);
        break;
    case NFSPROC3_READDIRPLUS:
        needs.tail_bytes = count_after(&arguments, cookie_bytes + XDR_UNIT, NFS3_LISTING_MAX);
        break;
    case NFSPROC3_WRITE:
        // The handle, offset, count, stability and the data's size.
        needs.bulk_offset = xdr_opaque_bytes(xdr_get_opaque(&arguments, NFS3_FHSIZE).remaining) +
                            offset_bytes + 3 * XDR_UNIT;
        break;
    default:
        break;
    }
    return needs;
}

const struct onc_program nfs3_program = {
    .number = NFS_PROGRAM,
    .version = 3,
    .procedure_count = ARRAY_LENGTH(procedures),
    .measure = measure,
    .serve = serve,
};
