#include "tests/sim/ballast.h"

#include "base/memory.h"
#include "ec/chunk.h"

#define UNUSED_SHARD 60000

struct hold {
    struct rack *rack;
    uint32_t drive;
    uint32_t free_chunks;
    struct chunk *chunks;
    size_t count;
};

struct ballast {
    uint32_t count;
    struct hold holds[];
};

static void free_chunks(struct node_core *core, struct hold *hold, size_t count)
{
    for (; count > 0 && hold->count > 0; count--) {
        hold->count--;
        while (chunk_free(core->ec, hold->chunks[hold->count], 1) != 0) {
            fiber_sleep(10 * MILLISECOND);
        }
    }
}

static void load(struct node_core *core, void *argument)
{
    struct hold *hold = argument;
    for (int status = 0; status != -ENOSPC;) {
        struct chunk chunk = {hold->drive, .address.name.shard = UNUSED_SHARD};
        chunk.address.name.segment = random_next(random_of_core()) | 1;
        status = chunk_create(core->ec, &chunk, CHUNK_CLASS_DATA, 1);
        if (status == 0) {
            hold->chunks = memory_grow(hold->chunks, hold->count, sizeof chunk);
            hold->chunks[hold->count++] = chunk;
        } else if (status != -ENOSPC) {
            fiber_sleep(10 * MILLISECOND);
        }
    }
    free_chunks(core, hold, hold->free_chunks);
}

static void drop(struct node_core *core, void *argument)
{
    free_chunks(core, argument, SIZE_MAX);
}

static void on_host(struct hold *hold, rack_function function)
{
    uint32_t host = rack_host_of(hold->rack, hold->drive);
    if (host != 0 && !rack_call(hold->rack, host, 0, function, hold)) {
        sim_fail("node%u is down, and its ballast out of reach", host);
    }
}

static void load_hold(void *argument)
{
    struct hold *hold = argument;
    uint32_t host = rack_host_of(hold->rack, hold->drive);
    if (host != 0 && rack_node(hold->rack, host) != NULL) {
        on_host(hold, load);
    }
}

static void drop_hold(void *argument)
{
    struct hold *hold = argument;
    on_host(hold, drop);
    free(hold->chunks);
}

struct ballast *ballast_load(struct rack *rack, uint32_t free_chunks)
{
    uint32_t count = rack_drive_count(rack);
    struct ballast *ballast = memory_zeroed(1, sizeof *ballast + count * sizeof(struct hold));
    ballast->count = count;
    for (uint32_t i = 0; i < count; i++) {
        ballast->holds[i] = (struct hold){rack, .drive = i + 1, .free_chunks = free_chunks};
    }
    fiber_for_each(load_hold, ballast->holds, count, sizeof(struct hold));
    return ballast;
}

void ballast_drop(struct ballast *ballast)
{
    fiber_for_each(drop_hold, ballast->holds, ballast->count, sizeof(struct hold));
    free(ballast);
}
