// Drives in sparse memory.
//
// A request takes effect when its event fires, so requests overtake each other. Until then a write
// is in flight, and a stop of its machine tears it.
#include <stdio.h>

#include "base/memory.h"
#include "tests/sim/world/internal.h"

#define LEAF_BLOCKS 512
#define ANY_OFFSET UINT64_MAX

struct leaf {
    uint8_t *blocks[LEAF_BLOCKS]; // NULL reads as zeros
    bool spoiled[LEAF_BLOCKS];
};

struct sim_drive {
    struct block_device device;
    struct list_link link;
    struct sim_machine *machine;
    struct sim_drive_faults faults;
    uint64_t next_write_delay;
    uint64_t delayed_offset;
    struct list requests;
    struct leaf **leaves;
    size_t leaf_count;
};

struct request {
    struct sim_event completion;
    uint64_t delay;
    struct list_link link;
    struct sim_drive *drive;
    struct sim_core *core;
    struct fiber *fiber;
    uint64_t offset;
    const struct payload *payload; // of a write; its fiber waits for as long as the request lives
    struct slice into;             // of a read
    bool ended;
    int status;
};

static const uint8_t zeros[BLOCK_BYTES];

static struct leaf *find_leaf(const struct sim_drive *drive, uint64_t offset)
{
    return drive->leaves[offset / BLOCK_BYTES / LEAF_BLOCKS];
}

static size_t place_in_leaf(uint64_t offset)
{
    return offset / BLOCK_BYTES % LEAF_BLOCKS;
}

static struct leaf *make_leaf(struct sim_drive *drive, uint64_t offset)
{
    struct leaf **leaf = &drive->leaves[offset / BLOCK_BYTES / LEAF_BLOCKS];
    if (*leaf == NULL) {
        *leaf = MEMORY_NEW(struct leaf);
    }
    return *leaf;
}

// Returns the byte at `offset`, with the rest of its block behind it.
static const uint8_t *bytes_to_read(const struct sim_drive *drive, uint64_t offset)
{
    const struct leaf *leaf = find_leaf(drive, offset);
    const uint8_t *block = leaf != NULL ? leaf->blocks[place_in_leaf(offset)] : NULL;
    return (block != NULL ? block : zeros) + offset % BLOCK_BYTES;
}

static uint8_t *bytes_to_write(struct sim_drive *drive, uint64_t offset)
{
    struct leaf *leaf = make_leaf(drive, offset);
    uint8_t **block = &leaf->blocks[place_in_leaf(offset)];
    if (*block == NULL) {
        *block = memory_zeroed(1, BLOCK_BYTES);
    }
    leaf->spoiled[place_in_leaf(offset)] = false;
    return *block + offset % BLOCK_BYTES;
}

static bool is_blank(const uint8_t *block)
{
    for (size_t i = 0; i < BLOCK_BYTES; i += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, block + i, sizeof word);
        if (word != 0) {
            return false;
        }
    }
    return true;
}

void sim_drive_peek(struct sim_drive *drive, uint64_t offset, void *into, size_t size)
{
    ASSERT(offset + size <= drive->device.size_bytes);
    for (size_t done = 0; done < size;) {
        size_t part = min_u64(size - done, BLOCK_BYTES - (offset + done) % BLOCK_BYTES);
        memcpy((uint8_t *)into + done, bytes_to_read(drive, offset + done), part);
        done += part;
    }
}

void sim_drive_poke(struct sim_drive *drive, uint64_t offset, const void *bytes, size_t size)
{
    ASSERT(offset + size <= drive->device.size_bytes);
    for (size_t done = 0; done < size;) {
        size_t part = min_u64(size - done, BLOCK_BYTES - (offset + done) % BLOCK_BYTES);
        memcpy(bytes_to_write(drive, offset + done), (const uint8_t *)bytes + done, part);
        done += part;
    }
}

static void store(struct sim_drive *drive, uint64_t offset, const struct payload *payload)
{
    const struct slice *slices = payload_slices(payload);
    for (size_t i = 0; i < payload->count; i++) {
        sim_drive_poke(drive, offset, slices[i].data, slices[i].size);
        sim_digest_bytes(drive->machine->sim, slices[i].data, slices[i].size);
        offset += slices[i].size;
    }
}

// Plain coin tosses would almost never leave a long write whole, untouched or with one bad sector,
// so each tear first picks its odds.
static void tear(struct request *request)
{
    static const uint32_t new_odds[] = {0, 100, 500, 900, 1000, 1000};
    static const uint32_t garbage_odds[] = {0, 0, 0, 30, 300};
    struct sim_drive *drive = request->drive;
    struct sim *sim = drive->machine->sim;
    size_t sector = drive->device.sector_bytes;
    uint32_t new_permille = new_odds[random_below(&sim->random, ARRAY_LENGTH(new_odds))];
    uint32_t garbage_permille =
        garbage_odds[random_below(&sim->random, ARRAY_LENGTH(garbage_odds))];
    size_t reached = request->payload->size;
    if (sim_chance(sim, 300)) {
        reached = random_below(&sim->random, reached / sector + 1) * sector;
    }

    for (size_t done = 0; done < reached; done += sector) {
        if (sim_chance(sim, garbage_permille)) {
            sim_fill(sim, bytes_to_write(drive, request->offset + done), sector);
        } else if (sim_chance(sim, new_permille)) {
            uint8_t *bytes = bytes_to_write(drive, request->offset + done);
            payload_copy_out(request->payload, done, bytes, sector);
        }
    }
    sim->counters.torn_writes++;
}

