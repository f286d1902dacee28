// What the programs of one core's NFS server share. It is the context of their onc_service.
#pragma once

#include "base/sync.h"
#include "cluster/view.h"
#include "fs/client/client.h"
#include "fs/nfs/export.h"
#include "fs/nfs/handle.h"
#include "fs/nfs/server.h"

#define PMAP_PROGRAM 100000
#define NFS_PROGRAM 100003
#define MOUNT_PROGRAM 100005

struct nfs_gateway {
    struct nfs_server_options options;
    struct onc_service service;
    struct nfs_exports exports;
    struct semaphore fetches;  // of attributes for listings, each a fiber; FS_LIST_MAX or more
    uint64_t next_refusal_log; // the monotonic time before which none is logged
};

extern const struct onc_program nfs3_program;
extern const struct onc_program mount3_program;
extern const struct onc_program pmap2_program;
extern const struct onc_program rpcbind3_program;
extern const struct onc_program rpcbind4_program;

static inline struct nfs_gateway *nfs_gateway_of(const struct onc_call *call)
{
    return call->service->context;
}

// The pointer holds until the fiber next blocks.
static inline const uint8_t *nfs_gateway_secret(const struct nfs_gateway *gateway)
{
    return cluster_view_map(gateway->options.view)->secret;
}
