// The check of the namespace: silent on a sound one whatever goes on, and loud on each damage.
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "fs/client/check.h"
#include "fs/shard/data/extent_map.h"
#include "fs/shard/data/segments.h"
#include "fs/shard/host.h"
#include "fs/shard/names/directory.h"
#include "fs/shard/names/plan.h"
#include "tests/sim/fs/files.h"
#include "tests/support/test.h"

#define NODES 6
#define FILE_BYTES (256 * KIB)
#define NO_SHARD 999

static void run_check(struct node_core *core, void *argument)
{
    struct fs_check *check = argument;
    struct error error;

    memset(check, 0, sizeof *check);
    if (fs_check_run(core->client, check, &error) != 0) {
        sim_fail("%s", error.message);
    }
    for (size_t i = 0; i < check->report.totals.listed; i++) {
        const struct check_fault *fault = &check->report.faults[i];
        log_info("%s: inode %llx: %s", check_kind_name(fault->kind),
                 (unsigned long long)fault->file.inode, fault->text);
    }
}

static const struct fs_check *check_rack(struct rack *rack, struct fs_check *check)
{
    CHECK(rack_call(rack, 1, 0, run_check, check));
    return check;
}

// ---- Planted damage

// /top/inner/file, also named /again, and /link.
struct scene {
    struct rack *rack;
    struct fs_handle root;
    struct fs_handle top;
    struct fs_handle inner;
    struct fs_handle file;
    struct fs_handle link;

    // While damage is done: the inode that it concerns, and its first extent.
    struct operation *operation;
    struct inode inode;
    struct extent extent;
    struct key key;
};

static void build_scene(struct node_core *core, void *argument)
{
    struct scene *scene = argument;
    struct fs_creation link = {.type = FS_TYPE_SYMLINK, .target = "top"};
    struct fs_attributes attributes;
    struct fs_change change;
    struct twin twin;

    scene->root = files_root(core);
    scene->top = files_create(core, scene->root, "top", FS_TYPE_DIRECTORY);
    scene->inner = files_create(core, scene->top, "inner", FS_TYPE_DIRECTORY);
    twin_create(core, &twin, "again", FILE_BYTES);
    twin_fill(core, &twin, FILE_BYTES);
    scene->file = twin.file;
    CHECK_EQ(fs_link(core->client, &files_superuser, twin.file, scene->inner, "file", &change), 0);
    CHECK_EQ(
        fs_create(core->client, &files_superuser, scene->root, "link", &link, &attributes, &change),
        0);
    scene->link = (struct fs_handle){scene->root.filesystem, attributes.inode};
    fiber_sleep(SECOND);
}

typedef void (*damage_function)(struct scene *scene);

struct tampering {
    struct scene *scene;
    struct node *node;
    struct fs_handle file;
    damage_function damage;
    bool is_done;
};

static int apply_damage(struct operation *operation, void *argument)
{
    struct tampering *tampering = argument;
    struct scene *scene = tampering->scene;
    struct extent_scan scan;

    scene->operation = operation;
    if (!inode_find(operation, operation->file.inode, &scene->inode)) {
        return -ENOENT;
    }
    extent_scan_begin(&scan, operation, operation->file, 0, 1);
    if (extent_scan_next(&scan, &scene->extent) || scene->inode.attributes.used_bytes == 0) {
        tampering->damage(scene);
    }
    return 0;
}

static void tamper_if_here(struct node_core *core, void *argument)
{
    struct tampering *tampering = argument;
    struct shard *shard =
        shard_host_find(tampering->node->shard_hosts, inode_shard(tampering->file.inode));

    if (shard != NULL) {
        struct operation operation = operation_in_background(shard);
        operation.file = tampering->file;
        CHECK_EQ(operation_settle(&operation, operation_run(&operation, apply_damage, tampering)),
                 0);
        tampering->is_done = true;
    }
}

// Runs `damage` in a transaction of the file's shard.
static void tamper(struct scene *scene, struct fs_handle file, damage_function damage)
{
    struct tampering tampering = {scene, .file = file, .damage = damage};

    for (uint32_t node = 1; node <= NODES; node++) {
        tampering.node = rack_node(scene->rack, node);
        CHECK(rack_call(scene->rack, node, 0, tamper_if_here, &tampering));
    }
    CHECK(tampering.is_done);
}

