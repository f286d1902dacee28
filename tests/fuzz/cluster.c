#include "tests/fuzz/cluster.h"

#include <stdio.h>

#include "base/memory.h"
#include "config/config.h"
#include "tests/support/test.h"

#define GENERATIONS_MAX 300 // a simulator has room for 2,048 machines, and never frees one
#define INPUTS_PER_CHECK 512
#define INPUTS_PER_CLUSTER (32 * INPUTS_PER_CHECK)
#define LARGE_BYTES (36 * KIB)

// A fiber that spins makes an event every 10 microseconds.
#define SETTLE_STEP (2 * MILLISECOND)
#define SETTLE_STEPS_MAX 250
#define QUIET_EVENTS_MAX 150

static const struct fs_caller root;
static struct fuzz_cluster cluster;
static uint32_t input_count; // since the cluster was built
static bool is_discarded = true;
static uint32_t name_count;

static int create(struct node_core *core, enum fuzz_file directory, const char *name,
                  enum fs_type type, struct fs_handle *file)
{
    struct fs_creation creation = {
        .type = type,
        .settings = {.which = FS_SET_MODE, .mode = 0777},
        .target = type == FS_TYPE_SYMLINK ? "large" : NULL,
    };
    struct fs_attributes created = {0};
    struct fs_change change;

    int status = fs_create(core->client, &root, cluster.files[directory], name, &creation, &created,
                           &change);
    *file = (struct fs_handle){cluster.files[directory].filesystem, created.inode};
    return status;
}

static int write_pattern(struct node_core *core, struct fs_handle file, uint64_t offset,
                         size_t size)
{
    struct slice data = slice_allocate(size);
    struct fs_change change;

    memset(data.data, 'w', size);
    int status = fs_write(core->client, &root, file, offset, data, &change);
    slice_release(&data);
    return status;
}

static void make_files(struct node_core *core, void *unused)
{
    struct fs_handle *files = cluster.files;

    CHECK_EQ(fs_root(core->client, CONFIG_DEFAULT_FILESYSTEM, &files[FUZZ_ROOT]), 0);
    CHECK_EQ(create(core, FUZZ_ROOT, "directory", FS_TYPE_DIRECTORY, &files[FUZZ_DIRECTORY]), 0);
    CHECK_EQ(create(core, FUZZ_DIRECTORY, "large", FS_TYPE_FILE, &files[FUZZ_LARGE_FILE]), 0);
    CHECK_EQ(create(core, FUZZ_DIRECTORY, "tiny", FS_TYPE_FILE, &files[FUZZ_TINY_FILE]), 0);
    CHECK_EQ(create(core, FUZZ_DIRECTORY, "link", FS_TYPE_SYMLINK, &files[FUZZ_SYMLINK]), 0);
    CHECK_EQ(write_pattern(core, files[FUZZ_LARGE_FILE], 0, LARGE_BYTES), 0);
    CHECK_EQ(write_pattern(core, files[FUZZ_LARGE_FILE], LARGE_BYTES + 100, 20), 0);
    CHECK_EQ(write_pattern(core, files[FUZZ_TINY_FILE], 0, 20), 0);
}

// ---- Errands

static int read_file(struct node_core *core, enum fuzz_file file)
{
    struct payload data = {0};
    struct fs_attributes attributes;

    int status =
        fs_read(core->client, &root, cluster.files[file], 1, FS_IO_MAX, &data, &attributes);
    payload_release(&data);
    return status;
}

static int read_files(struct node_core *core)
{
    int status = read_file(core, FUZZ_LARGE_FILE);
    return status != 0 ? status : read_file(core, FUZZ_TINY_FILE);
}

static int look_around(struct node_core *core)
{
    char target[FS_SYMLINK_MAX + 1];
    struct fs_attributes found;
    struct fs_attributes directory;

    int status =
        fs_lookup(core->client, &root, cluster.files[FUZZ_DIRECTORY], "tiny", &found, &directory);
    return status != 0 ? status
                       : fs_read_link(core->client, cluster.files[FUZZ_SYMLINK], target, &found);
}

static int list_directory(struct node_core *core)
{
    struct fs_listing *listing = memory_allocate(sizeof *listing);
    int status =
        fs_list(core->client, &root, cluster.files[FUZZ_DIRECTORY], 0, FS_LIST_MAX, listing);
    free(listing);
    return status;
}

