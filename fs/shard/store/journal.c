#include "fs/shard/store/journal.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/memory.h"
#include "base/sync.h"
#include "ec/stripe.h"

#define LINGER (4 * MILLISECOND)
#define QUEUED_BATCHES_MAX 4
#define RETRIES_PER_FAILURE_TIMEOUT 10

struct queued_batch {
    struct list_link link;
    struct slice buffer; // BATCH_BYTES_MAX, with the body after room for the header
    size_t body_bytes;
    uint64_t first_sequence;
    uint64_t last_sequence;
    bool closed;
};

struct journal {
    struct segment_owner *owner;
    bool stopped;
    int trouble;
    struct fiber_group writer;
    struct event work;
    struct waitlist progress;

    struct list queue;
    uint64_t last_sequence;
    uint64_t wanted_sequence; // someone waits for this one
    uint64_t durable_sequence;
    uint64_t written_bytes;

    // The head that the next segment gets. Its sealed list may begin with needless segments.
    struct journal_head head;
    uint64_t checkpoints_asked;
    uint64_t checkpoints_stored;

    bool is_open;
    struct segment segment;
    uint32_t next_block;
};

static const struct cluster_map *map_of(const struct journal *journal)
{
    return cluster_view_map(ec_view(journal->owner->ec));
}

// Writes a batch at the end of the open segment.
static int write_batch(struct journal *journal, struct slice buffer, size_t body_bytes,
                       uint64_t first_sequence)
{
    const struct segment *segment = &journal->segment;
    uint32_t block_count = (uint32_t)divide_up(BATCH_HEADER_BYTES + body_bytes, BLOCK_BYTES);
    struct slice blocks = slice_share(buffer, 0, block_count * BLOCK_BYTES);
    struct batch_place place = {map_of(journal), segment->shard, segment->id, journal->next_block};
    struct payload payload = {0};

    batch_seal(blocks, body_bytes, first_sequence, place);
    payload_append(&payload, blocks);
    int status =
        stripe_write(journal->owner->ec, segment, journal->next_block, block_count, &payload, NULL);
    payload_release(&payload);

    if (status == 0) {
        journal->next_block += block_count;
        journal->written_bytes += block_count * BLOCK_BYTES;
    }
    return status;
}

static void seal_segment(struct journal *journal)
{
    struct journal_head *head = &journal->head;

    if (journal->is_open) {
        head->sealed = memory_grow(head->sealed, head->sealed_count, sizeof *head->sealed);
        head->sealed[head->sealed_count++] = (struct sealed_segment){
            .segment = journal->segment,
            .block_count = journal->next_block,
            .last_sequence = journal->durable_sequence,
        };
        journal->is_open = false;
    }
}

static size_t count_needless(const struct journal_head *head)
{
    size_t count = 0;
    while (count < head->sealed_count &&
           head->sealed[count].last_sequence <= head->checkpoint_sequence) {
        count++;
    }
    return count;
}

static int write_head(struct journal *journal)
{
    struct journal_head head = journal->head;
    size_t needless = count_needless(&head);

    head.sealed = needless > 0 ? head.sealed + needless : head.sealed;
    head.sealed_count -= needless;

    size_t size = round_up(BATCH_HEADER_BYTES + journal_head_size_max(&head), BLOCK_BYTES);
    if (size > min_u64(map_of(journal)->chunk_blocks * BLOCK_BYTES - BATCH_BYTES_MAX,
                       RPC_PAYLOAD_MAX / 2)) {
        return -EFBIG;
    }
    struct slice buffer = slice_allocate(size);
    struct wire_writer body =
        wire_writer(buffer.data + BATCH_HEADER_BYTES, size - BATCH_HEADER_BYTES);
    journal_head_encode(&body, &head);

    int status = write_batch(journal, buffer, body.size, journal->durable_sequence + 1);
    slice_release(&buffer);
    return status;
}