static void put(struct scene *scene, const void *bytes, size_t size)
{
    uint8_t storage[PLAN_ENCODED_MAX];
    struct wire_writer value = value_begin(storage, sizeof storage);

    wire_put_bytes(&value, bytes, size);
    transaction_put(scene->operation->transaction, &scene->key, &value);
}

static void put_extent(struct scene *scene)
{
    uint8_t storage[KIB];
    struct wire_writer value = wire_writer(storage, sizeof storage);

    extent_encode(&value, &scene->extent);
    key_of_file(&scene->key, scene->operation->file, FILE_EXTENT, extent_end(&scene->extent));
    put(scene, storage, value.size);
}

static void delete_file_record(struct scene *scene, enum file_record record, uint64_t number)
{
    key_of_file(&scene->key, scene->operation->file, record, number);
    transaction_delete(scene->operation->transaction, &scene->key);
}

static void delete_shard_record(struct scene *scene, enum key_space space, uint64_t first,
                                uint64_t second)
{
    key_of_shard(&scene->key, space, first, second);
    transaction_delete(scene->operation->transaction, &scene->key);
}

static void store_inode(struct scene *scene)
{
    inode_store(scene->operation, &scene->inode);
}

static void add_entry(struct scene *scene, const char *name, uint64_t inode, enum fs_type type)
{
    CHECK_EQ(directory_add(scene->operation, &scene->inode, name, inode, type), 0);
}

static void remove_entry(struct scene *scene, const char *name)
{
    struct entry entry = directory_find(scene->operation, &scene->inode, name);

    directory_remove(scene->operation, &scene->inode, name, &entry);
}

static void destroy_inode(struct scene *scene)
{
    inode_destroy(scene->operation, &scene->inode);
}
static void name_no_shard(struct scene *scene)
{
    add_entry(scene, "ghost", shard_handle(NO_SHARD).inode, FS_TYPE_FILE);
}
static void name_the_unborn(struct scene *scene)
{
    add_entry(scene, "ghost", scene->file.inode + 100, FS_TYPE_FILE);
}
static void mistype_entry(struct scene *scene)
{
    remove_entry(scene, "file");
    add_entry(scene, "file", scene->file.inode, FS_TYPE_FIFO);
}
static void add_link(struct scene *scene)
{
    scene->inode.attributes.links++;
    store_inode(scene);
}
static void name_inner_twice(struct scene *scene)
{
    add_entry(scene, "alias", scene->inner.inode, FS_TYPE_DIRECTORY);
}
static void drop_cookie(struct scene *scene)
{
    delete_file_record(scene, FILE_COOKIE,
                       directory_find(scene->operation, &scene->inode, "file").cookie);
}
static void drop_name(struct scene *scene)
{
    key_of_entry(&scene->key, scene->inner, "file");
    transaction_delete(scene->operation->transaction, &scene->key);
}
static void miscount_entries(struct scene *scene)
{
    scene->inode.entry_count++;
    store_inode(scene);
}
static void adopt_by_root(struct scene *scene)
{
    scene->inode.attributes.parent = FS_ROOT_INODE;
    store_inode(scene);
}
static void drop_target(struct scene *scene)
{
    delete_file_record(scene, FILE_SYMLINK, 0);
}
static void unname_link(struct scene *scene)
{
    remove_entry(scene, "link");
}
static void drop_inode(struct scene *scene)
{
    delete_file_record(scene, FILE_INODE, 0);
}
static void garble_inode(struct scene *scene)
{
    key_of_file(&scene->key, scene->operation->file, FILE_INODE, 0);
    put(scene, "short", 5);
}
static void lock_for_nobody(struct scene *scene)
{
    scene->inode.locked_by = 77;
    store_inode(scene);
}
static void trim_for_nobody(struct scene *scene)
{
    scene->inode.trimming = true;
    store_inode(scene);
}