static int write_small(struct node_core *core)
{
    return write_pattern(core, cluster.files[FUZZ_LARGE_FILE], 5000, 30);
}

static int write_large(struct node_core *core)
{
    return write_pattern(core, cluster.files[FUZZ_LARGE_FILE], 100, LARGE_BYTES);
}

static int truncate_file(struct node_core *core)
{
    struct fs_settings settings = {.which = FS_SET_SIZE, .size = LARGE_BYTES - 10};
    struct fs_change change;
    return fs_set_attributes(core->client, &root, cluster.files[FUZZ_LARGE_FILE], &settings,
                             &change);
}

static int move_directory(struct node_core *core)
{
    struct fs_handle from = cluster.files[FUZZ_ROOT];
    struct fs_handle to = cluster.files[FUZZ_DIRECTORY];
    struct fs_handle made;
    struct fs_change change;
    char name[16];

    snprintf(name, sizeof name, "d%u", name_count++);
    int status = create(core, FUZZ_ROOT, name, FS_TYPE_DIRECTORY, &made);
    if (status == 0) {
        status = fs_rename(core->client, &root, from, name, to, name, &change);
    }
    return status != 0 ? status : fs_remove_directory(core->client, &root, to, name, &change);
}

static int link_file(struct node_core *core)
{
    struct fs_handle directory = cluster.files[FUZZ_ROOT];
    struct fs_change change;
    char name[16];

    snprintf(name, sizeof name, "l%u", name_count++);
    int status =
        fs_link(core->client, &root, cluster.files[FUZZ_TINY_FILE], directory, name, &change);
    return status != 0 ? status : fs_unlink(core->client, &root, directory, name, &change);
}

int fuzz_errand(struct node_core *core, uint32_t errand)
{
    static int (*const errands[FUZZ_ERRANDS])(struct node_core *core) = {
        read_files,  look_around,   list_directory, write_small,
        write_large, truncate_file, move_directory, link_file,
    };
    return errands[errand % FUZZ_ERRANDS](core);
}

// ---- Lifetime

static void check_errands(struct node_core *core, void *unused)
{
    for (uint32_t i = 0; i < FUZZ_ERRANDS && !is_discarded; i++) {
        is_discarded = fuzz_errand(core, i) != 0;
    }
}

static void build(void)
{
    struct rack_shape shape = {
        .data_pieces = 2,
        .parity_pieces = 2,
        .node_count = FUZZ_NODES,
        .drive_bytes = 256 * MIB,
    };
    for (uint32_t node = 1; cluster.rack != NULL && node <= FUZZ_NODES; node++) {
        sim_machine_cut_power(rack_machine(cluster.rack, node));
        sim_drive_wipe(rack_drive(cluster.rack, node));
    }
    cluster.rack = rack_create(fuzz_sim(), &shape);
    cluster.generation++;
    input_count = 0;
    name_count = 0;
    is_discarded = false;
    fuzz_cluster_call(1, make_files, NULL);
}

struct fuzz_cluster *fuzz_cluster(void)
{
    if (!is_discarded && ++input_count % INPUTS_PER_CHECK == 0) {
        fuzz_cluster_call(1, check_errands, NULL);
        fuzz_cluster_settle();
    }
    if (is_discarded || input_count >= INPUTS_PER_CLUSTER) {
        build();
    }
    return &cluster;
}

void fuzz_cluster_discard(void)
{
    is_discarded = true;
}

bool fuzz_cluster_is_last(void)
{
    return cluster.generation >= GENERATIONS_MAX;
}

void fuzz_cluster_settle(void)
{
    for (int step = 0; step < SETTLE_STEPS_MAX; step++) {
        uint64_t before = sim_counters(fuzz_sim())->events;
        fiber_sleep(SETTLE_STEP);
        if (sim_counters(fuzz_sim())->events - before <= QUIET_EVENTS_MAX) {
            return;
        }
    }
    panic(__FILE__, __LINE__, "the cluster never comes to rest");
}

void fuzz_cluster_call(uint32_t node, rack_function function, void *argument)
{
    CHECK(rack_call(cluster.rack, node, 0, function, argument));
}
