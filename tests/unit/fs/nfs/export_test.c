#include "fs/nfs/export.h"
#include "fs/nfs/handle.h"
#include "tests/support/test.h"

static char root_path[] = "/";
static char home_path[] = "/home";

static struct config_export make_config(const char *name, char *path)
{
    struct config_export config = {.filesystem = "default", .path = path};
    memcpy(config.name, name, strlen(name) + 1);
    return config;
}

static uint64_t id_of(const struct config_export *configs, size_t count, const char *name)
{
    struct nfs_exports exports;

    nfs_exports_init(&exports, configs, count);
    const struct nfs_export *export = nfs_export_named(&exports, name);
    CHECK(export != NULL && nfs_export_with_id(&exports, export->id) == export);
    uint64_t id = export->id;
    nfs_exports_destroy(&exports);
    return id;
}

TEST(an_export_keeps_its_id_unless_it_names_another_directory)
{
    struct config_export configs[] = {make_config("a", root_path), make_config("b", root_path)};
    uint64_t id = id_of(configs, 2, "b");

    CHECK(id_of(configs, 2, "a") != id);
    configs[1].read_only = true;
    CHECK_EQ(id_of(&configs[1], 1, "b"), id);
    configs[1].path = home_path;
    CHECK(id_of(configs, 2, "b") != id);
}

static const char *refusal(const struct nfs_export *export, uint32_t ip, uint16_t port)
{
    return nfs_export_refusal(export, &(struct onc_call){.remote = {ip, port}});
}

TEST(an_export_admits_only_its_networks_and_ports)
{
    struct config_subnet networks[] = {{0x0a000000, 24}, {0xc0a80107, 32}};
    struct config_export config = {.clients = {networks, 2}};
    struct nfs_export export = {.config = &config};

    CHECK(refusal(&export, 0x0a0000ff, 1024) == NULL);
    CHECK(refusal(&export, 0xc0a80107, 1024) == NULL);
    CHECK_CONTAINS(refusal(&export, 0x0a000100, 1), "address");

    config.privileged_ports = true;
    CHECK(refusal(&export, 0x0a000001, 1023) == NULL);
    CHECK_CONTAINS(refusal(&export, 0x0a000001, 1024), "ports");

    config.clients.count = 0;
    CHECK(!nfs_export_lists(&export, 0x0a000001));
}

TEST(root_is_squashed_in_the_list_of_groups_too)
{
    struct config_export config = {0};
    struct nfs_export export = {.config = &config};
    struct onc_credentials credentials = {AUTH_SYS, 7, 0, 3, {5, 0, UINT32_MAX}};
    struct fs_caller caller;

    nfs_export_caller(&export, &credentials, &caller);
    CHECK(caller.stateless);
    CHECK_EQ(caller.uid, 7);
    CHECK_EQ(caller.gid, NFS_NOBODY);
    CHECK_EQ(caller.group_count, 3);
    CHECK_BYTES(caller.groups, ((uint32_t[]){5, NFS_NOBODY, NFS_NOBODY}), 3 * sizeof(uint32_t));
}

TEST(a_handle_with_any_bit_changed_or_from_another_cluster_is_refused)
{
    const uint8_t secret[HASH_KEY_BYTES] = {1};
    const uint8_t other_secret[HASH_KEY_BYTES] = {2};
    struct nfs_handle handle = {{3, 4}, 5, 6};
    uint8_t encoded[XDR_UNIT + NFS_HANDLE_BYTES];
    uint8_t *bytes = encoded + XDR_UNIT;
    struct wire_writer writer = wire_writer(encoded, sizeof encoded);
    struct wire_reader reader = wire_reader(bytes, NFS_HANDLE_BYTES);

    nfs_handle_put(&writer, secret, &handle);
    CHECK_EQ(writer.size, sizeof encoded);
    handle = (struct nfs_handle){0};
    CHECK_EQ(nfs_handle_decode(reader, secret, &handle), 0);
    CHECK(handle.file.filesystem == 3 && handle.file.inode == 4);
    CHECK(handle.export_id == 5 && handle.export_root == 6);

    CHECK_EQ(nfs_handle_decode(reader, other_secret, &handle), -ESTALE);
    CHECK_EQ(nfs_handle_decode(wire_reader(bytes, NFS_HANDLE_BYTES - 1), secret, &handle), -EBADF);
    for (size_t bit = 0; bit < NFS_HANDLE_BYTES * 8; bit++) {
        bytes[bit / 8] ^= 1 << (bit % 8);
        CHECK_EQ(nfs_handle_decode(reader, secret, &handle), bit < 32 ? -EBADF : -ESTALE);
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
}