static void strand_intent(struct scene *scene)
{
    uint8_t storage[PLAN_ENCODED_MAX];
    struct wire_writer value = wire_writer(storage, sizeof storage);

    plan_encode(&value, &(struct plan){.id = 77, .coordinator = NO_SHARD}, 0);
    key_of_shard(&scene->key, KEYS_INTENT, 77, 0);
    put(scene, storage, value.size);
    lock_for_nobody(scene);
}

static void strand_decision(struct scene *scene)
{
    key_of_shard(&scene->key, KEYS_DECISION, 77, 0);
    put(scene, &(uint32_t){NO_SHARD}, sizeof(uint32_t));
}
static void strand_birth(struct scene *scene)
{
    key_of_shard(&scene->key, KEYS_OUTBOX, shard_handle(NO_SHARD).inode + 1, 0);
    put(scene, "", 0);
}
static void strand_trim(struct scene *scene)
{
    key_of_shard(&scene->key, KEYS_TRIM, scene->file.filesystem, scene->file.inode);
    put(scene, "", 0);
}
static void miscount_bytes(struct scene *scene)
{
    scene->inode.attributes.used_bytes--;
    store_inode(scene);
}
static void overlap_extent(struct scene *scene)
{
    extent_map_add_inline(scene->operation, scene->file, 10,
                          (struct bytes){(const uint8_t *)"x", 1});
}
static void shrink_size(struct scene *scene)
{
    scene->inode.attributes.size--;
    store_inode(scene);
}
static void drop_segment(struct scene *scene)
{
    delete_shard_record(scene, KEYS_SEGMENT, scene->extent.segment, 0);
}
static void drop_stripe(struct scene *scene)
{
    delete_shard_record(scene, KEYS_STRIPE, scene->extent.segment, 0);
}
static void drop_writer(struct scene *scene)
{
    delete_shard_record(scene, KEYS_STRIPE, scene->extent.segment, 1);
}
static void overhang_stripe(struct scene *scene)
{
    scene->extent.row++;
    put_extent(scene);
}

static void change_checksum(struct scene *scene)
{
    uint8_t checksums[EXTENT_BLOCKS_MAX * sizeof(uint32_t)];
    size_t size = extent_blocks(&scene->extent) * sizeof(uint32_t);

    memcpy(checksums, scene->extent.contents, size);
    checksums[size - 1] ^= 1;
    scene->extent.contents = checksums;
    put_extent(scene);
}

static void miscount_live(struct scene *scene)
{
    segments_add_live(scene->operation, scene->extent.segment, -1);
}
static void index_twice(struct scene *scene)
{
    key_of_shard(&scene->key, KEYS_BY_USE, SEGMENT_USE_FULL, scene->extent.segment);
    put(scene, "", 0);
}

static void drop_from_index(struct scene *scene)
{
    for (uint64_t use = 0; use <= SEGMENT_USE_FULL; use++) {
        delete_shard_record(scene, KEYS_BY_USE, use, scene->extent.segment);
    }
}

#define IN(member) offsetof(struct scene, member)
#define KIND(name) (1U << CHECK_KIND_##name)

struct damage {
    damage_function function;
    size_t file;    // which handle of the scene
    uint32_t kinds; // exactly these must be found
};

static uint32_t kinds_found(const struct fs_check *check)
{
    uint32_t kinds = 0;

    for (uint32_t kind = 0; kind < CHECK_KIND_END; kind++) {
        kinds |= (uint32_t)(check->report.totals.faults[kind] > 0) << kind;
    }
    return kinds;
}

static void set_scene(struct sim *sim, struct scene *scene)
{
    *scene = (struct scene){.rack = rack_create(sim, &(struct rack_shape){0})};
    CHECK(rack_call(scene->rack, 1, 0, build_scene, scene));
}

static void find_damage(struct sim *sim, void *argument)
{
    const struct damage *damage = argument;
    struct fs_check *check = MEMORY_NEW(struct fs_check);
    struct scene scene;

    set_scene(sim, &scene);
    CHECK_EQ(kinds_found(check_rack(scene.rack, check)), 0);
    tamper(&scene, *(struct fs_handle *)((char *)&scene + damage->file), damage->function);
    CHECK_EQ(kinds_found(check_rack(scene.rack, check)), damage->kinds);
}

