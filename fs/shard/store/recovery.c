#include "fs/shard/store/recovery.h"

#include "base/counters.h"
#include "base/memory.h"
#include "base/sync.h"
#include "fs/shard/store/copies.h"

struct recovery {
    struct segment_owner *owner;
    const struct recovery_listener *listener;
    struct error *error;
    struct chunk *found; // journal chunks on fenced drives, the newest segment first
    size_t found_count;
    uint64_t sequence; // the last that the listener has
};

struct fence_job {
    struct recovery *recovery;
    uint32_t drive;
    int status;
};

struct fencing {
    size_t count;
    struct fence_job jobs[2 * MAP_JOURNAL_SET_MAX];
};

static const struct cluster_map *map_of(const struct recovery *recovery)
{
    return cluster_view_map(ec_view(recovery->owner->ec));
}

static int note_chunk(void *context, struct chunk chunk)
{
    struct recovery *recovery = context;
    recovery->found = memory_grow(recovery->found, recovery->found_count, sizeof chunk);
    recovery->found[recovery->found_count++] = chunk;
    return 0;
}

static void fence_and_list(void *argument)
{
    struct fence_job *job = argument;
    const struct segment_owner *owner = job->recovery->owner;

    job->status = chunk_fence(owner->ec, job->drive, owner->shard, owner->epoch);
    if (job->status == 0) {
        job->status = chunk_list(owner->ec, job->drive, owner->shard, 1U << CHUNK_CLASS_JOURNAL,
                                 note_chunk, job->recovery);
    }
}

static int newest_first(const void *left, const void *right)
{
    const struct chunk_name *a = &((const struct chunk *)left)->address.name;
    const struct chunk_name *b = &((const struct chunk *)right)->address.name;

    if (a->segment != b->segment) {
        return a->segment > b->segment ? -1 : 1;
    }
    return a->piece - b->piece;
}

// Returns the drive's job, which is new unless the other set has it too.
static const struct fence_job *add_job(struct fencing *fencing, struct recovery *recovery,
                                       uint32_t drive)
{
    for (size_t i = 0; i < fencing->count; i++) {
        if (fencing->jobs[i].drive == drive) {
            return &fencing->jobs[i];
        }
    }
    fencing->jobs[fencing->count] = (struct fence_job){.recovery = recovery, .drive = drive};
    return &fencing->jobs[fencing->count++];
}

static int check_fenced(struct recovery *recovery, const struct fence_job *const *set,
                        uint32_t size)
{
    uint32_t missing = 0;

    for (uint32_t i = 0; i < size; i++) {
        if (set[i]->status == -ESTALE) {
            recovery->owner->fenced = true;
            return error_set(recovery->error, -ESTALE, "a newer owner has fenced its journal");
        }
        missing += set[i]->status != 0;
    }
    if (missing > map_of(recovery)->parity_pieces) {
        return error_set(recovery->error, -EHOSTDOWN,
                         "%u of its %u journal drives are out of reach, and it can spare %u",
                         missing, size, map_of(recovery)->parity_pieces);
    }
    return 0;
}

// While the journal moves, an earlier owner may have written in either set.
static int fence_journal_sets(struct recovery *recovery)
{
    struct map_shard shard = map_of(recovery)->shards[recovery->owner->shard];
    const struct fence_job *present[MAP_JOURNAL_SET_MAX];
    const struct fence_job *next[MAP_JOURNAL_SET_MAX];
    struct fencing fencing = {.count = 0};

    for (uint32_t i = 0; i < shard.journal_set_size; i++) {
        present[i] = add_job(&fencing, recovery, shard.journal_set[i]);
    }
    for (uint32_t i = 0; i < shard.next_journal_set_size; i++) {
        next[i] = add_job(&fencing, recovery, shard.next_journal_set[i]);
    }
    fiber_for_each(fence_and_list, fencing.jobs, fencing.count, sizeof fencing.jobs[0]);
    if (recovery->found_count > 0) {
        qsort(recovery->found, recovery->found_count, sizeof *recovery->found, newest_first);
    }
    int status = check_fenced(recovery, present, shard.journal_set_size);
    if (status == 0 && shard.next_journal_set_size > 0) {
        status = check_fenced(recovery, next, shard.next_journal_set_size);
        counter_add(COUNTER_JOURNAL_MOVES, status == 0);
    }
    return status;
}

static int explain(struct recovery *recovery, int status, const struct copies *copies,
                   uint32_t block)
{
    return error_set(recovery->error, status == -EHOSTDOWN ? status : -EIO,
                     "block %u of journal segment %llx is %s", block,
                     (unsigned long long)copies->segment,
                     status == -EHOSTDOWN ? "on no drive that can be read"
                                          : "damaged on every drive that can be read");
}