static bool is_spared(const struct sim_drive *drive, uint64_t offset, size_t size)
{
    const struct sim_drive_faults *faults = &drive->faults;
    return offset < faults->spared_offset + faults->spared_bytes &&
           offset + size > faults->spared_offset;
}

// Returns the offset of a block that is neither all zeros nor spared, or -ENOENT.
static int64_t pick_used_block(struct sim_drive *drive)
{
    struct random *random = &drive->machine->sim->random;
    int64_t chosen = -ENOENT;
    uint64_t candidates = 0;
    for (size_t i = 0; i < drive->leaf_count; i++) {
        for (size_t place = 0; drive->leaves[i] != NULL && place < LEAF_BLOCKS; place++) {
            const uint8_t *block = drive->leaves[i]->blocks[place];
            uint64_t offset = (i * LEAF_BLOCKS + place) * BLOCK_BYTES;
            if (block != NULL && !is_spared(drive, offset, BLOCK_BYTES) && !is_blank(block) &&
                random_below(random, ++candidates) == 0) {
                chosen = (int64_t)offset;
            }
        }
    }
    return chosen;
}

// Returns a negative number if the write lands nowhere.
static int64_t pick_wrong_place(struct sim_drive *drive, size_t size)
{
    int64_t used = pick_used_block(drive);
    uint64_t offset = min_u64(used >= 0 ? used : 0, drive->device.size_bytes - size);
    return is_spared(drive, offset, size) ? -ENOENT : (int64_t)offset;
}

static int perform_write(struct request *request)
{
    struct sim_drive *drive = request->drive;
    struct sim *sim = drive->machine->sim;
    sim->counters.drive_writes++;
    sim->counters.drive_bytes_written += request->payload->size;
    if (sim_chance(sim, drive->faults.write_error_permille)) {
        tear(request);
        return -EIO;
    }
    size_t size = request->payload->size;
    int64_t offset = (int64_t)request->offset;
    if (!is_spared(drive, offset, size)) {
        if (sim_chance(sim, drive->faults.lost_write_permille)) {
            sim->counters.lost_writes++;
            return 0;
        }
        if (sim_chance(sim, drive->faults.misdirected_write_permille)) {
            offset = pick_wrong_place(drive, size);
            sim->counters.misdirected_writes++;
        }
    }
    if (offset >= 0) {
        store(drive, offset, request->payload);
    }
    return 0;
}

static int perform_read(struct request *request)
{
    struct sim_drive *drive = request->drive;
    struct sim *sim = drive->machine->sim;
    sim->counters.drive_reads++;
    bool failed = sim_chance(sim, drive->faults.read_error_permille);
    for (size_t done = 0; done < request->into.size; done += BLOCK_BYTES) {
        const struct leaf *leaf = find_leaf(drive, request->offset + done);
        failed |= leaf != NULL && leaf->spoiled[place_in_leaf(request->offset + done)];
    }
    if (failed) {
        memset(request->into.data, (int)random_below(&sim->random, 256), request->into.size);
        return -EIO;
    }
    sim_drive_peek(drive, request->offset, request->into.data, request->into.size);
    return 0;
}

static void complete(struct sim_event *event)
{
    struct request *request = CONTAINER_OF(event, struct request, completion);
    struct sim_drive *drive = request->drive;
    if (drive->faults.vanished) {
        request->status = -ENODEV;
    } else if (drive->faults.hung) {
        return;
    } else {
        request->status = request->payload != NULL ? perform_write(request) : perform_read(request);
    }
    drive->machine->failed_requests += request->status != 0;
    list_remove(&drive->requests, &request->link);
    request->ended = true;
    machine_wake(request->core, request->fiber);
}

static void schedule_completion(struct request *request)
{
    struct sim *sim = request->drive->machine->sim;
    uint64_t latency = sim_draw_delay(sim, &sim->conditions.drive);
    sim_after(sim, &request->completion,
              latency + request->delay + request->drive->faults.extra_latency);
}

static int submit(struct block_device *device, uint64_t offset, const struct payload *payload,
                  struct slice into)
{
    struct sim_drive *drive = CONTAINER_OF(device, struct sim_drive, device);
    struct sim_machine *machine = drive->machine;
    size_t size = payload != NULL ? payload->size : into.size;
    ASSERT(machine_current_core()->machine == machine);
    ASSERT(offset % BLOCK_BYTES == 0 && size % BLOCK_BYTES == 0);
    if (offset > device->size_bytes || size > device->size_bytes - offset) {
        return -EINVAL;
    }
    if (payload != NULL && machine->writes_until_power_cut > 0) {
        machine->writes_until_power_cut--;
        if (machine->writes_until_power_cut == 0) {
            sim_after(machine->sim, &machine->power_cut, 0);
        }
    }