static void find_each(const struct damage *damages, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sim_run_seeds(1, find_damage, (void *)&damages[i]);
    }
}

TEST(damaged_links_are_found)
{
    static const struct damage damages[] = {
        {destroy_inode, IN(link), KIND(DANGLING_ENTRY)},
        {name_no_shard, IN(top), KIND(DANGLING_ENTRY)},
        {name_the_unborn, IN(top), KIND(DANGLING_ENTRY)},
        {mistype_entry, IN(inner), KIND(WRONG_TYPE)},
        {add_link, IN(file), KIND(LINK_COUNT)},
        {add_link, IN(top), KIND(LINK_COUNT)},
        {name_inner_twice, IN(top), KIND(LINK_COUNT)},
        {drop_cookie, IN(inner), KIND(ENTRY_INDEX)},
        {drop_name, IN(inner), KIND(ENTRY_INDEX) | KIND(ENTRY_COUNT) | KIND(LINK_COUNT)},
        {miscount_entries, IN(root), KIND(ENTRY_COUNT)},
        {adopt_by_root, IN(inner), KIND(WRONG_PARENT)},
        {drop_target, IN(link), KIND(SYMLINK_TARGET)},
        {garble_inode, IN(file), KIND(UNREADABLE)},
    };
    find_each(damages, ARRAY_LENGTH(damages));
}

TEST(orphans_and_stuck_work_are_found)
{
    static const struct damage damages[] = {
        {unname_link, IN(root), KIND(ORPHAN_INODE)},
        {drop_inode, IN(file), KIND(ORPHAN_RECORD) | KIND(DANGLING_ENTRY)},
        {drop_inode, IN(inner), KIND(ORPHAN_RECORD) | KIND(DANGLING_ENTRY)},
        {drop_inode, IN(link), KIND(ORPHAN_RECORD) | KIND(DANGLING_ENTRY)},
        {lock_for_nobody, IN(top), KIND(STUCK)},
        {trim_for_nobody, IN(file), KIND(STUCK)},
        {strand_intent, IN(top), KIND(STUCK)},
        {strand_decision, IN(top), KIND(STUCK)},
        {strand_birth, IN(top), KIND(STUCK)},
        {strand_trim, IN(file), KIND(STUCK)},
    };
    find_each(damages, ARRAY_LENGTH(damages));
}

TEST(wrong_accounts_of_space_are_found)
{
    static const struct damage damages[] = {
        {miscount_bytes, IN(file), KIND(USED_BYTES)},
        {overlap_extent, IN(file), KIND(EXTENT_OVERLAP) | KIND(USED_BYTES)},
        {shrink_size, IN(file), KIND(EXTENT_PAST_END)},
        {drop_segment, IN(file), KIND(EXTENT_PLACE) | KIND(ORPHAN_RECORD) | KIND(USE_INDEX)},
        {drop_stripe, IN(file), KIND(EXTENT_PLACE) | KIND(LIVE_BLOCKS)},
        {overhang_stripe, IN(file), KIND(EXTENT_PLACE) | KIND(LIVE_BLOCKS)},
        {change_checksum, IN(file), KIND(EXTENT_CHECKSUM)},
        {drop_writer, IN(file), KIND(EXTENT_WRITER) | KIND(LIVE_BLOCKS)},
        {miscount_live, IN(file), KIND(LIVE_BLOCKS)},
        {index_twice, IN(file), KIND(USE_INDEX)},
        {drop_from_index, IN(file), KIND(USE_INDEX)},
    };
    find_each(damages, ARRAY_LENGTH(damages));
}

static void unname_top(struct scene *scene)
{
    remove_entry(scene, "top");
}
static void name_top(struct scene *scene)
{
    add_entry(scene, "top", scene->top.inode, FS_TYPE_DIRECTORY);
}
static void adopt_by_inner(struct scene *scene)
{
    scene->inode.attributes.parent = scene->inner.inode;
    store_inode(scene);
}

static void grow_below(struct node_core *core, void *argument)
{
    struct fs_handle directory = ((struct scene *)argument)->inner;

    for (int depth = 0; depth < 30; depth++) {
        directory = files_create(core, directory, "below", FS_TYPE_DIRECTORY);
    }
}

