// Transactions on one shard's store.
//
// A transaction is a function that reads and writes records and never blocks, so it is atomic with
// no locks. If it needs a page that is not in memory, its reads find nothing from then on; its
// changes and its result are discarded, the page is loaded, and it runs again. So the function:
//
//   - may run several times, and must set all of its outputs each time;
//   - must not assert that a record exists, and changes nothing outside the store but hints;
//   - needs no error handling for reads.
//
// It sees its own changes, except that a scan may overlook keys added after the scan began.
#pragma once

#include "fs/shard/store/store.h"
#include "fs/shard/tree/reader.h"

struct transaction;

// Returns 0 to commit, or a negative errno to discard its changes.
typedef int (*transaction_function)(struct transaction *transaction, void *argument);

// Runs a transaction, and returns straight after its last run, without blocking again. Its changes
// are then visible to later transactions, but not yet durable. `*sequence` is raised to cover all
// that it read or wrote: pass that to store_settle().
//
// Returns the function's result, or -E2BIG if it changed too much, -EIO if metadata is damaged,
// -EREMOTE if the store is stopped, or -EHOSTDOWN if it could not run by the monotonic `deadline`.
int transaction_run(struct store *store, transaction_function function, void *argument,
                    uint64_t deadline, uint64_t *sequence);

// Values stay valid until the function returns.
bool transaction_get(struct transaction *transaction, const struct key *key,
                     struct wire_reader *value);
void transaction_put(struct transaction *transaction, const struct key *key,
                     const struct wire_writer *value);
void transaction_delete(struct transaction *transaction, const struct key *key);

// Takes back all changes so far.
void transaction_undo(struct transaction *transaction);

// Dooms the transaction, because a record is malformed or at odds with another.
void transaction_report_damage(struct transaction *transaction, const char *what);

// Whether this run's result will be discarded anyway, so that a loop may as well end.
bool transaction_is_doomed(const struct transaction *transaction);

// The records from `first` up to, but not including, `end`. Set those two, and then begin.
//
// With a `budget`, the scan stops after that many records, counting deleted ones, and sets `paused`
// and moves `first` so that another transaction can go on from there.
struct scan {
    struct key first;
    struct key end;
    size_t budget;
    bool paused;
    struct transaction *transaction;
    struct tree_scan tree;
};

void scan_begin(struct scan *scan, struct transaction *transaction, size_t budget);
bool scan_next(struct scan *scan, struct bytes *key, struct wire_reader *value);

#define SCAN_UNLIMITED SIZE_MAX
