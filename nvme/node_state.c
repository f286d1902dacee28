// Each record has one mirror on each drive, and one generation that rises across all of them.
//
// Generation 0 is what a claim leaves. It says nothing about the node, since the drive may have
// joined later. So "never written" is believed only when all drives say so, and is then stored as
// an empty record of generation 1, which one drive is enough to prove.

#include "nvme/node_state.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/sync.h"
#include "nvme/label.h"
#include "nvme/mirror.h"

// How long a write waits for the other drives once one has it.
#define STRAGGLER_PATIENCE (50 * MILLISECOND)

_Static_assert(NODE_RECORD_COUNT <= LAYOUT_RECORDS, "every record needs a place");

// A record on one drive.
struct replica {
    struct record *record;
    struct drive drive;
    struct mirror mirror;
    bool dropped;
    size_t capacity;
    uint64_t generation; // the last that all of its copies took
    bool writing;
    bool overdue; // writes have stopped waiting for it
    int result;   // of its last read or write
    struct mirror_value found;
};

struct record {
    const char *name;
    size_t capacity;
    int trouble;        // why there is no valid value, or 0
    struct slice value; // what was found, or last written with success
    bool written_since_open;

    // What the replicas are being brought to.
    uint64_t generation;
    struct slice target;

    struct mutex replacing;
    struct waitlist progress;
    struct fiber_group writers;
    struct replica **replicas;
    size_t replica_count;
};

struct node_state {
    uint32_t node_id;
    struct record records[NODE_RECORD_COUNT];
};

static const char *const record_names[NODE_RECORD_COUNT] = {
    [NODE_RECORD_RAFT] = "Raft state",
    [NODE_RECORD_IDENTITY] = "key and certificate",
};

static void catch_up(void *argument)
{
    struct replica *replica = argument;
    struct record *record = replica->record;
    uint64_t generation;
    do {
        generation = record->generation;
        // The target is copied before this blocks.
        int result = record->target.size + MIRROR_HEADER_BYTES > replica->capacity
                         ? -EFBIG
                         : mirror_write(&replica->mirror, generation, record->target.data,
                                        record->target.size);
        if (result == 0) {
            replica->generation = generation;
        } else if (replica->result == 0) {
            log_warning("%s: cannot store the node's %s: %s", replica->mirror.drive->device->name,
                        record->name, strerror(-result));
        }
        replica->result = result;
    } while (generation != record->generation);

    replica->writing = false;
    replica->overdue = false;
    waitlist_wake_all(&record->progress);
}

// Brings every replica to the record's generation, and returns whether any has it. A drive that
// hangs is left to catch up by itself.
static bool spread(struct record *record)
{
    for (size_t i = 0; i < record->replica_count; i++) {
        struct replica *replica = record->replicas[i];
        if (!replica->writing && !replica->dropped && replica->generation != record->generation) {
            replica->writing = true;
            fiber_group_spawn(&record->writers, catch_up, replica);
        }
    }

    uint64_t deadline = NEVER;
    for (;;) {
        bool stored = false;
        bool writing = false;
        bool awaited = false;
        for (size_t i = 0; i < record->replica_count; i++) {
            const struct replica *replica = record->replicas[i];
            stored = stored || replica->generation == record->generation;
            bool is_at_work = replica->writing && !replica->dropped;
            writing = writing || is_at_work;
            awaited = awaited || (is_at_work && !replica->overdue);
        }
        if (stored ? !awaited : !writing) {
            return stored;
        }
        if (stored && deadline == NEVER) {
            deadline = clock_now() + STRAGGLER_PATIENCE;
        }
        if (!waitlist_wait_until(&record->progress, deadline)) {
            for (size_t i = 0; i < record->replica_count; i++) {
                record->replicas[i]->overdue = record->replicas[i]->writing;
            }
        }
    }
}

static void read_replica(void *argument)
{
    struct replica *replica = *(struct replica **)argument;
    replica->result = mirror_read(&replica->mirror, replica->capacity, &replica->found);
}

static struct slice share_whole(struct slice slice)
{
    return slice.size > 0 ? slice_share(slice, 0, slice.size) : (struct slice){0};
}

static void choose_newest(struct record *record)
{
    const struct mirror_value *newest = NULL;
    int trouble = 0;
    for (size_t i = 0; i < record->replica_count; i++) {
        const struct replica *replica = record->replicas[i];
        if (replica->result < 0) {
            trouble = trouble == -EIO ? -EIO : replica->result;
        } else if (replica->found.generation > (newest != NULL ? newest->generation : 0)) {
            newest = &replica->found;
        }
    }
    if (newest != NULL) {
        record->generation = newest->generation;
        record->value = share_whole(newest->body);
        record->target = share_whole(newest->body);
    } else {
        record->generation = 1;
        record->trouble = trouble;
    }
}

// Two writes that were both cut short can share a generation, so the bytes are compared too.
static bool is_up_to_date(const struct record *record, const struct mirror_value *found)
{
    return found->whole && found->generation == record->generation &&
           found->body.size == record->target.size &&
           (found->body.size == 0 ||
            memcmp(found->body.data, record->target.data, found->body.size) == 0);
}

static void load_record(void *argument)
{
    struct record *record = argument;
    fiber_for_each(read_replica, record->replicas, record->replica_count, sizeof *record->replicas);
    choose_newest(record);

    for (size_t i = 0; i < record->replica_count; i++) {
        struct replica *replica = record->replicas[i];
        if (is_up_to_date(record, &replica->found)) {
            replica->generation = record->generation;
        } else if (record->trouble == 0 && record->generation > 1) {
            log_info("%s: renewing its copy of the node's %s", replica->mirror.drive->device->name,
                     record->name);
        }
        slice_release(&replica->found.body);
        replica->result = 0;
    }
    if (record->trouble == 0) {
        spread(record);
    }
}