static void find_loop(struct sim *sim, void *argument)
{
    struct fs_check *check = MEMORY_NEW(struct fs_check);
    struct scene scene;

    set_scene(sim, &scene);
    CHECK(rack_call(scene.rack, 1, 0, grow_below, &scene));
    tamper(&scene, scene.root, unname_top);
    tamper(&scene, scene.inner, name_top);
    tamper(&scene, scene.top, adopt_by_inner);
    CHECK_EQ(kinds_found(check_rack(scene.rack, check)), KIND(DIRECTORY_LOOP));
    CHECK_EQ(check_fault_count(&check->report.totals), 1);
}

TEST(a_loop_whose_links_all_agree_is_found_once)
{
    sim_run_seeds(3, find_loop, NULL);
}

static void name_many_ghosts(struct scene *scene)
{
    for (uint64_t i = 0; i < 250; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "ghost%u", (unsigned)i);
        add_entry(scene, name, shard_handle(i % NODES).inode + 100 + i, FS_TYPE_FILE);
    }
}

static void find_many(struct sim *sim, void *argument)
{
    struct fs_check *check = MEMORY_NEW(struct fs_check);
    struct scene scene;

    set_scene(sim, &scene);
    tamper(&scene, scene.top, name_many_ghosts);
    CHECK_EQ(check_fault_count(&check_rack(scene.rack, check)->report.totals), 250);
    CHECK_EQ(check->report.totals.listed, CHECK_FAULTS_MAX);
    CHECK_EQ(check->report.faults[0].file.inode, scene.top.inode);
    CHECK_CONTAINS(check->report.faults[0].text, "\"ghost");
}

TEST(all_faults_are_counted_and_the_first_hundred_named)
{
    sim_run_seeds(1, find_many, NULL);
}

// ---- Size

#define MANY 6000

static void create_many(struct node_core *core, void *argument)
{
    const struct scene *scene = argument;
    char name[16];

    for (int i = 0; i < MANY; i++) {
        (void)snprintf(name, sizeof name, "%d", i);
        files_create(core, i % 2 ? scene->top : scene->inner, name,
                     i % 10 ? FS_TYPE_FILE : FS_TYPE_DIRECTORY);
    }
}

static void check_many(struct sim *sim, void *argument)
{
    struct fs_check *check = MEMORY_NEW(struct fs_check);
    const struct check_totals *totals = &check->report.totals;
    struct scene scene;

    set_scene(sim, &scene);
    CHECK(rack_call(scene.rack, 1, 0, create_many, &scene));
    tamper(&scene, scene.file, add_link);
    fiber_sleep(70 * SECOND);
    uint64_t chunks = rack_count_chunks(scene.rack, CHUNK_CLASS_TREE);
    uint64_t written = sim_counters(sim)->drive_bytes_written;

    CHECK_EQ(kinds_found(check_rack(scene.rack, check)), KIND(LINK_COUNT));
    CHECK_EQ(check_fault_count(totals), 1);
    CHECK_EQ(totals->counts[CHECK_COUNT_INODES], MANY + 5);
    CHECK_EQ(totals->counts[CHECK_COUNT_DIRECTORIES], MANY / 10 + 3);
    CHECK_EQ(totals->counts[CHECK_COUNT_NAMES], MANY + 5);
    CHECK_EQ(totals->counts[CHECK_COUNT_USED_BYTES], FILE_BYTES);
    CHECK_EQ(totals->counts[CHECK_COUNT_UNSETTLED], 0);
    CHECK(totals->counts[CHECK_COUNT_RECORDS] < (uint64_t)9 * MANY);

    CHECK(sim_counters(sim)->drive_bytes_written > written + MIB);
    fiber_sleep(SECOND);
    CHECK_EQ(rack_count_chunks(scene.rack, CHUNK_CLASS_TREE), chunks);
}

TEST(notes_that_outgrow_memory_go_to_the_drives_and_are_freed)
{
    sim_run_seeds(1, check_many, NULL);
}

// ---- Load and takeovers

