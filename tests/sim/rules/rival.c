#include "tests/sim/rules/rival.h"

#include "base/memory.h"
#include "fs/shard/keys.h"
#include "fs/shard/store/transaction.h"

#define FIRST_EPOCH 1000
#define PATIENCE (10 * SECOND)

struct request {
    struct rival *rival;
    uint64_t number;
    int status;
};

struct rivalry *rivalry_create(struct sim *sim, uint32_t node_count)
{
    struct rivalry *rivalry = MEMORY_NEW(struct rivalry);
    rivalry->rack = rack_create(sim, &(struct rack_shape){.node_count = node_count});
    rivalry->epoch = FIRST_EPOCH;

    const struct map_shard *shard = &lab_map(rivalry->rack, 1)->shards[RIVAL_SHARD];
    uint64_t in_set = 0;
    for (uint32_t i = 0; i < shard->journal_set_size; i++) {
        rivalry->set[rivalry->set_size++] = shard->journal_set[i];
        in_set |= (uint64_t)1 << shard->journal_set[i];
    }
    for (rivalry->node = node_count; in_set >> rivalry->node & 1;) {
        rivalry->node--;
    }
    return rivalry;
}

static void ignore_record(void *context, const struct record *record)
{
}

static void begin(struct node_core *core, void *argument)
{
    struct rival *rival = argument;
    store_init(&rival->store, &(struct store_options){
                                  .ec = core->ec,
                                  .shard = RIVAL_SHARD,
                                  .epoch = rival->rivalry->epoch++,
                                  .cache = page_cache_create(MIB),
                                  .memtable_bytes = MIB,
                                  .visit_replayed = ignore_record,
                              });
}

struct rival *rival_create(struct rivalry *rivalry)
{
    struct rival *rival = MEMORY_NEW(struct rival);
    rival->rivalry = rivalry;
    lab_call(rivalry->rack, rivalry->node, begin, rival);
    return rival;
}

static int ask(struct rival *rival, rack_function function, uint64_t number)
{
    struct request request = {rival, .number = number};
    lab_call(rival->rivalry->rack, rival->rivalry->node, function, &request);
    return request.status;
}

static void take_over(struct node_core *core, void *argument)
{
    struct request *request = argument;
    struct error error;
    request->status = store_open(&request->rival->store, &error);
    if (request->status != 0) {
        log_info("the rival waits: %s", error.message);
    }
}

int rival_try_takeover(struct rival *rival)
{
    return ask(rival, take_over, 0);
}

struct rival *rival_take_over(struct rivalry *rivalry)
{
    struct rival *rival = rival_create(rivalry);
    for (uint64_t deadline = clock_now() + PATIENCE; rival_try_takeover(rival) != 0;) {
        CHECK(clock_now() < deadline);
        fiber_sleep(PATIENCE / 20);
    }
    return rival;
}

static int put_key(struct transaction *transaction, void *argument)
{
    const struct request *request = argument;
    uint8_t storage[1];
    struct wire_writer value = value_begin(storage, sizeof storage);
    struct key key;
    key_of_shard(&key, KEYS_REPLY, request->number, 0);
    transaction_put(transaction, &key, &value);
    return 0;
}

static void put(struct node_core *core, void *argument)
{
    struct request *request = argument;
    struct store *store = &request->rival->store;
    uint64_t sequence = 0;
    request->status = transaction_run(store, put_key, request, NEVER, &sequence);
    if (request->status == 0) {
        request->status = journal_wait(store->journal, sequence, clock_now() + PATIENCE);
    }
}

int rival_put(struct rival *rival, uint64_t number)
{
    return ask(rival, put, number);
}

static int find_key(struct transaction *transaction, void *argument)
{
    const struct request *request = argument;
    struct wire_reader value;
    struct key key;
    key_of_shard(&key, KEYS_REPLY, request->number, 0);
    return transaction_get(transaction, &key, &value) ? 0 : -ENOENT;
}

static void find(struct node_core *core, void *argument)
{
    struct request *request = argument;
    request->status =
        transaction_run(&request->rival->store, find_key, request, NEVER, &(uint64_t){0});
}

bool rival_has(struct rival *rival, uint64_t number)
{
    return ask(rival, find, number) == 0;
}

struct lab_chunks rivalry_journal(struct rivalry *rivalry)
{
    struct lab_chunks all = {0};
    struct lab_chunks newest = {0};
    for (uint32_t i = 0; i < rivalry->set_size; i++) {
        lab_list(rivalry->rack, rivalry->set[i], RIVAL_SHARD, CHUNK_CLASS_JOURNAL, &all);
    }
    for (size_t i = 0; i < all.count; i++) {
        uint64_t segment = all.chunks[i].address.name.segment;
        if (segment >= newest.chunks[0].address.name.segment) {
            newest.count = segment > newest.chunks[0].address.name.segment ? 0 : newest.count;
            newest.chunks[newest.count++] = all.chunks[i];
        }
    }
    return newest;
}

uint32_t rival_journal_blocks(const struct rival *rival)
{
    return journal_written_bytes(rival->store.journal) / BLOCK_BYTES;
}
