// The NFS server of a live cluster: record marking, ONC RPC, NFSv3, MOUNT and the port mapper.
//
// A handle in an input is signed before it is sent. A small inode number in it names one of the
// cluster's files, and a small export id one of two exports.
#include "fs/nfs/gateway.h"
#include "fs/nfs/onc/xdr.h"
#include "fs/nfs/v3/protocol.h"
#include "tests/fuzz/cluster.h"
#include "tests/fuzz/network.h"
#include "tests/support/test.h"

#define PORT 2049
#define LAST_FRAGMENT 0x80000000U
#define HANDLE_MAGIC "WFH1"
#define SEED_BYTES 512

static struct config_subnet clients = {FUZZ_CLIENT_IP, 32};
static char root_path[] = "/";
static char inner_path[] = "/directory";
static const struct config_export exports[] = {
    {"default", "default", root_path, {&clients, 1}, .squash = CONFIG_SQUASH_NONE},
    {"inner", "default", inner_path, {&clients, 1}, .squash = CONFIG_SQUASH_ROOT},
};

static struct fuzz_network network;
static struct nfs_exports export_ids;
static uint32_t generation;

struct delivery {
    const struct fuzz_cluster *cluster;
    struct slice bytes;
    bool over_udp;
};

static void start_server(struct node_core *core)
{
    struct nfs_server_options options = {
        .network = &network.network,
        .client = core->client,
        .view = core->view,
        .nfs_port = PORT,
        .mount_port = PORT,
        .portmap_port = PORT,
        .exports = exports,
        .export_count = ARRAY_LENGTH(exports),
    };
    struct error error;

    if (export_ids.count == 0) {
        nfs_exports_init(&export_ids, exports, ARRAY_LENGTH(exports));
    }
    fuzz_network_init(&network);
    CHECK_EQ(nfs_server_start(&options, &error), 0);
}

static void sign_handle(const struct fuzz_cluster *cluster, const uint8_t *secret, uint8_t *bytes)
{
    uint8_t opaque[XDR_UNIT + NFS_HANDLE_BYTES];
    struct wire_writer writer = wire_writer(opaque, sizeof opaque);
    struct nfs_handle handle;

    nfs_handle_decode(wire_reader(bytes, NFS_HANDLE_BYTES), secret, &handle);
    if (handle.file.inode < FUZZ_FILE_COUNT) {
        handle.file = cluster->files[handle.file.inode];
    }
    if (handle.export_id < ARRAY_LENGTH(exports)) {
        handle.export_root = cluster->files[handle.export_id].inode;
        handle.export_id = export_ids.items[handle.export_id].id;
    }
    nfs_handle_put(&writer, secret, &handle);
    memcpy(bytes, opaque + XDR_UNIT, NFS_HANDLE_BYTES);
}

static void deliver_on_node(struct node_core *core, void *argument)
{
    const struct delivery *delivery = argument;
    struct slice bytes = delivery->bytes;

    if (generation != delivery->cluster->generation) {
        generation = delivery->cluster->generation;
        start_server(core);
    }
    for (size_t i = 0; i + NFS_HANDLE_BYTES <= bytes.size; i++) {
        if (bytes.data[i] == HANDLE_MAGIC[0] &&
            memcmp(bytes.data + i, HANDLE_MAGIC, strlen(HANDLE_MAGIC)) == 0) {
            sign_handle(delivery->cluster, cluster_view_map(core->view)->secret, bytes.data + i);
        }
    }
    if (delivery->over_udp) {
        fuzz_network_deliver(&network, wire_reader(bytes.data, bytes.size));
    } else {
        fuzz_network_serve(&network, PORT, wire_reader(bytes.data, bytes.size), NULL);
    }
}

static void deliver(struct slice bytes, bool over_udp)
{
    fuzz_cluster_call(1, deliver_on_node, &(struct delivery){fuzz_cluster(), bytes, over_udp});
    slice_release(&bytes);
}

static void run_stream(struct wire_reader input)
{
    deliver(fuzz_take_rest(&input), false);
}

static void run_datagram(struct wire_reader input)
{
    deliver(fuzz_take_rest(&input), true);
}

// One call, which gets its mark, and an xid of its own so that it is no retransmission.
static void run_call(struct wire_reader input)
{
    static uint32_t xid;
    struct slice record = slice_allocate(1 + 2 * XDR_UNIT + input.remaining);
    struct wire_writer writer = wire_writer(record.data, record.size);

    wire_put_u8(&writer, 0);
    wire_put_be32(&writer, LAST_FRAGMENT | (XDR_UNIT + input.remaining));
    wire_put_be32(&writer, xid++);
    wire_put_bytes(&writer, input.next, input.remaining);
    deliver(record, false);
}

// ---- Seeds

