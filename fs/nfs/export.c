#include "fs/nfs/export.h"

#include "base/hash.h"
#include "base/memory.h"

#define PRIVILEGED_PORT_LIMIT 1024

// Clients keep this in their handles, so it can never change.
static uint64_t export_id(const struct config_export *config)
{
    const char *parts[] = {config->name, config->filesystem, config->path};
    uint64_t id = 0;

    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
        uint8_t key[HASH_KEY_BYTES] = {0};
        struct wire_writer writer = wire_writer(key, sizeof key);
        wire_put_u64(&writer, id);
        id = hash_keyed(key, parts[i], strlen(parts[i]));
    }
    return id;
}

void nfs_exports_init(struct nfs_exports *exports, const struct config_export *configs,
                      size_t count)
{
    *exports = (struct nfs_exports){
        .items = memory_zeroed(max_u64(count, 1), sizeof *exports->items),
        .count = count,
    };
    for (size_t i = 0; i < count; i++) {
        struct nfs_export *export = &exports->items[i];
        export->config = &configs[i];
        export->id = export_id(export->config);
        table_insert(&exports->by_id, &export->link, export->id);
    }
}

void nfs_exports_destroy(struct nfs_exports *exports)
{
    table_destroy(&exports->by_id);
    free(exports->items);
}

const struct nfs_export *nfs_export_with_id(const struct nfs_exports *exports, uint64_t id)
{
    struct table_link *link = table_find(&exports->by_id, id);
    return link != NULL ? CONTAINER_OF(link, struct nfs_export, link) : NULL;
}

const struct nfs_export *nfs_export_named(const struct nfs_exports *exports, const char *name)
{
    for (size_t i = 0; i < exports->count; i++) {
        if (strcmp(exports->items[i].config->name, name) == 0) {
            return &exports->items[i];
        }
    }
    return NULL;
}

bool nfs_export_lists(const struct nfs_export *export, uint32_t ip)
{
    const struct config_subnets *clients = &export->config->clients;

    for (size_t i = 0; i < clients->count; i++) {
        if (config_subnet_contains(clients->items[i], ip)) {
            return true;
        }
    }
    return false;
}

bool nfs_exports_list(const struct nfs_exports *exports, uint32_t ip)
{
    for (size_t i = 0; i < exports->count; i++) {
        if (nfs_export_lists(&exports->items[i], ip)) {
            return true;
        }
    }
    return false;
}

const char *nfs_export_refusal(const struct nfs_export *export, const struct onc_call *call)
{
    if (!nfs_export_lists(export, call->remote.ip)) {
        return "the address is not among the export's clients";
    }
    if (export->config->privileged_ports && call->remote.port >= PRIVILEGED_PORT_LIMIT) {
        return "the export admits only source ports below 1024";
    }
    struct config_user owner = export->config->local_user;
    struct net_user user = call->remote_user;
    if (owner.is_set && !user.is_known) {
        return "the export has a local_user, and the caller's user can be told only over TCP on "
               "loopback";
    }
    if (owner.is_set && user.id != owner.id && user.id != 0) {
        return "the export admits only its local_user and root";
    }
    return NULL;
}

// An id of -1 means "no change" to chown(), so nothing may be owned by it.
static uint32_t squash(const struct nfs_export *export, uint32_t id)
{
    bool is_squashed_root = id == 0 && export->config->squash != CONFIG_SQUASH_NONE;
    return is_squashed_root || id == UINT32_MAX ? NFS_NOBODY : id;
}

void nfs_export_caller(const struct nfs_export *export, const struct onc_credentials *credentials,
                       struct fs_caller *caller)
{
    _Static_assert(AUTH_SYS_GROUPS_MAX <= FS_GROUPS_MAX, "a caller holds every group");

    *caller = (struct fs_caller){.uid = NFS_NOBODY, .gid = NFS_NOBODY, .stateless = true};
    if (credentials->flavor != AUTH_SYS || export->config->squash == CONFIG_SQUASH_ALL) {
        return;
    }
    caller->uid = squash(export, credentials->uid);
    caller->gid = squash(export, credentials->gid);
    caller->group_count = credentials->group_count;
    for (uint32_t i = 0; i < credentials->group_count; i++) {
        caller->groups[i] = squash(export, credentials->groups[i]);
    }
}
