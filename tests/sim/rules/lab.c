#include "tests/sim/rules/lab.h"

#include "fs/shard/protocol.h"
#include "nvme/layout.h"
#include "tests/sim/rack_changes.h"

#define POLL (100 * MILLISECOND)

struct listing {
    uint32_t drive;
    uint32_t shard;
    enum chunk_class class;
    struct lab_chunks *found;
};

struct file_call {
    struct twin *twin;
    const char *name;
    uint64_t offset;
    uint64_t size;
    int status;
};

void lab_call(struct rack *rack, uint32_t node, rack_function function, void *argument)
{
    CHECK(rack_call(rack, node, 0, function, argument));
}

const struct cluster_map *lab_map(struct rack *rack, uint32_t node)
{
    return cluster_view_map(rack_node(rack, node)->cores[0].view);
}

uint32_t lab_owner_of(struct rack *rack, struct fs_handle file)
{
    uint32_t node = 1;
    while (rack_node(rack, node) == NULL) {
        node++;
    }
    return lab_map(rack, node)->shards[inode_shard(file.inode)].owner;
}

uint32_t lab_bystander(struct rack *rack, struct fs_handle file, uint32_t index)
{
    return (lab_owner_of(rack, file) + index) % rack_node_count(rack) + 1;
}

void lab_restart(struct rack *rack, uint32_t node)
{
    sim_machine_crash(rack_machine(rack, node));
    rack_start_node(rack, node);
    rack_wait_until_healthy(rack);
}

static int note_chunk(void *context, struct chunk chunk)
{
    struct lab_chunks *found = context;
    CHECK(found->count < LAB_CHUNKS_MAX);
    found->chunks[found->count++] = chunk;
    return 0;
}

static void list(struct node_core *core, void *argument)
{
    const struct listing *listing = argument;
    CHECK_EQ(chunk_list(core->ec, listing->drive, listing->shard, 1U << listing->class, note_chunk,
                        listing->found),
             0);
}

void lab_list(struct rack *rack, uint32_t drive, uint32_t shard, enum chunk_class class,
              struct lab_chunks *found)
{
    lab_call(rack, rack_host_of(rack, drive), list, &(struct listing){drive, shard, class, found});
}

uint64_t lab_offset(struct rack *rack, struct chunk chunk, uint32_t block)
{
    struct layout layout =
        layout_plan(rack_shape(rack)->drive_bytes, rack_shape(rack)->chunk_bytes);
    return layout_slot_offset(&layout, chunk.address.slot) + (uint64_t)block * BLOCK_BYTES;
}

void lab_rot_data(struct rack *rack, uint32_t drive)
{
    struct lab_chunks found = {0};
    for (uint32_t shard = 0; shard < lab_map(rack, rack_host_of(rack, drive))->shard_count;
         shard++) {
        lab_list(rack, drive, shard, CHUNK_CLASS_DATA, &found);
    }
    for (size_t i = 0; i < found.count; i++) {
        for (uint32_t block = 0; block < rack_shape(rack)->chunk_bytes / BLOCK_BYTES; block++) {
            uint64_t offset = lab_offset(rack, found.chunks[i], block) + drive;
            uint8_t byte = 0;
            sim_drive_peek(rack_drive(rack, drive), offset, &byte, 1);
            byte ^= 1;
            sim_drive_poke(rack_drive(rack, drive), offset, &byte, 1);
        }
    }
}

void lab_await_tolerance(struct rack *rack, uint32_t node, uint32_t tolerance)
{
    struct cluster_status status;
    do {
        fiber_sleep(POLL);
        CHECK(rack_status(rack, node, &status));
        cluster_status_release(&status);
    } while (status.leader == 0 || status.failures_tolerated != tolerance);
}

struct scrub_totals lab_scrub(struct rack *rack, uint32_t node)
{
    uint64_t before = lab_map(rack, node)->scrub_round;
    CHECK_EQ(rack_change(rack, (struct cluster_change){.type = CLUSTER_START_SCRUB}, NULL), 0);
    while (lab_map(rack, node)->scrub_round == before ||
           lab_map(rack, node)->scrub_finished_at == 0) {
        fiber_sleep(POLL);
    }
    return lab_map(rack, node)->scrub_totals;
}

static void create(struct node_core *core, void *argument)
{
    const struct file_call *call = argument;
    twin_create(core, call->twin, call->name, call->size);
}

void lab_create(struct rack *rack, uint32_t node, struct twin *twin, const char *name,
                uint64_t capacity)
{
    lab_call(rack, node, create, &(struct file_call){twin, .name = name, .size = capacity});
}

static void write_range(struct node_core *core, void *argument)
{
    struct file_call *call = argument;
    for (uint64_t done = 0; done < call->size && call->status == 0; done += FS_IO_MAX) {
        call->status = twin_write(core, call->twin, call->offset + done,
                                  min_u64(call->size - done, FS_IO_MAX));
    }
}

int lab_write(struct rack *rack, uint32_t node, struct twin *twin, uint64_t offset, uint64_t size)
{
    struct file_call call = {twin, .offset = offset, .size = size};
    lab_call(rack, node, write_range, &call);
    return call.status;
}

static void truncate_file(struct node_core *core, void *argument)
{
    const struct file_call *call = argument;
    twin_truncate(core, call->twin, call->size);
}

void lab_truncate(struct rack *rack, uint32_t node, struct twin *twin, uint64_t size)
{
    lab_call(rack, node, truncate_file, &(struct file_call){twin, .size = size});
}
