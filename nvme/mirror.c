#include "nvme/mirror.h"

#include "base/hash.h"
#include "base/sync.h"
#include "base/wire.h"

#define CHECKSUM_BYTES 4

// One zone's part in a read or a write.
struct copy {
    const struct mirror *mirror;
    size_t zone;
    size_t capacity;
    struct slice bytes;
    uint64_t generation;
    uint32_t checksum;
    uint32_t body_bytes;
    int result;
};

static uint64_t copy_offset(const struct copy *copy)
{
    return copy->mirror->drive->label.layout.zone_offsets[copy->zone] + copy->mirror->offset;
}

// The seed rejects what an earlier claim left behind, and writes that landed in the wrong place.
static uint32_t checksum_of(const struct mirror *mirror, struct slice bytes, size_t body_bytes)
{
    uint8_t seed[DRIVE_ID_BYTES + sizeof mirror->offset];
    struct wire_writer writer = wire_writer(seed, sizeof seed);
    wire_put_bytes(&writer, mirror->drive->label.identity.uuid, DRIVE_ID_BYTES);
    wire_put_u32(&writer, mirror->offset);
    return hash_crc32c(hash_crc32c(0, seed, sizeof seed), bytes.data + CHECKSUM_BYTES,
                       MIRROR_HEADER_BYTES - CHECKSUM_BYTES + body_bytes);
}

static int fetch_copy(struct copy *copy, size_t size)
{
    slice_release(&copy->bytes);
    copy->bytes = slice_allocate(round_up(size, BLOCK_BYTES));
    return block_read(copy->mirror->drive->device, copy_offset(copy), copy->bytes) < 0 ? -EIO : 0;
}

static int load_copy(struct copy *copy)
{
    if (fetch_copy(copy, BLOCK_BYTES) < 0) {
        return -EIO;
    }
    struct wire_reader reader = wire_reader(copy->bytes.data, MIRROR_HEADER_BYTES);
    copy->checksum = wire_get_u32(&reader);
    copy->body_bytes = wire_get_u32(&reader);
    copy->generation = wire_get_u64(&reader);

    size_t size = (size_t)MIRROR_HEADER_BYTES + copy->body_bytes;
    if (size > copy->capacity) {
        return -EBADMSG;
    }
    if (size > BLOCK_BYTES && fetch_copy(copy, size) < 0) {
        return -EIO;
    }
    bool valid = checksum_of(copy->mirror, copy->bytes, copy->body_bytes) == copy->checksum;
    return valid ? 0 : -EBADMSG;
}

static void read_copy(void *argument)
{
    struct copy *copy = argument;
    copy->result = load_copy(copy);
}

static bool copy_equals(const struct copy *copy, const struct copy *valid)
{
    return copy->result == 0 && copy->generation == valid->generation &&
           copy->checksum == valid->checksum;
}

int mirror_read(struct mirror *mirror, size_t capacity, struct mirror_value *value)
{
    struct copy copies[LAYOUT_ZONES];
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        copies[zone] = (struct copy){.mirror = mirror, .zone = zone, .capacity = capacity};
    }
    fiber_for_each(read_copy, copies, LAYOUT_ZONES, sizeof copies[0]);

    const struct copy *newest = NULL;
    int failure = -EBADMSG;
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        const struct copy *copy = &copies[zone];
        if (copy->result == -EIO) {
            failure = -EIO;
        } else if (copy->result == 0 && (newest == NULL || copy->generation > newest->generation)) {
            newest = copy;
        }
    }

    *value = (struct mirror_value){0};
    if (newest != NULL) {
        value->generation = newest->generation;
        value->body = slice_share(newest->bytes, MIRROR_HEADER_BYTES, newest->body_bytes);
        value->whole = true;
        for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
            value->whole = value->whole && copy_equals(&copies[zone], newest);
        }
        mirror->middle_last = !value->whole && copy_equals(&copies[LAYOUT_MIDDLE_ZONE], newest);
    }
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        slice_release(&copies[zone].bytes);
    }
    return newest != NULL ? 0 : failure;
}

static void write_copy(void *argument)
{
    struct copy *copy = argument;
    copy->result = block_write_slice(copy->mirror->drive->device, copy_offset(copy), copy->bytes);
}

static int write_round(const struct mirror *mirror, struct slice blocks, bool middle)
{
    if (middle) {
        struct copy copy = {.mirror = mirror, .zone = LAYOUT_MIDDLE_ZONE, .bytes = blocks};
        write_copy(&copy);
        return copy.result;
    }
    struct copy outer[] = {
        {.mirror = mirror, .zone = 0, .bytes = blocks},
        {.mirror = mirror, .zone = LAYOUT_ZONES - 1, .bytes = blocks},
    };
    fiber_for_each(write_copy, outer, ARRAY_LENGTH(outer), sizeof outer[0]);
    return outer[0].result < 0 ? outer[0].result : outer[1].result;
}

int mirror_write_blocks(struct mirror *mirror, struct slice blocks)
{
    int result = write_round(mirror, blocks, !mirror->middle_last);
    if (result < 0) {
        return result;
    }
    result = write_round(mirror, blocks, mirror->middle_last);
    if (result < 0) {
        // Only the first round's copies are sure to be good, so they must go last next time.
        mirror->middle_last = !mirror->middle_last;
        return result;
    }
    mirror->middle_last = false;
    return 0;
}

int mirror_write(struct mirror *mirror, uint64_t generation, const void *body, size_t size)
{
    struct slice blocks = slice_allocate(round_up(MIRROR_HEADER_BYTES + size, BLOCK_BYTES));
    struct wire_writer writer = wire_writer(blocks.data, blocks.size);
    wire_put_zeros(&writer, CHECKSUM_BYTES);
    wire_put_u32(&writer, size);
    wire_put_u64(&writer, generation);
    wire_put_bytes(&writer, body, size);
    wire_put_zeros(&writer, blocks.size - writer.size);

    writer = wire_writer(blocks.data, CHECKSUM_BYTES);
    wire_put_u32(&writer, checksum_of(mirror, blocks, size));

    int result = mirror_write_blocks(mirror, blocks);
    slice_release(&blocks);
    return result;
}