#define PLACES 6
#define NAMES 24

struct churn {
    struct scene scene;
    struct fs_handle places[PLACES];
    bool is_ending;
    uint64_t changes;
    bool has_met_change;   // some check has found a sum unsettled
    bool has_met_takeover; // some check has needed another round
};

static void make_places(struct node_core *core, void *argument)
{
    struct churn *churn = argument;

    for (size_t i = 0; i < PLACES; i++) {
        char name[] = {(char)('A' + i), '\0'};
        churn->places[i] = files_create(core, churn->scene.root, name, FS_TYPE_DIRECTORY);
    }
}

struct spot {
    struct fs_handle directory;
    char name[2];
};

static struct spot pick_spot(const struct churn *churn)
{
    return (struct spot){churn->places[random_below(random_of_core(), PLACES)],
                         {(char)('a' + random_below(random_of_core(), NAMES))}};
}

// Moves one of the places into another, or back to the root.
static int move_place(struct fs_client *client, const struct churn *churn, struct fs_handle into)
{
    size_t place = random_below(random_of_core(), PLACES);
    char name[] = {(char)('A' + place), '\0'};
    struct fs_attributes attributes;
    struct fs_change change;

    CHECK_EQ(fs_get_attributes(client, churn->places[place], &attributes), 0);
    into = random_below(random_of_core(), 3) == 0 ? churn->scene.root : into;
    return fs_rename(client, &files_superuser,
                     (struct fs_handle){into.filesystem, attributes.parent}, name, into, name,
                     &change);
}

static int change_data(struct fs_client *client, struct fs_handle file)
{
    struct random *random = random_of_core();
    struct fs_settings settings = {.which = FS_SET_SIZE, .size = random_below(random, FILE_BYTES)};
    struct fs_change change;

    if (random_below(random, 5) == 0) {
        return fs_set_attributes(client, &files_superuser, file, &settings, &change);
    }
    struct slice data =
        slice_allocate(1 + random_below(random, 48 * KIB >> random_below(random, 4)));
    memset(data.data, 1, data.size);
    int status = fs_write(client, &files_superuser, file, settings.size, data, &change);
    slice_release(&data);
    return status;
}

static int change_something(struct fs_client *client, const struct churn *churn)
{
    const struct fs_caller *caller = &files_superuser;
    struct spot from = pick_spot(churn);
    struct spot to = pick_spot(churn);
    uint64_t choice = random_below(random_of_core(), 10);
    struct fs_creation creation = {.type = choice == 0 ? FS_TYPE_DIRECTORY : FS_TYPE_FILE};
    struct fs_attributes found;
    struct fs_attributes parent;
    struct fs_change change;

    if (fs_lookup(client, caller, from.directory, from.name, &found, &parent) != 0) {
        return fs_create(client, caller, from.directory, from.name, &creation, &found, &change);
    }
    struct fs_handle file = {from.directory.filesystem, found.inode};
    switch (choice) {
    case 0:
        return found.type == FS_TYPE_DIRECTORY
                   ? fs_remove_directory(client, caller, from.directory, from.name, &change)
                   : fs_unlink(client, caller, from.directory, from.name, &change);
    case 1:
        return fs_link(client, caller, file, to.directory, to.name, &change);
    case 2:
    case 3:
        return move_place(client, churn, to.directory);
    case 4:
    case 5:
    case 6:
        return fs_rename(client, caller, from.directory, from.name, to.directory, to.name, &change);
    default:
        return change_data(client, file);
    }
}

struct churner {
    struct churn *churn;
    struct fs_client *client;
};

static void keep_changing(void *argument)
{
    const struct churner *churner = argument;

    while (!churner->churn->is_ending) {
        bool has_changed = change_something(churner->client, churner->churn) == 0;
        churner->churn->changes += has_changed;
    }
}

static void churn_on_node(struct node_core *core, void *churn)
{
    fiber_for_each(keep_changing, &(struct churner){churn, core->client}, 8, 0);
}

static void run_churn(void *argument)
{
    struct churn *churn = argument;

    CHECK(rack_call(churn->scene.rack, 1, 0, churn_on_node, churn));
}

