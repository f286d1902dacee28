// In a message, a birth is its u64 number and its outbox record as a blob.
#include "base/counters.h"
#include "fs/shard/names/births_private.h"
#include "fs/shard/walk.h"

#define BIRTH_BYTES_MAX (16 + INODE_ENCODED_BYTES + FS_SYMLINK_MAX)
#define BATCH_BYTES (48 * KIB)
#define BATCH_BUDGET 1024

// Births wait this long for company.
#define DELIVERY_DELAY (10 * MILLISECOND)

struct collection {
    uint64_t after;
    uint64_t last; // the highest number that it has dealt with
    bool is_complete;
    struct wire_writer *births;
};

struct reception {
    uint32_t sender;
    struct wire_reader births;
};

static uint64_t last_number_of(uint32_t shard)
{
    return shard_handle(shard).inode + (((uint64_t)1 << INODE_SHARD_SHIFT) - 1);
}

static void put_file_record(struct operation *operation, struct fs_handle file,
                            enum file_record record, struct wire_reader contents)
{
    uint8_t storage[1 + FS_SYMLINK_MAX];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;

    wire_put_bytes(&value, contents.next, min_u64(contents.remaining, FS_SYMLINK_MAX));
    key_of_file(&key, file, record, 0);
    transaction_put(operation->transaction, &key, &value);
}

static int materialize(struct operation *operation, uint64_t number, struct wire_reader birth)
{
    value_check_version(&birth);
    struct fs_handle file = {wire_get_u32(&birth), number};
    struct wire_reader inode = wire_get_blob(&birth);
    struct wire_reader target = wire_get_blob(&birth);

    if (birth.failed || inode_shard(number) != operation->shard->id) {
        return -EPROTO;
    }
    put_file_record(operation, file, FILE_INODE, inode);
    if (target.remaining > 0) {
        put_file_record(operation, file, FILE_SYMLINK, target);
    }
    return 0;
}

static uint64_t highest_received(struct operation *operation, uint32_t sender)
{
    struct wire_reader value;
    struct key key;

    key_of_shard(&key, KEYS_INBOX, sender, 0);
    if (!operation_get(operation, &key, &value)) {
        return shard_handle(operation->shard->id).inode;
    }
    uint64_t highest = wire_get_u64(&value);
    operation_check(operation, &value, "an inbox");
    return highest;
}

static int receive(struct operation *operation, void *argument)
{
    const struct reception *reception = argument;
    struct wire_reader births = reception->births;
    uint64_t before = highest_received(operation, reception->sender);
    uint64_t highest = before;
    int status = 0;

    while (births.remaining > 0 && status == 0) {
        uint64_t number = wire_get_u64(&births);
        struct wire_reader birth = wire_get_blob(&births);
        if (number > highest) {
            status = materialize(operation, number, birth);
            highest = number;
        }
    }
    if (highest > before) {
        uint8_t storage[16];
        struct wire_writer value = value_begin(storage, sizeof storage);
        struct key key;

        wire_put_u64(&value, highest);
        key_of_shard(&key, KEYS_INBOX, reception->sender, 0);
        transaction_put(operation->transaction, &key, &value);
    }
    return status;
}

// Copies a batch of one shard's births out of the outbox.
static int collect(struct operation *operation, void *argument)
{
    struct collection *collection = argument;
    struct wire_reader value;
    struct bytes key;
    struct scan scan;

    collection->births->size = 0;
    collection->last = collection->after;
    collection->is_complete = false;
    key_of_shard(&scan.first, KEYS_OUTBOX, collection->after, 1);
    key_of_shard(&scan.end, KEYS_OUTBOX, last_number_of(inode_shard(collection->after)), 1);
    scan_begin(&scan, operation->transaction, BATCH_BUDGET);

    while (scan_next(&scan, &key, &value)) {
        if (collection->births->size + 12 + value.remaining > BATCH_BYTES) {
            return 0;
        }
        collection->last = key_first_number(key);
        wire_put_u64(collection->births, collection->last);
        wire_put_blob(collection->births, value.next, value.remaining);
    }
    if (scan.paused) {
        collection->last = key_first_number(key_bytes(&scan.first)) - 1;
    }
    collection->is_complete = !scan.paused;
    return 0;
}

// The batch is empty only if the outbox has no more for that shard.
static int collect_batch(struct operation *operation, struct collection *collection)
{
    for (;;) {
        int status = operation_run(operation, collect, collection);
        if (status != 0 || collection->births->size > 0 || collection->is_complete) {
            return status;
        }
        collection->after = collection->last;
    }
}

static int send_batch(struct operation *operation, uint32_t receiver, struct slice births)
{
    struct payload payload = {0};
    struct shard_call call;

    payload_append(&payload, births);
    shard_call_begin(&call, SHARD_DELIVER, shard_handle(receiver), NULL);
    wire_put_u32(&call.arguments, operation->shard->id);
    call.rpc.payload = &payload;

    int status = operation_settle(operation, 0);
    if (status == 0) {
        status = operation_call(operation, &call);
    }
    payload_release(&payload);
    return shard_call_end(&call, status);
}

