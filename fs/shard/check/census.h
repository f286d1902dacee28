// One shard's part in one round of a check, and the tools that its phases share.
//
// A census lives in memory only. Whatever spans transactions may have changed in between, so a
// mismatch there is a fault only once it is shown that nothing did.
#pragma once

#include "fs/shard/check/notes.h"
#include "fs/shard/check/report.h"
#include "fs/shard/keys.h"
#include "fs/shard/operation.h"

struct census {
    struct list_link link;
    struct shard *shard;
    uint64_t round;
    uint64_t token; // tells it from another census of this round, after a takeover
    bool judges;    // otherwise it only sends its names to the others

    enum check_phase phase;   // those before it are done
    enum check_phase allowed; // the last that it may work on
    int failure;
    bool is_over;
    uint64_t polled_at;
    struct event stirred; // for the keeper
    struct waitlist changed;

    // Polls, some time apart, at which all shards served and no pending work here had moved.
    uint32_t strikes;
    uint64_t struck_at;

    struct notes notes;
    struct check_report report;
};

void census_fault(struct census *census, enum check_kind kind, struct fs_handle file,
                  const char *format, ...) PRINTF_LIKE(4, 5);

static inline void census_count(struct census *census, enum check_count count, uint64_t amount)
{
    census->report.totals.counts[count] += amount;
}

// Whether a step that gave `*status` should be tried again, after a pause that this makes. If the
// census has ended meanwhile, the status becomes -ECANCELED.
bool census_retries(struct census *census, int *status);

// Lets others run, and waits until there is room for notes. Fails if the census has ended.
int census_breathe(struct census *census);

// Runs a transaction, for as long as it takes. The report and the `size` bytes at `argument` are
// put back before each run and after a failure, so the function may add to them. Only one fiber of
// a census may be adding to its report meanwhile.
int census_run(struct census *census, operation_function function, void *argument, size_t size);

// Begins a request to the shard of `file`. Append its arguments, and then ask.
void census_call_begin(struct shard_call *call, enum check_message message, struct fs_handle file);
int census_ask(struct census *census, struct shard_call *call);

// Reads the next batch of notes, as notes_read() does, for as long as it takes.
int census_read_notes(struct census *census, struct notes_cursor *cursor);
