// Exports: who may reach which directory, and as whom.
#pragma once

#include "base/table.h"
#include "config/config.h"
#include "fs/nfs/onc/call.h"
#include "fs/shard/types.h"

// The user and group of squashed and anonymous callers.
#define NFS_NOBODY 65534

struct nfs_export {
    struct table_link link;
    // From its name, file system and path. Changing any of those makes its handles stale.
    uint64_t id;
    const struct config_export *config;
};

struct nfs_exports {
    struct nfs_export *items;
    size_t count;
    struct table by_id;
};

// `configs` must last as long as `exports`.
void nfs_exports_init(struct nfs_exports *exports, const struct config_export *configs,
                      size_t count);
void nfs_exports_destroy(struct nfs_exports *exports);

// These return NULL if there is none.
const struct nfs_export *nfs_export_with_id(const struct nfs_exports *exports, uint64_t id);
const struct nfs_export *nfs_export_named(const struct nfs_exports *exports, const char *name);

// Whether the export's networks, or any export's, contain the address.
bool nfs_export_lists(const struct nfs_export *export, uint32_t ip);
bool nfs_exports_list(const struct nfs_exports *exports, uint32_t ip);

// Returns NULL if the call is admitted, and otherwise the reason.
const char *nfs_export_refusal(const struct nfs_export *export, const struct onc_call *call);

// Sets who the call acts as, after squashing. It has no retry identity yet.
void nfs_export_caller(const struct nfs_export *export, const struct onc_credentials *credentials,
                       struct fs_caller *caller);
