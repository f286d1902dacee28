// Changes go straight into the memtable, and an undo log takes them back.
#include "fs/shard/store/transaction.h"

#include "base/log.h"
#include "base/memory.h"
#include "fs/shard/store/checkpoint.h"

struct undo {
    struct memtable_entry *entry;
    struct memtable_value old;
};

struct transaction {
    struct store *store;
    struct tree_reader reader;
    uint64_t sequence; // that it will have
    int doom;
    struct undo *undos;
    size_t undo_count;
    size_t journal_bytes;
};

bool transaction_is_doomed(const struct transaction *transaction)
{
    return transaction->doom != 0 || tree_reader_has_missed(&transaction->reader);
}

void transaction_report_damage(struct transaction *transaction, const char *what)
{
    if (!transaction_is_doomed(transaction)) {
        log_error("shard %u: damaged metadata: %s", transaction->store->owner.shard, what);
        transaction->doom = -EIO;
    }
}

bool transaction_get(struct transaction *transaction, const struct key *key,
                     struct wire_reader *value)
{
    struct record record;

    if (transaction_is_doomed(transaction) ||
        !tree_get(&transaction->reader, key_bytes(key), &record)) {
        return false;
    }
    *value = wire_reader(record.value.data, record.value.size);
    return true;
}

static bool is_first_change(const struct transaction *transaction, const struct undo *undo)
{
    return undo->old.sequence != transaction->sequence;
}

static void change(struct transaction *transaction, const struct record *record)
{
    struct memtable *memtable = transaction->store->tree.active;

    if (transaction_is_doomed(transaction)) {
        return;
    }
    struct undo undo = {.entry = memtable_ensure(memtable, record->key)};
    undo.old =
        memtable_exchange(memtable, undo.entry, memtable_value_of(record, transaction->sequence));
    transaction->undos = memory_grow(transaction->undos, transaction->undo_count, sizeof undo);
    transaction->undos[transaction->undo_count++] = undo;

    if (is_first_change(transaction, &undo)) {
        transaction->journal_bytes += record_encoded_size(record);
    } else {
        transaction->journal_bytes =
            transaction->journal_bytes + record->value.size - undo.old.size;
    }
    if (transaction->journal_bytes > JOURNAL_TRANSACTION_MAX) {
        transaction->doom = -E2BIG;
    }
}

void transaction_put(struct transaction *transaction, const struct key *key,
                     const struct wire_writer *value)
{
    ASSERT(!value->failed && value->size <= RECORD_VALUE_MAX);
    change(transaction, &(struct record){key_bytes(key), .value = {value->start, value->size}});
}

void transaction_delete(struct transaction *transaction, const struct key *key)
{
    change(transaction, &(struct record){key_bytes(key), .deleted = true});
}

void transaction_undo(struct transaction *transaction)
{
    struct memtable *memtable = transaction->store->tree.active;

    while (transaction->undo_count > 0) {
        const struct undo *undo = &transaction->undos[--transaction->undo_count];
        free(memtable_exchange(memtable, undo->entry, undo->old).data);
        if (undo->old.sequence == 0) {
            memtable_remove(memtable, undo->entry);
        }
    }
    transaction->journal_bytes = 0;
}

void scan_begin(struct scan *scan, struct transaction *transaction, size_t budget)
{
    scan->transaction = transaction;
    scan->budget = budget;
    scan->paused = false;
    tree_scan_begin(&scan->tree, &transaction->reader, key_bytes(&scan->first),
                    key_bytes(&scan->end));
}

bool scan_next(struct scan *scan, struct bytes *key, struct wire_reader *value)
{
    struct record record;

    while (!transaction_is_doomed(scan->transaction) && tree_scan_next(&scan->tree, &record)) {
        if (scan->budget == 0) {
            key_copy(&scan->first, record.key);
            scan->paused = true;
            return false;
        }
        scan->budget--;
        if (!record.deleted) {
            *key = record.key;
            *value = wire_reader(record.value.data, record.value.size);
            return true;
        }
    }
    return false;
}

static void commit(struct transaction *transaction)
{
    struct store *store = transaction->store;
    struct wire_writer writer = journal_append(store->journal, transaction->journal_bytes);

    for (size_t i = 0; i < transaction->undo_count; i++) {
        const struct undo *undo = &transaction->undos[i];
        if (is_first_change(transaction, undo)) {
            struct record record = memtable_record(undo->entry);
            record_encode(&writer, &record);
        }
        free(undo->old.data);
    }
    ASSERT(!writer.failed && writer.size == writer.capacity);
    transaction->reader.newest_sequence = transaction->sequence;
    checkpoint_consider(store);
}

// Returns 0 once there may be room for more changes.
static int wait_for_room(struct store *store, uint64_t deadline)
{
    if (journal_is_congested(store->journal)) {
        int status = journal_wait(store->journal, journal_last_sequence(store->journal), deadline);
        return status == -ESTALE ? -EREMOTE : status;
    }
    event_raise(&store->checkpoint_due);
    return waitlist_wait_until(&store->checkpointed, deadline) ? 0 : -EHOSTDOWN;
}

// Runs the function once. Returns true if that settles it, with its result in `*status`.
static bool attempt(struct transaction *transaction, transaction_function function, void *argument,
                    uint64_t deadline, int *status)
{
    struct store *store = transaction->store;
    bool has_room = !journal_is_congested(store->journal) && !checkpoint_is_overdue(store);

    transaction->sequence = journal_last_sequence(store->journal) + 1;
    transaction->reader.newest_sequence = 0;
    transaction->doom = 0;
    *status = function(transaction, argument);

    if (tree_reader_has_missed(&transaction->reader)) {
        transaction_undo(transaction);
        *status = tree_reader_load(&transaction->reader);
        return *status != 0;
    }
    *status = transaction->doom != 0 ? transaction->doom : *status;
    if (*status != 0 || transaction->undo_count == 0) {
        transaction_undo(transaction);
        return true;
    }
    if (!has_room) {
        transaction_undo(transaction);
        *status = wait_for_room(store, deadline);
        return *status != 0;
    }
    commit(transaction);
    return true;
}

int transaction_run(struct store *store, transaction_function function, void *argument,
                    uint64_t deadline, uint64_t *sequence)
{
    struct transaction transaction = {.store = store, .reader.tree = &store->tree};
    int status;

    do {
        status = -EREMOTE;
    } while (!store->stopped && !attempt(&transaction, function, argument, deadline, &status));

    // One that read its own changes and took them back has seen a number that was never used.
    uint64_t seen =
        min_u64(transaction.reader.newest_sequence, journal_last_sequence(store->journal));
    *sequence = max_u64(*sequence, seen);
    tree_reader_unpin(&transaction.reader, false);
    free(transaction.undos);
    return status;
}
