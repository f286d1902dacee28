// Forges the journal and the records of a live cluster's shards.
#include "tests/fuzz/shard.h"

#include "base/clock.h"
#include "base/memory.h"
#include "fs/shard/keys.h"
#include "fs/shard/shard.h"
#include "fs/shard/store/recovery.h"
#include "fs/shard/store/transaction.h"
#include "tests/fuzz/checksums.h"
#include "tests/fuzz/cluster.h"
#include "tests/fuzz/tree.h"
#include "tests/support/test.h"

#define SHARDS FUZZ_NODES
#define SEED_BYTES (8 * KIB)
#define SEEDS_PER_KIND 3
#define JOURNAL_BLOCKS 8
#define RECORD_TIME SECOND    // after which an errand that waits is given the good record back
#define IDLE_ERRAND UINT8_MAX // does nothing, for long enough that the slower chores come round
#define IDLE_SECONDS 12

// ---- The linker sends these calls of the product's through here.

struct shard *__real_shard_start(const struct shard_options *options);
struct shard *__wrap_shard_start(const struct shard_options *options);
void __real_shard_stop(struct shard *shard);
void __wrap_shard_stop(struct shard *shard);
void __real_transaction_put(struct transaction *transaction, const struct key *key,
                            const struct wire_writer *value);
void __wrap_transaction_put(struct transaction *transaction, const struct key *key,
                            const struct wire_writer *value);

static struct {
    struct shard *shard;
    struct core *core;
} running[SHARDS];

static bool is_recording;
static uint8_t recorded_errand;

struct shard *__wrap_shard_start(const struct shard_options *options)
{
    struct shard *shard = __real_shard_start(options);

    if (shard->id < SHARDS) {
        running[shard->id].core = core_current();
        running[shard->id].shard = shard;
    }
    return shard;
}

void __wrap_shard_stop(struct shard *shard)
{
    if (shard->id < SHARDS && running[shard->id].shard == shard) {
        running[shard->id].shard = NULL;
    }
    __real_shard_stop(shard);
}

static void emit_record(const struct key *key, const struct wire_writer *value)
{
    static uint32_t counts[UINT8_MAX + 1][FILE_EXTENT + 1][FUZZ_ERRANDS];
    enum file_record kind = 0;
    struct fs_handle file;
    uint64_t number = 0;
    uint8_t bytes[SEED_BYTES];
    struct wire_writer seed = wire_writer(bytes, sizeof bytes);
    uint8_t shard = 0;

    key_parse_file(key_bytes(key), &file, &kind, &number);
    while (shard + 1 < SHARDS && running[shard].core != core_current()) {
        shard++;
    }
    wire_put_u8(&seed, shard);
    wire_put_u8(&seed, recorded_errand);
    record_encode(&seed, &(struct record){key_bytes(key), .value = {value->start, value->size}});
    if (!seed.failed && counts[key->data[0]][kind][recorded_errand]++ < SEEDS_PER_KIND) {
        fuzz_emit_written(&seed);
    }
}

void __wrap_transaction_put(struct transaction *transaction, const struct key *key,
                            const struct wire_writer *value)
{
    if (is_recording) {
        emit_record(key, value);
    }
    __real_transaction_put(transaction, key, value);
}

// A call on a shard's core, which is made only if the shard serves.
struct visit {
    void (*function)(struct node_core *core, struct shard *shard, struct wire_reader input);
    struct shard *shard;
    struct wire_reader input;
};

static void visit_on_core(struct node_core *core, void *argument)
{
    const struct visit *visit = argument;

    fiber_group_enter(&visit->shard->users);
    visit->function(core, visit->shard, visit->input);
    fiber_group_leave(&visit->shard->users);
}

static void visit_shard(uint32_t id, struct visit visit)
{
    fuzz_checksums_flatten();
    struct rack *rack = fuzz_cluster()->rack;

    visit.shard = running[id].shard;
    if (visit.shard == NULL || !visit.shard->serving) {
        fuzz_cluster_discard();
        return;
    }
    for (uint32_t node = 1; node <= FUZZ_NODES; node++) {
        if (rack_node(rack, node)->cores[0].core == running[id].core) {
            fuzz_cluster_call(node, visit_on_core, &visit);
        }
    }
}

