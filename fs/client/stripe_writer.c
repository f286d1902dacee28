#include "fs/client/stripe_writer.h"

#include "base/clock.h"
#include "base/memory.h"

// A busy writer reserves further and further ahead, up to this.
#define AHEAD_BLOCKS_MAX (8 * FS_IO_BLOCKS)

struct stripe_writer {
    struct table_link link;
    struct fs_client *client;
    uint32_t shard;
    struct pool *gathering; // the stripe that new writes may still join

    struct mutex reserving;
    struct reservation held; // the rows not used yet
    uint64_t used_at;
    uint32_t ahead_blocks;
    struct segment failed; // to tell the shard about; its id is 0 if there is none
};

// One stripe in the making. It lives on the stack of its first write.
struct pool {
    struct payload data;
    struct list members;
};

struct member {
    struct list_link link;
    struct landing *landing;
    struct event done;
    int status;
};

static struct stripe_writer *writer_for(struct fs_client *client, uint32_t shard)
{
    struct table_link *link = table_find(&client->writers, shard);
    if (link != NULL) {
        return CONTAINER_OF(link, struct stripe_writer, link);
    }
    struct stripe_writer *writer = MEMORY_NEW(struct stripe_writer);
    writer->client = client;
    writer->shard = shard;
    table_insert(&client->writers, &writer->link, shard);
    return writer;
}

void stripe_writer_forget(struct fs_client *client, uint32_t shard, uint64_t segment)
{
    struct stripe_writer *writer = writer_for(client, shard);
    if (writer->held.segment.id == segment) {
        writer->held.rows = 0;
    }
}

static void describe_failure(struct stripe_writer *writer, struct wire_writer *arguments)
{
    const struct segment *failed = &writer->failed;

    wire_put_u64(arguments, failed->id);
    for (uint32_t i = 0; i < segment_width(failed); i++) {
        if (!ec_drive_is_trusted(writer->client->ec, failed->pieces[i].drive)) {
            wire_put_u32(arguments, failed->pieces[i].drive);
        }
    }
    writer->failed = (struct segment){0};
}

static int reserve(struct stripe_writer *writer, struct effort *effort, uint32_t blocks)
{
    struct reservation *held = &writer->held;
    struct reservation fresh = {0};
    struct shard_call call;

    // A multiple of the present size leaves nothing over, if writes go on at that size.
    writer->ahead_blocks = (uint32_t)min_u64(2 * (uint64_t)writer->ahead_blocks, AHEAD_BLOCKS_MAX);
    writer->ahead_blocks = (uint32_t)max_u64(writer->ahead_blocks / blocks, 1) * blocks;

    shard_call_begin(&call, SHARD_RESERVE, shard_handle(writer->shard), NULL);
    wire_put_u32(&call.arguments, blocks);
    wire_put_u32(&call.arguments, writer->ahead_blocks);
    describe_failure(writer, &call.arguments);

    int status = effort_call(effort, &call);
    if (status == 0) {
        segment_decode(&call.rpc.results, &fresh.segment);
        fresh.first_row = wire_get_u32(&call.rpc.results);
        fresh.rows = wire_get_u32(&call.rpc.results);
    }
    status = shard_call_end(&call, status);
    if (status != 0) {
        return status;
    }
    if (fresh.segment.id == held->segment.id && fresh.first_row == held->first_row + held->rows) {
        held->rows += fresh.rows;
    } else {
        *held = fresh;
    }
    return 0;
}

static bool holds_enough(const struct stripe_writer *writer, uint32_t blocks)
{
    return (uint64_t)writer->held.rows * writer->held.segment.data_pieces >= blocks;
}

static int take_rows(struct stripe_writer *writer, struct effort *effort, uint32_t blocks,
                     struct reservation *rows)
{
    struct reservation *held = &writer->held;
    uint64_t idle_limit = cluster_view_failure_timeout(writer->client->view);
    int status = 0;

    mutex_lock(&writer->reserving);
    // The shard seals a segment that has gone quiet, and no write reaches a drive that is down.
    if (clock_now() > writer->used_at + idle_limit) {
        held->rows = 0;
        writer->ahead_blocks = 0;
    } else if (!segment_is_trusted(writer->client->ec, &held->segment)) {
        held->rows = 0;
    }
    while (status == 0 && !holds_enough(writer, blocks)) {
        status = reserve(writer, effort, blocks);
    }
    if (status == 0) {
        *rows = *held;
        rows->rows = (uint32_t)divide_up(blocks, held->segment.data_pieces);
        held->first_row += rows->rows;
        held->rows -= rows->rows;
        writer->used_at = clock_now();
    }
    mutex_unlock(&writer->reserving);
    return status;
}

static int write_pool(struct stripe_writer *writer, const struct payload *data,
                      struct landing *landing)
{
    uint32_t blocks = (uint32_t)divide_up(data->size, BLOCK_BYTES);
    struct effort effort;

    effort_begin(&effort, writer->client, NULL);
    for (;;) {
        struct wire_writer encoded = wire_writer(landing->stripe.data, PLACED_ENCODED_MAX);
        struct reservation rows;

        int status = take_rows(writer, &effort, blocks, &rows);
        if (status != 0) {
            return status;
        }
        if (placed_stripe_write(writer->client->ec, &rows, data, &encoded) == 0) {
            landing->stripe.size = encoded.size;
            landing->segment = rows.segment.id;
            return 0;
        }
        writer->failed = rows.segment;
        writer->ahead_blocks = 0;
        stripe_writer_forget(writer->client, writer->shard, rows.segment.id);
        status = effort_pause(&effort);
        if (status != 0) {
            return status;
        }
    }
}

static void add_to_pool(struct pool *pool, struct slice data, struct landing *landing)
{
    payload_append_zeros(&pool->data, round_up(pool->data.size, BLOCK_BYTES) - pool->data.size);
    *landing = (struct landing){.position = pool->data.size};
    payload_append(&pool->data, slice_share(data, 0, data.size));
}

static int lead_pool(struct stripe_writer *writer, struct slice data, struct landing *landing)
{
    struct pool pool = {0};

    add_to_pool(&pool, data, landing);
    if (data.size <= FS_IO_MAX / 2) {
        writer->gathering = &pool;
        fiber_gather();
        writer->gathering = writer->gathering == &pool ? NULL : writer->gathering;
    }
    landing->stripe = slice_allocate(PLACED_ENCODED_MAX);
    int status = write_pool(writer, &pool.data, landing);

    LIST_FOR_EACH (link, &pool.members) {
        struct member *member = CONTAINER_OF(link, struct member, link);
        member->landing->stripe = slice_share(landing->stripe, 0, landing->stripe.size);
        member->landing->segment = landing->segment;
        member->status = status;
        event_raise(&member->done);
    }
    payload_release(&pool.data);
    return status;
}

int stripe_writer_place(struct fs_client *client, uint32_t shard, struct slice data,
                        struct landing *landing)
{
    struct stripe_writer *writer = writer_for(client, shard);
    struct pool *pool = writer->gathering;

    if (pool == NULL || round_up(pool->data.size, BLOCK_BYTES) + data.size > FS_IO_MAX) {
        return lead_pool(writer, data, landing);
    }
    struct member member = {.landing = landing};
    add_to_pool(pool, data, landing);
    list_append(&pool->members, &member.link);
    event_wait_until(&member.done, NEVER);
    return member.status;
}
