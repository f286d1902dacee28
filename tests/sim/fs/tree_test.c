// The tree against an array, with a cache of a few pages.
#include "base/memory.h"
#include "fs/shard/tree/reader.h"
#include "tests/sim/rack.h"
#include "tests/support/test.h"

#define KEYS 20000

// Far above the real owner's epoch, so that its sweeps leave these chunks alone.
#define TEST_EPOCH 1000000

struct lab {
    struct segment_owner owner;
    struct tree tree;
    uint32_t versions[KEYS]; // 0 if deleted
    uint32_t next_version;
};

static void make_key(struct key *key, uint32_t number)
{
    struct wire_writer writer = wire_writer(key->data, RECORD_KEY_MAX);
    wire_put_be32(&writer, number);
    wire_put_zeros(&writer, number % 97 == 0 ? RECORD_KEY_MAX - 4 : number % 20);
    key->size = writer.size;
}

static size_t value_size(uint32_t version)
{
    return version % 1000 == 0 ? RECORD_VALUE_MAX : 4 + version % 100;
}

static void set(struct lab *lab, uint32_t number, bool deleted)
{
    static uint8_t value[RECORD_VALUE_MAX];
    uint32_t version = deleted ? 0 : ++lab->next_version;
    struct key key;

    make_key(&key, number);
    memcpy(value, &version, sizeof version);
    struct record record = {key_bytes(&key), {value, deleted ? 0 : value_size(version)}, deleted};
    struct memtable_entry *entry = memtable_ensure(lab->tree.active, record.key);
    free(memtable_exchange(lab->tree.active, entry, memtable_value_of(&record, 1)).data);
    lab->versions[number] = version;
}

static void check_value(const struct lab *lab, uint32_t number, const struct record *record)
{
    CHECK_EQ(record->value.size, value_size(lab->versions[number]));
    CHECK_BYTES(record->value.data, &lab->versions[number], sizeof(uint32_t));
}

static void check_get(struct lab *lab, uint32_t number)
{
    struct tree_reader reader = {.tree = &lab->tree};
    struct record record;
    struct key key;

    make_key(&key, number);
    bool found = tree_get(&reader, key_bytes(&key), &record);
    while (tree_reader_has_missed(&reader)) {
        CHECK_EQ(tree_reader_load(&reader), 0);
        found = tree_get(&reader, key_bytes(&key), &record);
    }
    CHECK_EQ(found, lab->versions[number] != 0);
    if (found) {
        check_value(lab, number, &record);
    }
    tree_reader_unpin(&reader, false);
}

// Returns false after a miss.
static bool try_scan(struct lab *lab, struct tree_reader *reader, uint32_t from, uint32_t to)
{
    struct tree_scan scan;
    struct record record;
    struct key first;
    struct key end;
    uint32_t live = 0;

    make_key(&first, from);
    make_key(&end, to);
    tree_scan_begin(&scan, reader, key_bytes(&first), key_bytes(&end));
    while (tree_scan_next(&scan, &record)) {
        struct wire_reader key = wire_reader(record.key.data, record.key.size);
        uint32_t number = wire_get_be32(&key);
        CHECK(number >= from && number < to);
        CHECK_EQ(record.deleted, lab->versions[number] == 0);
        if (!record.deleted) {
            check_value(lab, number, &record);
            live++;
        }
    }
    if (tree_reader_has_missed(reader)) {
        return false;
    }
    for (uint32_t number = from; number < to; number++) {
        live -= lab->versions[number] != 0;
    }
    CHECK_EQ(live, 0);
    return true;
}

static void check_some(struct lab *lab)
{
    struct tree_reader reader = {.tree = &lab->tree};
    uint32_t from = (uint32_t)random_below(random_of_core(), KEYS - 500);

    for (int i = 0; i < 20; i++) {
        check_get(lab, (uint32_t)random_below(random_of_core(), KEYS));
    }
    while (!try_scan(lab, &reader, from, from + 500)) {
        CHECK_EQ(tree_reader_load(&reader), 0);
    }
    tree_reader_unpin(&reader, false);
}

static void merge_all(void *argument)
{
    struct lab *lab = argument;
    int status;

    while ((status = tree_merge(&lab->tree)) > 0) {
    }
    CHECK_EQ(status, 0);
}

// Reads go on while merges replace the runs under them.
static void flush_and_merge(struct lab *lab)
{
    struct fiber_group merging = {0};

    tree_freeze(&lab->tree);
    check_some(lab);
    CHECK_EQ(tree_flush(&lab->tree), 0);
    fiber_group_spawn(&merging, merge_all, lab);
    check_some(lab);
    fiber_group_wait(&merging);
    tree_free_retired(&lab->tree, lab->tree.retired.count);
}

static void reopen(struct lab *lab)
{
    static uint8_t manifest[64 * KIB];
    struct wire_writer writer = wire_writer(manifest, sizeof manifest);

    tree_encode_manifest(&lab->tree, &writer);
    tree_destroy(&lab->tree);
    tree_init(&lab->tree, &lab->owner, page_cache_create(128 * KIB));
    struct wire_reader reader = wire_reader(manifest, writer.size);
    CHECK(tree_decode_manifest(&lab->tree, &reader));
}

static void churn(struct node_core *core, void *argument)
{
    struct lab *lab = MEMORY_NEW(struct lab);

    lab->owner = (struct segment_owner){.ec = core->ec, .epoch = TEST_EPOCH};
    tree_init(&lab->tree, &lab->owner, page_cache_create(128 * KIB));
    for (int round = 1; round <= 60; round++) {
        for (uint64_t i = random_below(random_of_core(), 3000); i > 0; i--) {
            set(lab, (uint32_t)random_below(random_of_core(), KEYS), i % 5 == 0);
        }
        flush_and_merge(lab);
        CHECK(lab->tree.run_count <= 10);
        if (round % 20 == 0) {
            reopen(lab);
        }
    }

    for (uint32_t number = 0; number < KEYS; number++) {
        set(lab, number, true);
    }
    flush_and_merge(lab);
    CHECK_EQ(lab->tree.run_count, 0);
    CHECK_EQ(lab->owner.held.count, 0);
}

static void scenario(struct sim *sim, void *argument)
{
    CHECK(rack_call(rack_create(sim, &(struct rack_shape){0}), 1, 0, churn, NULL));
}

TEST(the_tree_agrees_with_an_array_keeps_few_runs_and_ends_empty)
{
    sim_run_seeds(2, scenario, NULL);
}
