// The MOUNT protocol, version 3 (RFC 1813, appendix I). No list of mounts is kept.
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "fs/nfs/gateway.h"
#include "net/address.h"

#define MNTPATHLEN 1024
#define EXPORT_LIST_MAX MIB
#define NETWORK_TEXT_BYTES sizeof "255.255.255.255:65535/4294967295"

enum {
    MOUNTPROC3_MNT = 1,
    MOUNTPROC3_DUMP = 2,
    MOUNTPROC3_UMNT = 3,
    MOUNTPROC3_UMNTALL = 4,
    MOUNTPROC3_EXPORT = 5,
};

enum mountstat3 {
    MNT3_OK = 0,
    MNT3ERR_NOENT = 2,
    MNT3ERR_IO = 5,
    MNT3ERR_ACCES = 13,
    MNT3ERR_NOTDIR = 20,
    MNT3ERR_INVAL = 22,
    MNT3ERR_NAMETOOLONG = 63,
    MNT3ERR_SERVERFAULT = 10006,
};

static enum mountstat3 status_of(int result)
{
    switch (result) {
    case 0:
        return MNT3_OK;
    case -ENOENT:
    case -ESTALE:
        return MNT3ERR_NOENT;
    case -EIO:
        return MNT3ERR_IO;
    case -EACCES:
        return MNT3ERR_ACCES;
    case -ENOTDIR:
        return MNT3ERR_NOTDIR;
    case -EINVAL:
        return MNT3ERR_INVAL;
    case -ENAMETOOLONG:
        return MNT3ERR_NAMETOOLONG;
    default:
        return MNT3ERR_SERVERFAULT;
    }
}

// Moves the next name of `*path` into `name`. Returns its size, 0 at the end, or -ENAMETOOLONG.
static int take_name(const char **path, char name[FS_NAME_MAX + 1])
{
    const char *start = *path + strspn(*path, "/");
    size_t size = strcspn(start, "/");

    if (size > FS_NAME_MAX) {
        return -ENAMETOOLONG;
    }
    memcpy(name, start, size);
    name[size] = '\0';
    *path = start + size;
    return (int)size;
}

// Moves `directory` along the path, and never above where it started. Symbolic links are not
// followed, since they could lead out of the export.
static int walk(struct fs_client *client, const struct fs_caller *caller, const char *path,
                struct fs_handle *directory)
{
    char name[FS_NAME_MAX + 1];
    size_t depth = 0;
    int result = 0;

    while ((result = take_name(&path, name)) > 0) {
        bool up = strcmp(name, "..") == 0;
        if (strcmp(name, ".") == 0 || (up && depth == 0)) {
            continue;
        }
        struct fs_attributes found;
        struct fs_attributes parent;
        result = fs_lookup(client, caller, *directory, name, &found, &parent);
        if (result < 0) {
            return result;
        }
        if (found.type != FS_TYPE_DIRECTORY) {
            return -ENOTDIR;
        }
        directory->inode = found.inode;
        depth = up ? depth - 1 : depth + 1;
    }
    return result;
}

// Clients show only "access denied" or "no such file", so the operator gets the cause.
static int refuse(struct onc_call *call, int result, const char *name, const char *reason)
{
    struct nfs_gateway *gateway = nfs_gateway_of(call);

    if (clock_now() >= gateway->next_refusal_log) {
        gateway->next_refusal_log = clock_now() + SECOND;
        log_info("NFS: refused a mount of /%s from %s: %s", name,
                 net_address_text(call->remote).text, reason);
    }
    return result;
}

static int resolve(struct onc_call *call, const char *path, struct nfs_handle *handle)
{
    static const struct fs_caller superuser = {0};
    struct nfs_gateway *gateway = nfs_gateway_of(call);
    struct fs_client *client = gateway->options.client;
    char name[FS_NAME_MAX + 1];

    int result = take_name(&path, name);
    if (result < 0) {
        return result;
    }
    const struct nfs_export *export = nfs_export_named(&gateway->exports, name);
    if (export == NULL) {
        // Strangers do not learn which names exist. And after falling back from version 4,
        // mount.nfs would report any other error as "Protocol not supported".
        return refuse(call, -EACCES, name, "no export has that name");
    }
    const char *refusal = nfs_export_refusal(export, call);
    if (refusal != NULL) {
        return refuse(call, -EACCES, name, refusal);
    }

    result = fs_root(client, export->config->filesystem, &handle->file);
    if (result < 0) {
        return refuse(call, result, name, "the export's file system does not exist");
    }
    result = walk(client, &superuser, export->config->path, &handle->file);
    if (result < 0) {
        return refuse(call, result, name, "the export's path does not lead to a directory");
    }
    handle->export_id = export->id;
    handle->export_root = handle->file.inode;

    struct fs_caller caller;
    nfs_export_caller(export, &call->credentials, &caller);
    return walk(client, &caller, path, &handle->file);
}

