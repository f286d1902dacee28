#include "fs/shard/check/pending.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"
#include "fs/shard/check/pass.h"

// Work is stuck once none of it has moved for 15 failure time-outs.
#define STRIKES_PER_FAILURE_TIMEOUT 2
#define STRIKES_MAX (15 * STRIKES_PER_FAILURE_TIMEOUT)

struct probe {
    struct census *census;
    const struct notes_cursor *cursor;
    bool reports;
    uint64_t waiting;
};

static void note_record(struct pass *pass, struct operation *operation, struct bytes key,
                        struct wire_reader *value)
{
    struct note note = {
        .kind = NOTE_PENDING,
        .file = {key.data[0], key_first_number(key)},
        .directory = key_second_number(key),
        .value = hash_crc32c(0, value->next, value->remaining),
    };

    notes_add(&pass->census->notes, &note);
}

static void report_stuck(struct census *census, const struct note *note)
{
    enum key_space space = note->file.filesystem;
    struct fs_handle none = {0};

    if (space == KEYS_TRIM) {
        struct fs_handle file = {(uint32_t)note->file.inode, note->directory};
        census_fault(census, CHECK_KIND_STUCK, file, "its trim does not move on");
    } else if (space == KEYS_OUTBOX) {
        census_fault(census, CHECK_KIND_STUCK, none,
                     "the birth of inode %" PRIu64 " is not delivered", note->file.inode);
    } else {
        census_fault(census, CHECK_KIND_STUCK, none, "the %s of plan %" PRIx64 " is not resolved",
                     space == KEYS_INTENT ? "intent" : "decision", note->file.inode);
    }
}

static int probe_batch(struct operation *operation, void *argument)
{
    struct probe *probe = argument;

    for (size_t i = 0; i < probe->cursor->count; i++) {
        const struct note *note = &probe->cursor->notes[i];
        struct wire_reader value;
        struct key key;

        key_of_shard(&key, note->file.filesystem, note->file.inode, note->directory);
        if (transaction_get(operation->transaction, &key, &value) &&
            hash_crc32c(0, value.next, value.remaining) == note->value) {
            probe->waiting++;
            if (probe->reports) {
                report_stuck(probe->census, note);
            }
        }
    }
    return 0;
}

// Counts the noted records that are still as they were.
static int probe_all(struct census *census, bool reports, uint64_t *waiting)
{
    struct notes_cursor cursor = {.kind = NOTE_PENDING};
    struct probe probe = {census, &cursor, .reports = reports};
    int status;

    while ((status = census_read_notes(census, &cursor)) > 0 &&
           (status = census_run(census, probe_batch, &probe, sizeof probe)) == 0) {
    }
    *waiting = probe.waiting;
    return status;
}

int pending_drain(struct census *census)
{
    static const enum key_space spaces[] = {KEYS_INTENT, KEYS_DECISION, KEYS_OUTBOX, KEYS_TRIM};
    struct shard *shard = census->shard;
    uint64_t fewest = UINT64_MAX;
    uint64_t waiting = 0;
    int status = 0;

    for (size_t i = 0; i < ARRAY_LENGTH(spaces) && status == 0; i++) {
        struct pass pass = {census, sizeof pass, .visit = note_record};
        status = pass_over_space(&pass, spaces[i]);
    }
    for (uint64_t pause = MILLISECOND; status == 0;
         pause = min_u64(2 * pause, shard->failure_timeout)) {
        status = probe_all(census, false, &waiting);
        if (status != 0 || waiting == 0) {
            break;
        }
        if (waiting < fewest) {
            fewest = waiting;
            census->strikes = 0;
        } else if (census->strikes >= STRIKES_MAX) {
            return probe_all(census, true, &waiting);
        }
        store_pause(&shard->store, pause);
    }
    return status;
}

void pending_note_poll(struct census *census, bool is_calm)
{
    uint64_t interval = census->shard->failure_timeout / STRIKES_PER_FAILURE_TIMEOUT;

    if (!is_calm || clock_now() >= census->struck_at + interval) {
        census->strikes = is_calm ? census->strikes + 1 : 0;
        census->struck_at = clock_now();
    }
}