// Frees the newest sealed segment if it holds only a head, which the open one's has replaced. A
// takeover never reads such a segment, even where a head lists it.
static void free_if_empty(struct journal *journal)
{
    struct journal_head *head = &journal->head;
    size_t count = head->sealed_count;

    if (count >= 2 &&
        head->sealed[count - 1].last_sequence == head->sealed[count - 2].last_sequence) {
        struct segment empty = head->sealed[--head->sealed_count].segment;
        segment_free(journal->owner, &empty);
    }
}

static int open_segment(struct journal *journal)
{
    seal_segment(journal);
    int status = segment_create(journal->owner, CHUNK_CLASS_JOURNAL, 1, &journal->segment);
    if (status != 0) {
        return status;
    }

    uint64_t checkpoints = journal->checkpoints_asked;
    journal->next_block = 0;
    status = write_head(journal);
    if (status != 0) {
        // A takeover may find this head or miss it. Either way it finds all that was acknowledged.
        segment_free(journal->owner, &journal->segment);
        return status;
    }
    journal->is_open = true;
    journal->checkpoints_stored = checkpoints;
    free_if_empty(journal);
    return 0;
}

static int write_oldest(struct journal *journal)
{
    struct queued_batch *batch = CONTAINER_OF(journal->queue.first, struct queued_batch, link);
    uint64_t block_count = divide_up(BATCH_HEADER_BYTES + batch->body_bytes, BLOCK_BYTES);

    if (!journal->is_open || journal->next_block + block_count > map_of(journal)->chunk_blocks) {
        return open_segment(journal);
    }
    batch->closed = true;
    int status = write_batch(journal, batch->buffer, batch->body_bytes, batch->first_sequence);
    struct slice sent = batch->buffer;

    if (status == 0) {
        journal->durable_sequence = batch->last_sequence;
        list_remove(&journal->queue, &batch->link);
        free(batch);
    } else {
        // The network may still refer to these bytes, and the next header will differ.
        batch->buffer = slice_copy(sent.data, block_count * BLOCK_BYTES);
        counter_add(COUNTER_JOURNAL_SEALS, 1);
        seal_segment(journal);
    }
    slice_release(&sent);
    return status;
}

static bool has_urgent_work(const struct journal *journal)
{
    return journal->stopped || journal->checkpoints_stored < journal->checkpoints_asked ||
           journal->wanted_sequence > journal->durable_sequence || journal->queue.count > 1;
}

static void await_work(struct journal *journal)
{
    uint64_t deadline = NEVER;

    while (!has_urgent_work(journal)) {
        if (deadline == NEVER && !list_is_empty(&journal->queue)) {
            deadline = clock_now() + LINGER;
        }
        if (!event_wait_until(&journal->work, deadline)) {
            break;
        }
    }
    fiber_gather();
}

// A new head can succeed each time, and the batch after it fail each time.
static bool has_failed_before(const struct journal *journal)
{
    const struct list_link *oldest = journal->queue.first;

    return journal->trouble != 0 ||
           (oldest != NULL && CONTAINER_OF(oldest, struct queued_batch, link)->closed);
}

static void run_writer(void *argument)
{
    struct journal *journal = argument;
    struct cluster_view *view = ec_view(journal->owner->ec);

    for (await_work(journal); !journal->stopped; await_work(journal)) {
        bool failed_before = has_failed_before(journal);
        bool needs_head = journal->checkpoints_stored < journal->checkpoints_asked;

        journal->trouble = needs_head ? open_segment(journal) : write_oldest(journal);
        if (journal->trouble == -ESTALE) {
            journal->owner->fenced = true;
            journal_stop(journal);
        } else if (journal->trouble == 0) {
            waitlist_wake_all(&journal->progress);
        } else if (failed_before) {
            uint64_t pause = cluster_view_failure_timeout(view) / RETRIES_PER_FAILURE_TIMEOUT;
            cluster_view_wait(view, clock_now() + pause);
        }
    }
}