static void mount(struct onc_call *call)
{
    char path[MNTPATHLEN + 1];
    struct nfs_handle handle = {0};

    int result = xdr_get_string(&call->arguments, path, sizeof path);
    if (call->arguments.failed) {
        return;
    }
    if (result == 0) {
        result = resolve(call, path, &handle);
    }
    wire_put_be32(&call->results, status_of(result));
    if (result == 0) {
        nfs_handle_put(&call->results, nfs_gateway_secret(nfs_gateway_of(call)), &handle);
        wire_put_be32(&call->results, 2); // flavors, the preferred one first
        wire_put_be32(&call->results, AUTH_SYS);
        wire_put_be32(&call->results, AUTH_NONE);
    }
}

static void put_export(struct wire_writer *writer, const struct config_export *config)
{
    char path[CONFIG_NAME_BYTES + 1];

    snprintf(path, sizeof path, "/%s", config->name);
    xdr_put_bool(writer, true);
    xdr_put_string(writer, path);
    for (size_t i = 0; i < config->clients.count; i++) {
        const struct config_subnet *subnet = &config->clients.items[i];
        char network[NETWORK_TEXT_BYTES];

        snprintf(network, sizeof network, "%s/%u", net_ip_text(subnet->address).text,
                 subnet->prefix_bits);
        xdr_put_bool(writer, true);
        xdr_put_string(writer, network);
    }
    xdr_put_bool(writer, false);
}

// Lists the exports that name the caller's address.
static enum onc_outcome list_exports(struct onc_call *call)
{
    const struct nfs_exports *exports = &nfs_gateway_of(call)->exports;
    struct slice room = slice_allocate(call->needs.tail_bytes);
    struct wire_writer writer = wire_writer(room.data, room.size);

    for (size_t i = 0; i < exports->count && !writer.failed; i++) {
        if (nfs_export_lists(&exports->items[i], call->remote.ip)) {
            put_export(&writer, exports->items[i].config);
        }
    }
    xdr_put_bool(&writer, false);
    if (writer.failed) {
        slice_release(&room);
        return ONC_SYSTEM_ERR;
    }
    onc_append_written(call, room, &writer);
    return ONC_SUCCESS;
}

static struct onc_needs measure(const struct onc_call *call, struct wire_reader arguments)
{
    if (call->procedure != MOUNTPROC3_EXPORT) {
        return (struct onc_needs){0};
    }
    const struct nfs_exports *exports = &nfs_gateway_of(call)->exports;
    size_t size = XDR_UNIT;
    for (size_t i = 0; i < exports->count; i++) {
        size += 2 * XDR_UNIT + xdr_opaque_bytes(CONFIG_NAME_BYTES);
        size += exports->items[i].config->clients.count *
                (XDR_UNIT + xdr_opaque_bytes(NETWORK_TEXT_BYTES));
    }
    return (struct onc_needs){.tail_bytes = min_u64(size, EXPORT_LIST_MAX)};
}

static enum onc_outcome serve(struct onc_call *call)
{
    switch (call->procedure) {
    case MOUNTPROC3_MNT:
        mount(call);
        return ONC_SUCCESS;
    case MOUNTPROC3_DUMP:
        xdr_put_bool(&call->results, false);
        return ONC_SUCCESS;
    case MOUNTPROC3_UMNT:
        xdr_get_opaque(&call->arguments, MNTPATHLEN);
        return ONC_SUCCESS;
    case MOUNTPROC3_EXPORT:
        return list_exports(call);
    default: // UMNTALL
        return ONC_SUCCESS;
    }
}

const struct onc_program mount3_program = {
    .number = MOUNT_PROGRAM,
    .version = 3,
    .procedure_count = MOUNTPROC3_EXPORT + 1,
    .over_udp = true,
    .measure = measure,
    .serve = serve,
};