static struct replica *find_replica(const struct record *record, const struct drive *drive)
{
    for (size_t i = 0; i < record->replica_count; i++) {
        if (label_same_identity(&record->replicas[i]->drive.label.identity,
                                &drive->label.identity)) {
            return record->replicas[i];
        }
    }
    return NULL;
}

static struct replica *add_replica(struct record *record, const struct drive *drive,
                                   struct zone_range range)
{
    struct replica *replica = MEMORY_NEW(struct replica);
    *replica = (struct replica){
        .record = record,
        .drive = *drive,
        .mirror = {.drive = &replica->drive, .offset = range.offset},
        .capacity = range.size,
    };
    record->replicas = memory_grow(record->replicas, record->replica_count, sizeof replica);
    record->replicas[record->replica_count++] = replica;
    record->capacity = min_u64(record->capacity, range.size - MIRROR_HEADER_BYTES);
    return replica;
}

void node_state_add_drive(struct node_state *state, const struct drive *drive)
{
    if (drive->label.identity.node_id != state->node_id) {
        return;
    }
    for (size_t place = 0; place < NODE_RECORD_COUNT; place++) {
        struct record *record = &state->records[place];
        struct replica *replica = find_replica(record, drive);
        if (replica == NULL) {
            replica = add_replica(record, drive, drive->label.layout.records[place]);
        }
        replica->drive.device = drive->device;
        replica->dropped = false;
    }
}

void node_state_drop_drive(struct node_state *state, const struct drive *drive)
{
    for (size_t place = 0; place < NODE_RECORD_COUNT; place++) {
        struct replica *replica = find_replica(&state->records[place], drive);
        if (replica != NULL) {
            replica->dropped = true;
            waitlist_wake_all(&state->records[place].progress);
        }
    }
}

struct node_state *node_state_open(const struct drive *drives, size_t drive_count)
{
    ASSERT(drive_count > 0);
    struct node_state *state = MEMORY_NEW(struct node_state);
    state->node_id = drives[0].label.identity.node_id;
    for (size_t place = 0; place < NODE_RECORD_COUNT; place++) {
        state->records[place].name = record_names[place];
        state->records[place].capacity = SIZE_MAX;
    }
    for (size_t i = 0; i < drive_count; i++) {
        node_state_add_drive(state, &drives[i]);
    }
    fiber_for_each(load_record, state->records, NODE_RECORD_COUNT, sizeof state->records[0]);
    return state;
}

void node_state_close(struct node_state *state)
{
    for (size_t place = 0; place < NODE_RECORD_COUNT; place++) {
        struct record *record = &state->records[place];
        fiber_group_wait(&record->writers);
        slice_release(&record->value);
        slice_release(&record->target);
        for (size_t i = 0; i < record->replica_count; i++) {
            free(record->replicas[i]);
        }
        free(record->replicas);
    }
    free(state);
}

size_t node_state_capacity(const struct node_state *state, enum node_record record)
{
    return state->records[record].capacity;
}

int node_state_read(const struct node_state *state, enum node_record record, struct slice *bytes)
{
    const struct record *found = &state->records[record];
    *bytes = share_whole(found->value);
    if (found->trouble < 0) {
        return found->trouble;
    }
    return bytes->size > 0 ? 0 : -ENOENT;
}

static bool spread_next_generation(struct record *record)
{
    record->generation++;
    return spread(record);
}

// Takes over `value`.
static int replace(struct record *record, struct slice value)
{
    slice_release(&record->target);
    record->target = value;

    // A drive that is missing now may hold the next generation already, from a write that was cut
    // short. Writing twice puts this one beyond it.
    if (!record->written_since_open && !spread_next_generation(record)) {
        return -EIO;
    }
    if (!spread_next_generation(record)) {
        return -EIO;
    }
    record->written_since_open = true;
    record->trouble = 0;
    slice_release(&record->value);
    record->value = share_whole(value);
    return 0;
}

int node_state_write(struct node_state *state, enum node_record record, const void *bytes,
                     size_t size)
{
    struct record *changed = &state->records[record];
    if (size > changed->capacity) {
        return -EFBIG;
    }
    // What cannot be read may have any generation, and could outrank this write later.
    if (changed->trouble == -EIO) {
        return -EIO;
    }
    struct slice value = size > 0 ? slice_copy(bytes, size) : (struct slice){0};
    mutex_lock(&changed->replacing);
    int result = replace(changed, value);
    mutex_unlock(&changed->replacing);
    return result;
}

// It counts as the replica's writer meanwhile, so it also does any write that comes up.
static int scrub_replica(struct record *record, struct replica *replica, uint64_t *repairs)
{
    while (replica->writing) {
        waitlist_wait(&record->progress);
    }
    replica->writing = true;
    uint64_t generation = record->generation;
    struct mirror_value found;
    mirror_read(&replica->mirror, replica->capacity, &found);
    bool is_right = is_up_to_date(record, &found);
    slice_release(&found.body);
    if (is_right) {
        replica->writing = false;
        waitlist_wake_all(&record->progress);
        return 0;
    }
    bool was_overtaken = generation != record->generation;
    catch_up(replica);
    *repairs += replica->result == 0 && !was_overtaken;
    return replica->result;
}

int node_state_scrub(struct node_state *state, const struct drive *drive, uint64_t *repairs)
{
    int result = 0;
    for (size_t place = 0; place < NODE_RECORD_COUNT && result == 0; place++) {
        struct record *record = &state->records[place];
        struct replica *replica = find_replica(record, drive);
        if (record->trouble == 0 && replica != NULL && !replica->dropped) {
            result = scrub_replica(record, replica, repairs);
        }
    }
    return result;
}
