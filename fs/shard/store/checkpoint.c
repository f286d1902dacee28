#include "fs/shard/store/checkpoint.h"

#include "base/clock.h"
#include "base/log.h"

// A quiet shard still checkpoints, to give back its journal's space.
#define QUIET_INTERVAL (30 * SECOND)

// One can work through a large merge while the other keeps the small, new runs in check.
#define MERGERS 2

#define MANIFEST_BYTES_FIRST_TRY (16 * KIB)

static struct slice encode_manifest(const struct tree *tree)
{
    for (size_t capacity = MANIFEST_BYTES_FIRST_TRY;; capacity *= 4) {
        struct slice manifest = slice_allocate(capacity);
        struct wire_writer writer = wire_writer(manifest.data, manifest.size);

        tree_encode_manifest(tree, &writer);
        if (!writer.failed) {
            manifest.size = writer.size;
            return manifest;
        }
        slice_release(&manifest);
    }
}

static int store_manifest(struct store *store, uint64_t deadline)
{
    size_t retired = store->tree.retired.count;
    int status = journal_checkpoint(store->journal, store->flushed_sequence,
                                    encode_manifest(&store->tree), deadline);
    if (status == 0) {
        tree_free_retired(&store->tree, retired);
    }
    return status;
}

static int flush(struct store *store, uint64_t deadline)
{
    struct tree *tree = &store->tree;

    if (tree->frozen == NULL) {
        tree_freeze(tree);
        store->checkpoint_is_wanted = false;
        store->frozen_sequence = journal_last_sequence(store->journal);
        store->frozen_at_bytes = journal_written_bytes(store->journal);
        waitlist_wake_all(&store->checkpointed);
    }
    // Runs carry no sequence numbers, so a reader could not tell that it must wait for one.
    int status = journal_wait(store->journal, store->frozen_sequence, deadline);
    if (status == 0 && tree->run_count == TREE_RUNS_MAX) {
        status = tree_merge(tree);
        status = status == 0 ? -EAGAIN : status;
    }
    if (status >= 0) {
        status = tree_flush(tree);
    }
    if (status == 0) {
        store->flushed_sequence = store->frozen_sequence;
        event_raise(&store->merge_due);
    }
    return status;
}

int checkpoint_take(struct store *store, uint64_t deadline)
{
    int status = flush(store, deadline);
    if (status == 0) {
        status = store_manifest(store, deadline);
    }
    store->checkpoint_count += status == 0;
    return status;
}

// Whether `times` the usual interval between checkpoints has gone by.
static bool has_grown(const struct store *store, uint64_t times)
{
    uint64_t journal_bytes = journal_written_bytes(store->journal) - store->frozen_at_bytes;
    return memtable_bytes(store->tree.active) >= times * store->options.memtable_bytes ||
           journal_bytes >= times * store->journal_limit_bytes;
}

void checkpoint_consider(struct store *store)
{
    if (has_grown(store, 1)) {
        event_raise(&store->checkpoint_due);
    }
}

bool checkpoint_is_overdue(const struct store *store)
{
    return has_grown(store, 2);
}

static void pause_after_failure(struct store *store, const char *what, int status)
{
    if (status == -EIO) {
        log_error("shard %u: %s failed: metadata is damaged beyond repair", store->owner.shard,
                  what);
    }
    uint64_t pause = cluster_view_failure_timeout(ec_view(store->owner.ec));
    store_pause(store, status == -EIO ? 60 * pause : pause / 10);
}

static void run_checkpointer(void *argument)
{
    struct store *store = argument;
    const struct tree *tree = &store->tree;
    uint64_t next_quiet = clock_now() + QUIET_INTERVAL;

    while (!store->stopped) {
        bool quiet = clock_now() >= next_quiet;
        int status = 0;

        if (quiet) {
            next_quiet = clock_now() + QUIET_INTERVAL;
        }
        // Runs that merges have replaced go first, since a flush may need their space.
        if (!list_is_empty(&tree->retired)) {
            status = store_manifest(store, NEVER);
        }
        if (status == 0 && (tree->frozen != NULL || store->checkpoint_is_wanted ||
                            has_grown(store, 1) || (quiet && memtable_bytes(tree->active) > 0))) {
            status = checkpoint_take(store, NEVER);
        } else if (status == 0) {
            event_wait_until(&store->checkpoint_due, next_quiet);
        }
        if (status != 0) {
            pause_after_failure(store, "a checkpoint", status);
        }
    }
}

static void run_merger(void *argument)
{
    struct store *store = argument;

    while (!store->stopped) {
        int status = tree_merge(&store->tree);
        if (status > 0) {
            event_raise(&store->checkpoint_due);
        } else if (status == 0) {
            event_wait_until(&store->merge_due, NEVER);
        } else {
            pause_after_failure(store, "a merge", status);
        }
    }
}

void checkpoint_start_background(struct store *store)
{
    fiber_group_spawn(&store->background, run_checkpointer, store);
    for (int i = 0; i < MERGERS; i++) {
        fiber_group_spawn(&store->background, run_merger, store);
    }
}