    struct request *request = memory_allocate(sizeof *request);
    *request = (struct request){
        .completion.fire = complete,
        .drive = drive,
        .core = machine_current_core(),
        .offset = offset,
        .payload = payload,
        .into = into,
    };
    if (payload != NULL &&
        (drive->delayed_offset == ANY_OFFSET || drive->delayed_offset == offset)) {
        request->delay = drive->next_write_delay;
        drive->next_write_delay = 0;
    }
    list_append(&drive->requests, &request->link);
    schedule_completion(request);
    while (!request->ended) {
        machine_park(&request->fiber, NEVER);
    }
    int status = request->status;
    free(request);
    return status;
}

static int read_blocks(struct block_device *device, uint64_t offset, struct slice into)
{
    return submit(device, offset, NULL, into);
}

static int write_blocks(struct block_device *device, uint64_t offset, const struct payload *payload)
{
    return submit(device, offset, payload, (struct slice){0});
}

void drives_stop(struct sim_machine *machine)
{
    LIST_FOR_EACH (drive_link, &machine->drives) {
        struct sim_drive *drive = CONTAINER_OF(drive_link, struct sim_drive, link);
        for (struct list_link *link; (link = list_take_first(&drive->requests)) != NULL;) {
            struct request *request = CONTAINER_OF(link, struct request, link);
            sim_event_cancel(&machine->sim->queue, &request->completion);
            if (request->payload != NULL && !drive->faults.vanished) {
                tear(request);
            }
            free(request);
        }
    }
}

struct sim_drive *sim_drive_create(struct sim_machine *machine, uint64_t size_bytes,
                                   uint32_t sector_bytes)
{
    static const struct block_operations operations = {.read = read_blocks, .write = write_blocks};
    ASSERT(size_bytes % BLOCK_BYTES == 0 && BLOCK_BYTES % sector_bytes == 0);
    struct sim_drive *drive = MEMORY_NEW(struct sim_drive);
    drive->machine = machine;
    drive->leaf_count = divide_up(size_bytes / BLOCK_BYTES, LEAF_BLOCKS);
    drive->leaves = memory_zeroed(drive->leaf_count, sizeof *drive->leaves);
    list_append(&machine->drives, &drive->link);

    struct block_device *device = &drive->device;
    unsigned number = ++machine->drives_made;
    device->operations = &operations;
    device->size_bytes = size_bytes;
    device->sector_bytes = sector_bytes;
    snprintf(device->name, sizeof device->name, "%s/drive%u", machine->name, number);
    snprintf(device->serial, sizeof device->serial, "SIM-%u-%u", machine->index + 1, number);
    snprintf(device->model, sizeof device->model, "Simulated drive");
    return drive;
}

struct block_device *sim_drive_device(struct sim_drive *drive)
{
    return &drive->device;
}

void sim_drive_move(struct sim_drive *drive, struct sim_machine *machine)
{
    ASSERT(!sim_machine_is_up(drive->machine));
    list_remove(&drive->machine->drives, &drive->link);
    list_append(&machine->drives, &drive->link);
    drive->machine = machine;
}

void sim_drive_set_faults(struct sim_drive *drive, struct sim_drive_faults faults)
{
    drive->faults = faults;
    LIST_FOR_EACH (link, &drive->requests) {
        schedule_completion(CONTAINER_OF(link, struct request, link));
    }
}

void sim_drive_delay_next_write(struct sim_drive *drive, uint64_t delay)
{
    sim_drive_delay_write_at(drive, ANY_OFFSET, delay);
}

void sim_drive_delay_write_at(struct sim_drive *drive, uint64_t offset, uint64_t delay)
{
    drive->delayed_offset = offset;
    drive->next_write_delay = delay;
}

int64_t sim_drive_rot(struct sim_drive *drive)
{
    struct sim *sim = drive->machine->sim;
    int64_t chosen = pick_used_block(drive);
    if (chosen >= 0) {
        chosen += (int64_t)random_below(&sim->random, BLOCK_BYTES);
        *bytes_to_write(drive, chosen) ^= 1 << random_below(&sim->random, 8);
    }
    return chosen;
}

void sim_drive_spoil(struct sim_drive *drive, uint64_t offset)
{
    ASSERT(offset < drive->device.size_bytes);
    make_leaf(drive, offset)->spoiled[place_in_leaf(offset)] = true;
}

void sim_drive_wipe(struct sim_drive *drive)
{
    for (size_t i = 0; i < drive->leaf_count; i++) {
        for (size_t place = 0; drive->leaves[i] != NULL && place < LEAF_BLOCKS; place++) {
            free(drive->leaves[i]->blocks[place]);
        }
        free(drive->leaves[i]);
        drive->leaves[i] = NULL;
    }
}