// Each crash comes a few hundred changes after the last, and so in some phase of a check.
static void run_crashes(void *argument)
{
    struct churn *churn = argument;
    struct rack *rack = churn->scene.rack;

    for (int crashes = 0; crashes < 4 || !churn->has_met_change || !churn->has_met_takeover;
         crashes++) {
        CHECK(crashes < 50);
        uint32_t node = 2 + random_below(random_of_core(), NODES - 1);
        for (uint64_t due = churn->changes + 300; churn->changes < due;) {
            fiber_sleep(random_below(random_of_core(), 10 * MILLISECOND));
        }
        sim_machine_crash(rack_machine(rack, node));
        fiber_sleep(random_below(random_of_core(), 100 * MILLISECOND));
        rack_start_node(rack, node);
    }
    churn->is_ending = true;
}

static void check_under_load(struct sim *sim, void *argument)
{
    struct fs_check *check = MEMORY_NEW(struct fs_check);
    struct churn churn = {0};
    struct fiber_group busy = {0};

    set_scene(sim, &churn.scene);
    CHECK(rack_call(churn.scene.rack, 1, 0, make_places, &churn));

    // One real fault must be found each time, and nothing else.
    tamper(&churn.scene, churn.scene.file, add_link);
    fiber_group_spawn(&busy, run_churn, &churn);
    fiber_group_spawn(&busy, run_crashes, &churn);
    while (!churn.is_ending) {
        CHECK_EQ(check_fault_count(&check_rack(churn.scene.rack, check)->report.totals), 1);
        CHECK_EQ(check->report.faults[0].file.inode, churn.scene.file.inode);
        churn.has_met_change |= check->report.totals.counts[CHECK_COUNT_UNSETTLED] > 0;
        churn.has_met_takeover |= check->round > 1;
    }
    fiber_group_wait(&busy);
}

TEST(changes_and_takeovers_raise_no_false_alarm_and_hide_no_fault)
{
    sim_run_seeds(3, check_under_load, NULL);
}

// Cuts the same bytes into other extents, and leaves the change count alone, as the mover does.
static void recut(struct scene *scene)
{
    static const uint8_t zeros[4 * KIB];
    size_t length = 512 + random_below(random_of_core(), sizeof zeros - 512);
    size_t size = 128 * KIB;

    extent_map_remove(scene->operation, scene->file, 0, size);
    for (size_t offset = 0; offset < size; offset += length) {
        extent_map_add_inline(scene->operation, scene->file, offset,
                              (struct bytes){zeros, min_u64(length, size - offset)});
    }
}

static void keep_recutting(void *argument)
{
    struct churn *churn = argument;

    for (; churn->changes < 100; churn->changes++) {
        tamper(&churn->scene, churn->scene.file, recut);
    }
    churn->is_ending = true;
}

static void check_while_moving(struct sim *sim, void *argument)
{
    struct fs_check *check = MEMORY_NEW(struct fs_check);
    struct churn churn = {0};

    set_scene(sim, &churn.scene);
    fiber_spawn(keep_recutting, &churn);
    while (!churn.is_ending) {
        CHECK_EQ(kinds_found(check_rack(churn.scene.rack, check)), 0);
    }
}

TEST(extents_that_are_split_and_joined_during_a_check_still_add_up)
{
    sim_run_seeds(2, check_while_moving, NULL);
}

static void expect_no_answer(struct node_core *core, void *argument)
{
    struct fs_check *check = MEMORY_NEW(struct fs_check);
    struct error error;

    CHECK_EQ(fs_check_run(core->client, check, &error), -ETIMEDOUT);
    CHECK_CONTAINS(error.message, "does not answer");
}

static void check_without_quorum(struct sim *sim, void *argument)
{
    struct scene scene;

    set_scene(sim, &scene);
    for (uint32_t node = 2; node <= NODES; node++) {
        sim_machine_cut_power(rack_machine(scene.rack, node));
    }
    CHECK(rack_call(scene.rack, 1, 0, expect_no_answer, NULL));
}

TEST(a_check_that_cannot_reach_a_shard_fails_and_says_so)
{
    sim_run_seeds(1, check_without_quorum, NULL);
}