// Returns 1 if more births are waiting already, 0 if some may be, or an error. It clears
// `delivering` in the same instant as it finds none.
static int deliver_batch(struct birth_peer *peer, uint32_t receiver)
{
    struct operation operation = operation_in_background(peer->shard);
    struct slice buffer = slice_allocate(BATCH_BYTES);
    struct wire_writer births = wire_writer(buffer.data, buffer.size);
    struct collection collection = {
        .after = max_u64(peer->delivered, shard_handle(receiver).inode),
        .births = &births,
    };

    int status = collect_batch(&operation, &collection);
    if (status != 0 || births.size == 0) {
        peer->delivering = status != 0;
        slice_release(&buffer);
        return status;
    }
    buffer.size = births.size;
    status = send_batch(&operation, receiver, buffer);
    if (status == 0) {
        struct walk walk;
        walk_begin(&walk, KEYS_OUTBOX, collection.after + 1, collection.last);
        status = walk_delete(&walk, &operation, NULL);
    }
    if (status != 0) {
        return status;
    }
    peer->delivered = collection.last;
    return !collection.is_complete;
}

static void deliver(void *argument)
{
    struct birth_peer *peer = argument;
    struct shard *shard = peer->shard;
    uint64_t pause = DELIVERY_DELAY;

    while (store_pause(&shard->store, pause)) {
        int status = deliver_batch(peer, (uint32_t)(peer - shard->births->peers));
        if (!peer->delivering) {
            return;
        }
        pause = status < 0 ? shard->failure_timeout / 4 : status == 0 ? DELIVERY_DELAY : 0;
    }
}

static void start_delivery(struct shard *shard, uint32_t receiver)
{
    struct birth_peer *peer = &shard->births->peers[receiver];

    if (!peer->delivering) {
        peer->shard = shard;
        peer->delivering = true;
        fiber_group_spawn(&shard->users, deliver, peer);
    }
}

void births_add(struct operation *operation, const struct inode *inode, const char *target)
{
    uint64_t number = inode->attributes.inode;
    uint8_t record_storage[INODE_ENCODED_BYTES];
    struct wire_writer record = wire_writer(record_storage, sizeof record_storage);
    uint8_t storage[BIRTH_BYTES_MAX];
    struct wire_writer birth = value_begin(storage, sizeof storage);
    struct key key;

    inode_encode(&record, inode);
    wire_put_u32(&birth, operation->file.filesystem);
    wire_put_blob(&birth, record.start, record.size);
    wire_put_string(&birth, target);

    if (inode_shard(number) == operation->shard->id) {
        materialize(operation, number, wire_reader(birth.start, birth.size));
        return;
    }
    key_of_shard(&key, KEYS_OUTBOX, number, 0);
    transaction_put(operation->transaction, &key, &birth);
    start_delivery(operation->shard, inode_shard(number));
}

struct search {
    uint64_t number;
    uint32_t borrower;
    uint64_t highest;
    bool is_pending;
};

static int search_inbox(struct operation *operation, void *argument)
{
    struct search *search = argument;

    search->is_pending = loans_find_borrower(operation, search->number, &search->borrower) &&
                         search->borrower != operation->shard->id;
    if (search->is_pending) {
        search->highest = highest_received(operation, search->borrower);
        search->is_pending = search->number > search->highest;
    }
    return 0;
}

static int fetch(struct operation *operation, uint64_t number)
{
    struct search search = {.number = number};
    struct shard_call call;

    int status = operation_run(operation, search_inbox, &search);
    if (status != 0 || !search.is_pending) {
        return status;
    }
    shard_call_begin(&call, SHARD_FETCH, shard_handle(search.borrower), NULL);
    wire_put_u64(&call.arguments, search.highest);
    status = operation_call(operation, &call);

    struct reception reception = {search.borrower, call.rpc.results};
    if (status == 0 && reception.births.remaining == 0) {
        operation->unborn = number;
    } else if (status == 0) {
        counter_add(COUNTER_FETCHED_BIRTHS, 1);
        status = operation_run(operation, receive, &reception);
    }
    return shard_call_end(&call, status);
}

bool births_is_pending(struct operation *operation, uint64_t number)
{
    struct search search = {.number = number};

    search_inbox(operation, &search);
    if (!search.is_pending || operation->unborn == number) {
        return false;
    }
    operation_block(operation, fetch, number);
    return true;
}

int serve_deliver(struct operation *operation)
{
    struct rpc_request *rpc = operation->rpc;
    struct slice births = payload_flatten(&rpc->payload, 0, rpc->payload.size);
    struct reception reception = {wire_get_u32(&rpc->arguments),
                                  wire_reader(births.data, births.size)};

    int status = rpc->arguments.failed ? -EPROTO : operation_run(operation, receive, &reception);
    slice_release(&births);
    return status;
}

int serve_fetch(struct operation *operation)
{
    struct rpc_request *rpc = operation->rpc;
    struct collection collection = {wire_get_u64(&rpc->arguments), .births = &rpc->results};

    return rpc->arguments.failed ? -EPROTO : collect_batch(operation, &collection);
}

uint64_t births_chore(struct shard *shard)
{
    struct operation operation = operation_in_background(shard);
    struct walk walk;
    int status;

    walk_begin(&walk, KEYS_OUTBOX, 0, UINT64_MAX);
    while ((status = walk_next(&walk, &operation)) > 0) {
        uint32_t receiver = inode_shard(key_first_number(key_bytes(&walk.key)));
        if (receiver < shard->births->peer_count) {
            start_delivery(shard, receiver);
        }
        // Skip the receiver's other births. A malformed key must not lead the walk back to itself.
        struct key next;
        key_of_shard(&next, KEYS_OUTBOX, last_number_of(receiver), 1);
        if (bytes_compare(key_bytes(&next), key_bytes(&walk.first)) > 0) {
            walk.first = next;
        }
    }
    return status == 0 ? NEVER : shard->failure_timeout;
}