// ---- The journal

static bool load_manifest(void *tree, struct wire_reader manifest)
{
    return tree_decode_manifest(tree, &manifest);
}

static bool load_records(void *context, uint64_t sequence, struct wire_reader records)
{
    const struct tree *tree = context;

    while (records.remaining > 0) {
        struct record record = record_decode(&records);
        if (records.failed || record.key.size == 0) {
            return false;
        }
        struct memtable_entry *entry = memtable_ensure(tree->active, record.key);
        free(memtable_exchange(tree->active, entry, memtable_value_of(&record, sequence)).data);
    }
    return true;
}

// The reading half of a takeover. It uses the owner's epoch, so that it fences nobody out.
static void recover(const struct shard *shard)
{
    struct segment_owner owner = {shard->ec, shard->id, .epoch = shard->store.owner.epoch};
    struct page_cache *cache = page_cache_create(MIB);
    struct tree tree;
    struct recovery_listener listener = {load_manifest, load_records, &tree};
    struct error error;
    uint64_t sequence = 0;

    tree_init(&tree, &owner, cache);
    if (recovery_replay(&owner, &listener, &sequence, &error) == 0) {
        tree_read_all(&tree, tree_reader_load);
    }
    tree_destroy(&tree);
    segment_owner_destroy(&owner);
    page_cache_destroy(cache);
}

static void forge_journal(struct node_core *core, struct shard *shard, struct wire_reader input)
{
    uint32_t epoch = shard->store.owner.epoch;
    struct chunk chunk = {
        .drive = cluster_view_map(core->view)->shards[shard->id].journal_set[0],
        .address.name = {.segment = (uint64_t)epoch << 32 | UINT32_MAX, .shard = shard->id},
    };
    struct slice blocks = slice_allocate(JOURNAL_BLOCKS * BLOCK_BYTES);
    struct payload payload = {0};

    memset(blocks.data, 0, blocks.size);
    for (size_t at = 0; at < blocks.size && input.remaining > 0; at += BLOCK_BYTES) {
        size_t size = wire_get_u16(&input) % (BLOCK_BYTES + 1);
        wire_get_bytes(&input, blocks.data + at, min_u64(size, input.remaining));
    }
    payload_append(&payload, blocks);
    if (chunk_create(core->ec, &chunk, CHUNK_CLASS_JOURNAL, epoch) == 0) {
        chunk_write(core->ec, chunk, epoch, 0, &payload);
        recover(shard);
        chunk_free(core->ec, chunk, epoch);
    }
    payload_release(&payload);
}

void journal_run(struct wire_reader input)
{
    visit_shard(0, (struct visit){forge_journal, .input = input});
}

static void put_batch(struct wire_writer *seed, const struct shard *shard,
                      const struct wire_writer *body, uint64_t first_sequence)
{
    struct slice block = slice_allocate(BLOCK_BYTES);
    struct batch_place place = {.map = cluster_view_map(shard->view)};

    CHECK(!body->failed);
    memcpy(block.data + BATCH_HEADER_BYTES, body->start, body->size);
    batch_seal(block, body->size, first_sequence, place);
    wire_put_u16(seed, BATCH_HEADER_BYTES + body->size);
    wire_put_bytes(seed, block.data, BATCH_HEADER_BYTES + body->size);
    slice_release(&block);
}