static bool replay_batch(struct recovery *recovery, struct batch *batch)
{
    const struct recovery_listener *listener = recovery->listener;

    if (batch->first_sequence > recovery->sequence + 1) {
        return false;
    }
    for (uint64_t sequence = batch->first_sequence; batch->body.remaining > 0; sequence++) {
        struct wire_reader records = wire_get_blob(&batch->body);
        if (records.failed) {
            return false;
        }
        if (sequence > recovery->sequence) {
            recovery->sequence = sequence;
            if (!listener->transaction(listener->context, sequence, records)) {
                return false;
            }
        }
    }
    return true;
}

// Replays a segment up to `sealed_blocks`, or with 0 up to where it provably ends.
static int replay_segment(struct recovery *recovery, struct copies *copies, uint32_t sealed_blocks)
{
    uint32_t end = sealed_blocks != 0 ? sealed_blocks : map_of(recovery)->chunk_blocks;
    struct batch batch;

    for (uint32_t block = 0; block < end; block += batch.block_count) {
        int status = copies_read(copies, block, &batch);
        if (status == -ENODATA && sealed_blocks == 0) {
            counter_add(COUNTER_TORN_TAILS_DROPPED, batch.first_sequence == recovery->sequence + 1);
            return 0;
        }
        if (status == 0 && block > 0 && !replay_batch(recovery, &batch)) {
            status = -EIO;
        }
        if (status != 0) {
            return explain(recovery, status, copies, block);
        }
    }
    return 0;
}

static int replay_sealed(struct recovery *recovery, const struct sealed_segment *sealed)
{
    struct copies copies = {.ec = recovery->owner->ec, .segment = sealed->segment.id};

    // A segment that was sealed with nothing new in it need not even be readable.
    if (sealed->last_sequence <= recovery->sequence) {
        return 0;
    }
    for (uint32_t i = 0; i < segment_width(&sealed->segment); i++) {
        copies_add(&copies, segment_chunk(&sealed->segment, i));
    }
    counter_add(COUNTER_SEALED_REPLAYS, 1);
    int status = replay_segment(recovery, &copies, sealed->block_count);
    if (status == 0 && recovery->sequence != sealed->last_sequence) {
        status = explain(recovery, -EIO, &copies, sealed->block_count);
    }
    copies_destroy(&copies);
    return status;
}

// Returns -ENODATA if the segment never got a head.
static int replay_from_head(struct recovery *recovery, struct copies *copies)
{
    const struct recovery_listener *listener = recovery->listener;
    struct journal_head head;
    struct batch batch;

    int status = copies_read(copies, 0, &batch);
    if (status != 0) {
        return status == -ENODATA ? status : explain(recovery, status, copies, 0);
    }
    journal_head_decode(&batch.body, &head);
    recovery->sequence = head.checkpoint_sequence;
    if (batch.body.failed ||
        !listener->checkpoint(listener->context,
                              wire_reader(head.manifest.data, head.manifest.size))) {
        status = explain(recovery, -EIO, copies, 0);
    }
    for (size_t i = 0; i < head.sealed_count && status == 0; i++) {
        status = replay_sealed(recovery, &head.sealed[i]);
    }
    journal_head_destroy(&head);
    return status != 0 ? status : replay_segment(recovery, copies, 0);
}

static int replay_newest(struct recovery *recovery)
{
    int status = -ENODATA;

    for (size_t i = 0; i < recovery->found_count && status == -ENODATA;) {
        uint64_t id = recovery->found[i].address.name.segment;
        struct copies copies = {.ec = recovery->owner->ec, .segment = id};

        for (; i < recovery->found_count && recovery->found[i].address.name.segment == id; i++) {
            copies_add(&copies, recovery->found[i]);
        }
        status = replay_from_head(recovery, &copies);
        copies_destroy(&copies);
    }
    return status;
}

static int refuse_chunk(void *context, struct chunk chunk)
{
    return -EEXIST;
}

// A shard with no journal is new, unless more has failed than the cluster tolerates. Starting
// afresh then would sweep away all that it has, so look for any trace of it first.
static int check_shard_is_new(struct recovery *recovery)
{
    const struct segment_owner *owner = recovery->owner;
    uint32_t classes = ((1U << CHUNK_CLASS_COUNT) - 1) & ~(1U << CHUNK_CLASS_JOURNAL);

    for (uint32_t drive = 1; owner->epoch > 1 && drive <= map_of(recovery)->drive_count; drive++) {
        if (chunk_list(owner->ec, drive, owner->shard, classes, refuse_chunk, NULL) == -EEXIST) {
            return error_set(recovery->error, -EIO,
                             "drive %u holds its data, but no drive in reach holds its journal",
                             drive);
        }
    }
    return 0;
}

int recovery_replay(struct segment_owner *owner, const struct recovery_listener *listener,
                    uint64_t *last_sequence, struct error *error)
{
    struct recovery recovery = {.owner = owner, .listener = listener, .error = error};

    int status = fence_journal_sets(&recovery);
    if (status == 0) {
        status = replay_newest(&recovery);
    }
    if (status == -ENODATA) {
        status = check_shard_is_new(&recovery);
    }
    free(recovery.found);
    *last_sequence = recovery.sequence;
    return status;
}
