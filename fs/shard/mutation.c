#include "fs/shard/mutation.h"

#include "base/clock.h"
#include "base/counters.h"
#include "fs/shard/walk.h"

// Longer than clients keep retrying.
#define RETENTION (150 * SECOND)
#define FORGET_INTERVAL (RETENTION / 3)

#define REPLY_BYTES_MAX (32 + MUTATION_RESULTS_MAX)

// Its age is by the monotonic clock of the epoch that stored it.
struct reply {
    uint32_t epoch;
    uint64_t stored_at;
    uint64_t sequence;
    int status;
    size_t results_size;
    uint8_t results[MUTATION_RESULTS_MAX];
};

struct mutation {
    mutation_function function;
    void *argument;
    struct key key;
    struct reply reply;
    struct fs_change change;
    bool is_retry;
};

static void decode_reply(struct wire_reader *value, struct reply *reply)
{
    reply->epoch = wire_get_u32(value);
    reply->stored_at = wire_get_u64(value);
    reply->sequence = wire_get_u64(value);
    reply->status = -(int)wire_get_u16(value);
    reply->results_size = min_u64(value->remaining, sizeof reply->results);
    wire_get_bytes(value, reply->results, reply->results_size);
}

static void store_reply(struct operation *operation, const struct mutation *mutation)
{
    uint8_t storage[REPLY_BYTES_MAX];
    struct wire_writer value = value_begin(storage, sizeof storage);

    wire_put_u32(&value, operation->shard->store.owner.epoch);
    wire_put_u64(&value, clock_now());
    wire_put_u64(&value, operation->caller.retry.sequence);
    wire_put_u16(&value, (uint16_t)-mutation->reply.status);
    wire_put_bytes(&value, mutation->reply.results, mutation->reply.results_size);
    transaction_put(operation->transaction, &mutation->key, &value);
}

// After these, the same request comes again in some form, and must be able to succeed.
static bool is_provisional(const struct operation *operation, int status)
{
    return status == -EAGAIN || status == SHARD_VOID || status == SHARD_CONFLICT ||
           status == SHARD_TOO_FRAGMENTED || shard_status_is_transient(status) ||
           (status == -ENOSPC && operation->waits_for_space);
}

static int repeat(struct operation *operation, struct mutation *mutation)
{
    struct inode inode;
    int status = mutation->reply.status == 0 ? inode_load(operation, operation->file.inode, &inode)
                                             : -ESTALE;
    if (status == -ESTALE) {
        // The file has gone since, so all that can be said is that it has no links.
        inode.attributes = (struct fs_attributes){operation->file.inode, .type = FS_TYPE_FILE};
    } else if (status != 0) {
        return status;
    }
    mutation->change = (struct fs_change){.after = inode.attributes};
    return 0;
}

static int apply(struct operation *operation, struct mutation *mutation)
{
    const struct wire_writer *results = &operation->rpc->results;
    struct inode inode;

    int status = inode_load(operation, operation->file.inode, &inode);
    if (status == 0) {
        mutation->change = (struct fs_change){
            .has_before = true,
            .size_before = inode.attributes.size,
            .modified_before = inode.attributes.modified,
            .changed_before = inode.attributes.changed,
        };
        status = mutation->function(operation, &inode, mutation->argument);
        mutation->change.after = inode.attributes;
    }
    if (is_provisional(operation, status)) {
        return status;
    }
    if (status != 0) {
        transaction_undo(operation->transaction);
    }
    ASSERT(results->size <= MUTATION_RESULTS_MAX);
    mutation->reply.status = status;
    mutation->reply.results_size = results->size;
    memcpy(mutation->reply.results, results->start, results->size);
    store_reply(operation, mutation);
    return 0;
}

static int apply_once(struct operation *operation, void *argument)
{
    struct mutation *mutation = argument;
    struct wire_reader value;

    mutation->is_retry = false;
    if (operation_get(operation, &mutation->key, &value)) {
        decode_reply(&value, &mutation->reply);
        if (!operation_check(operation, &value, "a reply")) {
            return -EIO;
        }
        if (mutation->reply.sequence > operation->caller.retry.sequence) {
            return SHARD_SUPERSEDED;
        }
        mutation->is_retry = mutation->reply.sequence == operation->caller.retry.sequence;
    }
    return mutation->is_retry ? repeat(operation, mutation) : apply(operation, mutation);
}

int mutation_run(struct operation *operation, mutation_function function, void *argument,
                 bool *is_retry)
{
    const struct fs_retry *retry = &operation->caller.retry;
    struct wire_writer *results = &operation->rpc->results;
    struct mutation mutation = {.function = function, .argument = argument};

    key_of_shard(&mutation.key, KEYS_REPLY, retry->session, retry->slot);
    int status = operation->rpc->arguments.failed ? -EPROTO
                                                  : operation_run(operation, apply_once, &mutation);
    counter_add(COUNTER_REPLAYED_REPLIES, status == 0 && mutation.is_retry);
    if (is_retry != NULL) {
        *is_retry = mutation.is_retry;
    }
    if (status != 0 || mutation.reply.status != 0) {
        return status != 0 ? status : mutation.reply.status;
    }
    results->size = 0;
    codec_put_change(results, &mutation.change);
    wire_put_bytes(results, mutation.reply.results, mutation.reply.results_size);
    return 0;
}

static bool is_old(const struct shard *shard, struct wire_reader *value)
{
    struct reply reply;

    decode_reply(value, &reply);
    uint64_t since =
        reply.epoch == shard->store.owner.epoch ? reply.stored_at : shard->serving_since;
    return clock_now() - since > RETENTION;
}

uint64_t mutation_forget_chore(struct shard *shard)
{
    struct operation operation = operation_in_background(shard);
    struct walk walk;

    if (clock_now() - shard->serving_since > RETENTION) {
        walk_begin(&walk, KEYS_REPLY, 0, UINT64_MAX);
        walk_delete(&walk, &operation, is_old);
    }
    return FORGET_INTERVAL;
}