// A head with the shard's real manifest, and a batch of two transactions.
static void emit_journal(struct node_core *core, struct shard *shard, struct wire_reader unused)
{
    uint8_t storage[3][BLOCK_BYTES - BATCH_HEADER_BYTES];
    struct wire_writer manifest = wire_writer(storage[0], sizeof storage[0]);
    struct wire_writer body = wire_writer(storage[1], sizeof storage[1]);
    struct wire_writer seed = wire_writer(storage[2], sizeof storage[2]);
    const struct tree *tree = &shard->store.tree;
    const uint8_t text[] = "a key or a value";
    struct record record = {{text, sizeof text}, .value = {text, sizeof text}};

    store_renew_journal(&shard->store);
    fiber_sleep(SECOND);
    CHECK(tree->run_count > 0);
    tree_encode_manifest(tree, &manifest);
    struct sealed_segment sealed = {tree->runs[0]->blob.parts[0].segment, 1, .last_sequence = 7};
    struct journal_head head = {7, {.data = manifest.start, .size = manifest.size}, &sealed, 1};
    journal_head_encode(&body, &head);
    put_batch(&seed, shard, &body, 0);

    body.size = 0;
    for (int i = 0; i < 2; i++) {
        wire_put_u32(&body, record_encoded_size(&record));
        record_encode(&body, &record);
    }
    put_batch(&seed, shard, &body, head.checkpoint_sequence + 1);
    fuzz_emit_written(&seed);
}

void journal_seed(void)
{
    visit_shard(0, (struct visit){.function = emit_journal});
}

// ---- Records

struct swap {
    struct shard *shard;
    struct key key;
    struct slice value; // with no buffer for a record that is absent
    struct slice replaced;
    struct event errand_done;
};

static int swap_in_transaction(struct transaction *transaction, void *argument)
{
    struct swap *swap = argument;
    struct wire_reader old;

    slice_release(&swap->replaced);
    if (transaction_get(transaction, &swap->key, &old)) {
        swap->replaced = fuzz_take_rest(&old);
    }
    if (swap->value.buffer == NULL) {
        transaction_delete(transaction, &swap->key);
    } else {
        struct wire_writer value = {.start = swap->value.data, .size = swap->value.size};
        transaction_put(transaction, &swap->key, &value);
    }
    return 0;
}

// Exchanges the stored value for ours.
static void swap_record(struct swap *swap)
{
    uint64_t sequence = 0;

    if (transaction_run(&swap->shard->store, swap_in_transaction, swap, clock_now() + SECOND,
                        &sequence) != 0) {
        fuzz_cluster_discard();
    }
    slice_release(&swap->value);
    swap->value = swap->replaced;
    swap->replaced = (struct slice){0};
}

static void restore_record(void *argument)
{
    struct swap *swap = argument;

    event_wait_until(&swap->errand_done, clock_now() + RECORD_TIME);
    swap_record(swap);
    slice_release(&swap->value);
}

static void forge_record(struct node_core *core, struct shard *shard, struct wire_reader input)
{
    uint8_t errand = wire_get_u8(&input);
    struct record record = record_decode(&input);
    struct swap swap = {.shard = shard};
    struct fiber_group restorer = {0};

    if (input.failed || record.key.size == 0) {
        return;
    }
    key_copy(&swap.key, record.key);
    if (!record.deleted) {
        swap.value = slice_copy(record.value.data, record.value.size);
    }
    swap_record(&swap);
    for (int second = 0; errand == IDLE_ERRAND && second < IDLE_SECONDS; second++) {
        fiber_sleep(SECOND);
        fuzz_cluster_settle();
    }
    fiber_group_spawn(&restorer, restore_record, &swap);
    for (enum chore chore = 0; chore < CHORE_COUNT; chore++) {
        shard_wake(shard, chore);
    }
    if (fuzz_errand(core, errand) == -ETIMEDOUT) {
        fuzz_cluster_discard(); // or each later input would wait as long
    }
    fuzz_cluster_settle();
    event_raise(&swap.errand_done);
    fiber_group_wait(&restorer);
}

void records_run(struct wire_reader input)
{
    uint32_t shard = wire_get_u8(&input) % SHARDS;
    visit_shard(shard, (struct visit){forge_record, .input = input});
}

static void run_errands(struct node_core *core, void *unused)
{
    for (recorded_errand = 0; recorded_errand < FUZZ_ERRANDS; recorded_errand++) {
        CHECK_EQ(fuzz_errand(core, recorded_errand), 0);
    }
    recorded_errand = 0;
}

// What a new cluster stores, as it makes its files and runs each errand.
void records_seed(void)
{
    fuzz_checksums_flatten();
    fuzz_cluster_discard();
    is_recording = true;
    fuzz_cluster();
    fuzz_cluster_call(1, run_errands, NULL);
    is_recording = false;
}