struct journal *journal_create(struct segment_owner *owner, uint64_t last_sequence)
{
    struct journal *journal = MEMORY_NEW(struct journal);
    journal->owner = owner;
    journal->last_sequence = last_sequence;
    journal->durable_sequence = last_sequence;
    fiber_group_spawn(&journal->writer, run_writer, journal);
    return journal;
}

void journal_stop(struct journal *journal)
{
    journal->stopped = true;
    event_raise(&journal->work);
    waitlist_wake_all(&journal->progress);
}

void journal_destroy(struct journal *journal)
{
    journal_stop(journal);
    fiber_group_wait(&journal->writer);
    LIST_FOR_EACH_SAFE (link, &journal->queue) {
        struct queued_batch *batch = CONTAINER_OF(link, struct queued_batch, link);
        slice_release(&batch->buffer);
        free(batch);
    }
    journal_head_destroy(&journal->head);
    free(journal);
}

struct wire_writer journal_append(struct journal *journal, size_t size)
{
    struct list_link *newest = journal->queue.last;
    struct queued_batch *batch = newest ? CONTAINER_OF(newest, struct queued_batch, link) : NULL;
    size_t framed = sizeof(uint32_t) + size;

    ASSERT(size <= JOURNAL_TRANSACTION_MAX && journal->checkpoints_stored > 0);
    journal->last_sequence++;
    if (batch == NULL || batch->closed ||
        BATCH_HEADER_BYTES + batch->body_bytes + framed > BATCH_BYTES_MAX) {
        batch = MEMORY_NEW(struct queued_batch);
        batch->buffer = slice_allocate(BATCH_BYTES_MAX);
        batch->first_sequence = journal->last_sequence;
        list_append(&journal->queue, &batch->link);
        event_raise(&journal->work);
    }
    struct wire_writer room =
        wire_writer(batch->buffer.data + BATCH_HEADER_BYTES + batch->body_bytes, framed);
    wire_put_u32(&room, (uint32_t)size);
    batch->body_bytes += framed;
    batch->last_sequence = journal->last_sequence;
    return room;
}

uint64_t journal_last_sequence(const struct journal *journal)
{
    return journal->last_sequence;
}

uint64_t journal_written_bytes(const struct journal *journal)
{
    return journal->written_bytes;
}

bool journal_is_congested(const struct journal *journal)
{
    return journal->queue.count > QUEUED_BATCHES_MAX;
}

int journal_trouble(const struct journal *journal)
{
    return journal->trouble;
}

static int wait_for_count(struct journal *journal, const uint64_t *count, uint64_t target,
                          uint64_t deadline)
{
    while (*count < target) {
        if (journal->stopped) {
            return -ESTALE;
        }
        event_raise(&journal->work);
        if (!waitlist_wait_until(&journal->progress, deadline)) {
            return -EHOSTDOWN;
        }
    }
    return 0;
}

int journal_wait(struct journal *journal, uint64_t sequence, uint64_t deadline)
{
    ASSERT(sequence <= journal->last_sequence);
    journal->wanted_sequence = max_u64(journal->wanted_sequence, sequence);
    return wait_for_count(journal, &journal->durable_sequence, sequence, deadline);
}

int journal_checkpoint(struct journal *journal, uint64_t sequence, struct slice manifest,
                       uint64_t deadline)
{
    struct journal_head *head = &journal->head;

    ASSERT(sequence <= journal->durable_sequence);
    slice_release(&head->manifest);
    head->manifest = manifest;
    head->checkpoint_sequence = sequence;
    journal->checkpoints_asked++;
    int status =
        wait_for_count(journal, &journal->checkpoints_stored, journal->checkpoints_asked, deadline);

    // A segment may be freed only once a later one has a head that does not list it. The newest
    // sealed segment is still the one with the last head, while no other is open.
    while (status == 0 && count_needless(head) > 0 &&
           (journal->is_open || head->sealed_count > 1)) {
        struct segment needless = head->sealed[0].segment;
        head->sealed_count--;
        memmove(head->sealed, head->sealed + 1, head->sealed_count * sizeof *head->sealed);
        segment_free(journal->owner, &needless);
    }
    return status;
}
