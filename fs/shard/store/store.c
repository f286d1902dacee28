#include "fs/shard/store/store.h"

#include "base/clock.h"
#include "base/memory.h"
#include "fs/shard/store/checkpoint.h"
#include "fs/shard/store/recovery.h"

// Between checkpoints, all journals together take about this share of the drives. The ceiling
// bounds the time that a takeover spends reading.
#define JOURNAL_SPACE_SHARE 64
#define JOURNAL_LIMIT_MIN (512 * KIB)
#define JOURNAL_LIMIT_MAX (64 * MIB)

static uint64_t choose_journal_limit(const struct cluster_map *map)
{
    uint64_t chunks = 0;
    for (uint32_t i = 0; i < map->drive_count; i++) {
        chunks += map->drives[i].chunk_count;
    }
    uint64_t share = chunks * map->chunk_blocks * BLOCK_BYTES / JOURNAL_SPACE_SHARE;
    uint64_t limit = share / map->shard_count / (map->parity_pieces + 1);
    return min_u64(max_u64(limit, JOURNAL_LIMIT_MIN), JOURNAL_LIMIT_MAX);
}

void store_init(struct store *store, const struct store_options *options)
{
    *store = (struct store){
        .options = *options,
        .owner = {.ec = options->ec, .shard = options->shard, .epoch = options->epoch},
        .journal_limit_bytes = choose_journal_limit(cluster_view_map(ec_view(options->ec))),
    };
    tree_init(&store->tree, &store->owner, options->cache);
}

static bool replay_checkpoint(void *context, struct wire_reader manifest)
{
    struct store *store = context;
    return tree_decode_manifest(&store->tree, &manifest);
}

static bool replay_transaction(void *context, uint64_t sequence, struct wire_reader records)
{
    struct memtable *memtable = ((struct store *)context)->tree.active;

    while (records.remaining > 0) {
        struct record record = record_decode(&records);
        if (records.failed || record.key.size == 0) {
            return false;
        }
        struct memtable_entry *entry = memtable_ensure(memtable, record.key);
        free(memtable_exchange(memtable, entry, memtable_value_of(&record, sequence)).data);
    }
    return true;
}

static int replay(struct store *store, struct error *error)
{
    struct recovery_listener listener = {replay_checkpoint, replay_transaction, store};
    uint64_t last_sequence;

    int status = recovery_replay(&store->owner, &listener, &last_sequence, error);
    if (status != 0) {
        tree_destroy(&store->tree);
        tree_init(&store->tree, &store->owner, store->options.cache);
        segment_owner_let_go_of_all(&store->owner);
        return status;
    }
    for (const struct memtable_entry *entry = memtable_seek(store->tree.active, (struct bytes){0});
         entry != NULL; entry = memtable_next(entry)) {
        struct record record = memtable_record(entry);
        store->options.visit_replayed(store->options.context, &record);
    }
    store->journal = journal_create(&store->owner, last_sequence);
    return 0;
}

int store_open(struct store *store, struct error *error)
{
    int status = store->journal == NULL ? replay(store, error) : 0;
    if (status != 0) {
        return status;
    }
    uint64_t patience = 4 * cluster_view_failure_timeout(ec_view(store->owner.ec));
    status = store->stopped ? -ESTALE : checkpoint_take(store, clock_now() + patience);
    if (status == -ENOSPC || (status != 0 && journal_trouble(store->journal) == -ENOSPC)) {
        return error_set(error, -ENOSPC, "the drives have no room for its checkpoint");
    }
    if (status == -EHOSTDOWN) {
        return error_set(error, status, "too few drives are in reach to store its checkpoint");
    }
    if (status != 0) {
        return error_set_errno(error, status, "cannot store its checkpoint");
    }
    checkpoint_start_background(store);
    return 0;
}

void store_stop(struct store *store)
{
    store->stopped = true;
    store->tree.stopped = true;
    if (store->journal != NULL) {
        journal_stop(store->journal);
    }
    event_raise(&store->checkpoint_due);
    event_raise(&store->merge_due);
    waitlist_wake_all(&store->checkpointed);
    waitlist_wake_all(&store->stopping);
}

void store_destroy(struct store *store)
{
    store_stop(store);
    fiber_group_wait(&store->background);
    if (store->journal != NULL) {
        journal_destroy(store->journal);
    }
    tree_destroy(&store->tree);
    segment_owner_destroy(&store->owner);
}

void store_renew_journal(struct store *store)
{
    store->checkpoint_is_wanted = true;
    event_raise(&store->checkpoint_due);
}

void store_rewrite(struct store *store, uint64_t segment)
{
    for (size_t i = 0; i < store->tree.run_count; i++) {
        struct run *run = store->tree.runs[i];
        for (size_t part = 0; part < run->blob.part_count; part++) {
            if (run->blob.parts[part].segment.id == segment) {
                run->is_doubted = true;
                event_raise(&store->merge_due);
                return;
            }
        }
    }
    store_renew_journal(store);
}

bool store_pause(struct store *store, uint64_t duration)
{
    if (!store->stopped) {
        waitlist_wait_until(&store->stopping, clock_now() + duration);
    }
    return !store->stopped;
}

int store_settle(struct store *store, uint64_t sequence, uint64_t deadline)
{
    struct cluster_view *view = ec_view(store->owner.ec);
    int status = journal_wait(store->journal, sequence, deadline);

    if (status != 0) {
        return status == -ESTALE ? -EREMOTE : status;
    }
    while (!store->stopped && !store->owner.fenced &&
           cluster_view_assignment(view, store->owner.shard) == store->owner.epoch) {
        if (cluster_view_has_lease(view)) {
            return 0;
        }
        if (!cluster_view_wait(view, deadline)) {
            return -EHOSTDOWN;
        }
    }
    return -EREMOTE;
}