// Arguments are spelled with a letter each. Upper case is a handle: Root, Directory, Large, Tiny or
// Symbolic link. A digit is that number in 32 bits, 'q' is 0 in 64, and 'k' is 4096. 'n' is a new
// name, 'o' an old one, and 'p' an export's path. 'a' is attributes, and 'm' a port mapper's query.
static const struct call {
    uint32_t program;
    uint32_t version;
    uint32_t procedure;
    const char *arguments;
} calls[] = {
    {NFS_PROGRAM, 3, NFSPROC3_GETATTR, "L"},
    {NFS_PROGRAM, 3, NFSPROC3_SETATTR, "La0"},
    {NFS_PROGRAM, 3, NFSPROC3_LOOKUP, "Do"},
    {NFS_PROGRAM, 3, NFSPROC3_ACCESS, "D7"},
    {NFS_PROGRAM, 3, NFSPROC3_READLINK, "S"},
    {NFS_PROGRAM, 3, NFSPROC3_READ, "Lqk"},
    {NFS_PROGRAM, 3, NFSPROC3_WRITE, "Tq42o"},
    {NFS_PROGRAM, 3, NFSPROC3_CREATE, "Dn0a"},
    {NFS_PROGRAM, 3, NFSPROC3_CREATE, "Dn277"},
    {NFS_PROGRAM, 3, NFSPROC3_RENAME, "DnRn"},
    {NFS_PROGRAM, 3, NFSPROC3_REMOVE, "Rn"},
    {NFS_PROGRAM, 3, NFSPROC3_MKDIR, "Dna"},
    {NFS_PROGRAM, 3, NFSPROC3_RMDIR, "Dn"},
    {NFS_PROGRAM, 3, NFSPROC3_SYMLINK, "Dnap"},
    {NFS_PROGRAM, 3, NFSPROC3_MKNOD, "Rn3a12"},
    {NFS_PROGRAM, 3, NFSPROC3_LINK, "TRo"},
    {NFS_PROGRAM, 3, NFSPROC3_READDIR, "Dqqk"},
    {NFS_PROGRAM, 3, NFSPROC3_READDIRPLUS, "Dqqkk"},
    {NFS_PROGRAM, 3, NFSPROC3_FSSTAT, "R"},
    {NFS_PROGRAM, 3, NFSPROC3_FSINFO, "R"},
    {NFS_PROGRAM, 3, NFSPROC3_PATHCONF, "R"},
    {NFS_PROGRAM, 3, NFSPROC3_COMMIT, "Lq0"},
    {MOUNT_PROGRAM, 3, 1, "p"},   // MNT
    {MOUNT_PROGRAM, 3, 5, ""},    // EXPORT
    {PMAP_PROGRAM, 2, 3, "m60"},  // GETPORT
    {PMAP_PROGRAM, 2, 4, ""},     // DUMP
    {PMAP_PROGRAM, 3, 3, "mttt"}, // GETADDR
    {PMAP_PROGRAM, 4, 4, ""},     // DUMP
};

static void put_attributes(struct wire_writer *writer)
{
    // A mode, an owner, a group, a size, the server's time and a time of the client's.
    static const uint32_t words[] = {1, 0755, 1, 5, 1, 6, 1, 0, 9000, 1, 2, 1000, 0};

    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        wire_put_be32(writer, words[i]);
    }
}

static void put_argument(struct wire_writer *writer, char letter)
{
    static const uint8_t no_secret[HASH_KEY_BYTES];
    static const char files[] = "RDLTS";
    static const char texts[] = "nopt";
    static const char *const strings[] = {"new", "tiny", "/default/directory", "tcp"};

    if (strchr(files, letter) != NULL) {
        struct nfs_handle handle = {.file.inode = strchr(files, letter) - files};
        nfs_handle_put(writer, no_secret, &handle);
    } else if (strchr(texts, letter) != NULL) {
        xdr_put_string(writer, strings[strchr(texts, letter) - texts]);
    } else if (letter == 'a') {
        put_attributes(writer);
    } else if (letter == 'q') {
        wire_put_be64(writer, 0);
    } else if (letter == 'm') {
        wire_put_be32(writer, NFS_PROGRAM);
        wire_put_be32(writer, 3);
    } else {
        wire_put_be32(writer, letter == 'k' ? 4 * KIB : (uint32_t)(letter - '0'));
    }
}

// All but the xid.
static void put_call(struct wire_writer *writer, const struct call *call)
{
    // AUTH_SYS as root, with an empty machine name and one group, and then no verifier.
    const uint32_t words[] = {
        0, 2, call->program, call->version, call->procedure, AUTH_SYS, 24, 0, 0, 0, 0, 1, 7, 0, 0,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        wire_put_be32(writer, words[i]);
    }
    for (const char *letter = call->arguments; *letter != '\0'; letter++) {
        put_argument(writer, *letter);
    }
}

static void seed_call(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
        uint8_t bytes[SEED_BYTES];
        struct wire_writer writer = wire_writer(bytes, sizeof bytes);
        put_call(&writer, &calls[i]);
        fuzz_emit_written(&writer);
    }
}

// Each is a call in two fragments, and the next call whole.
static void seed_stream(void)
{
    for (size_t i = 0; i + 1 < ARRAY_LENGTH(calls); i += 2) {
        uint8_t bytes[2 * SEED_BYTES];
        struct wire_writer stream = wire_writer(bytes, sizeof bytes);

        wire_put_u8(&stream, i);
        wire_put_be32(&stream, XDR_UNIT);
        wire_put_be32(&stream, i);
        for (size_t second = 0; second <= 1; second++) {
            uint8_t record[SEED_BYTES];
            struct wire_writer call = wire_writer(record, sizeof record);
            wire_put_zeros(&call, second * XDR_UNIT);
            put_call(&call, &calls[i + second]);
            wire_put_be32(&stream, LAST_FRAGMENT | call.size);
            wire_put_bytes(&stream, record, call.size);
        }
        fuzz_emit_written(&stream);
    }
}

static void seed_datagram(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
        uint8_t bytes[SEED_BYTES];
        struct wire_writer writer = wire_writer(bytes, sizeof bytes);
        if (calls[i].program != NFS_PROGRAM) {
            wire_put_be32(&writer, i);
            put_call(&writer, &calls[i]);
            fuzz_emit_written(&writer);
        }
    }
}

static const struct fuzz_mode modes[] = {
    {.name = "call", .run = run_call, .seed = seed_call, .keeps_state = true},
    {.name = "stream", .run = run_stream, .seed = seed_stream, .keeps_state = true},
    {.name = "datagram", .run = run_datagram, .seed = seed_datagram, .keeps_state = true},
};

const struct fuzz_target fuzz_nfs = {"nfs", modes, ARRAY_LENGTH(modes)};
