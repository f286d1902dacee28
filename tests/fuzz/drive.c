#include "tests/fuzz/drive.h"

#include "base/memory.h"
#include "cluster/formation.h"
#include "cluster/stored.h"
#include "nvme/chunk_store.h"
#include "nvme/node_state.h"
#include "tests/fuzz/checksums.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"
#include "tests/support/memory_drive.h"

#define DRIVE_BYTES (300 * MIB) // enough for a second block of slots
#define BLOCKS_MAX 256
#define SHARD 3

// A drive that is mostly zeros, and so is cheap to copy for each input.
struct image {
    struct block_device device;
    size_t count;
    struct {
        uint64_t offset;
        struct slice bytes;
    } blocks[BLOCKS_MAX];
};

static struct image *image_of(struct block_device *device, uint64_t offset, size_t size)
{
    CHECK(offset % BLOCK_BYTES == 0 && size % BLOCK_BYTES == 0);
    CHECK(offset <= DRIVE_BYTES && size <= DRIVE_BYTES - offset);
    return CONTAINER_OF(device, struct image, device);
}

static int read_image(struct block_device *device, uint64_t offset, struct slice into)
{
    const struct image *image = image_of(device, offset, into.size);

    memset(into.data, 0, into.size);
    for (size_t i = 0; i < image->count; i++) {
        if (image->blocks[i].offset - offset < into.size) {
            memcpy(into.data + (image->blocks[i].offset - offset), image->blocks[i].bytes.data,
                   BLOCK_BYTES);
        }
    }
    return 0;
}

static int write_image(struct block_device *device, uint64_t offset, const struct payload *payload)
{
    struct image *image = image_of(device, offset, payload->size);

    for (size_t done = 0; done < payload->size; done += BLOCK_BYTES) {
        size_t i = 0;
        while (i < image->count && image->blocks[i].offset != offset + done) {
            i++;
        }
        if (i == BLOCKS_MAX) {
            return -EIO;
        }
        image->count = max_u64(image->count, i + 1);
        slice_release(&image->blocks[i].bytes);
        image->blocks[i].offset = offset + done;
        image->blocks[i].bytes = slice_allocate(BLOCK_BYTES);
        payload_copy_out(payload, done, image->blocks[i].bytes.data, BLOCK_BYTES);
    }
    return 0;
}

// Does to a drive's chunks what shards would.
static void use_chunks(struct chunk_store *store, uint64_t segment)
{
    struct chunk_address address = {.name = {.segment = segment, .shard = SHARD}};
    struct chunk_listing listings[4];
    struct slice block = slice_allocate(BLOCK_BYTES);
    uint32_t cursor = 0;
    uint64_t repairs = 0;

    int count = chunk_store_list(store, SHARD, UINT32_MAX, &cursor, listings, 4);
    for (int i = 0; i < count; i++) {
        chunk_store_read(store, listings[i].address, 0, block);
        chunk_store_free(store, listings[i].address, 2);
    }
    chunk_store_fence(store, SHARD, 2);
    chunk_store_create(store, address.name, CHUNK_CLASS_JOURNAL, 2, &address.slot);
    chunk_store_scrub(store, &repairs);
    struct chunk_usage usage = chunk_store_usage(store);
    CHECK(usage.free <= usage.total);
    slice_release(&block);
}

// Does to a drive what a node does as it starts.
static void use_drive(const struct drive *drive, uint64_t segment)
{
    struct node_state *state = node_state_open(drive, 1);
    struct chunk_store *store = NULL;
    struct stored stored;
    struct error error;

    if (stored_load(state, &stored, &error) == 0) {
        stored_save(&stored);
        stored_release(&stored);
    }
    node_state_close(state);
    if (chunk_store_open(drive, &store, &error) == 0) {
        use_chunks(store, segment);
        chunk_store_close(store);
    }
}

static void store_state(const struct drive *drive)
{
    struct node_state *state = node_state_open(drive, 1);
    struct stored stored = stored_first(state, sample_map(), 1);

    stored_put_entry(&stored, stored.first_index, stored.term, "change", strlen("change"));
    CHECK_EQ(stored_save(&stored), 0);
    CHECK_EQ(node_state_write(state, NODE_RECORD_IDENTITY, "key", strlen("key")), 0);
    stored_release(&stored);
    node_state_close(state);
}

static const struct image *healthy_image(void)
{
    static const struct block_operations operations = {.read = read_image, .write = write_image};
    static struct image image = {.device = {&operations, DRIVE_BYTES, .sector_bytes = 512}};

    if (image.count == 0) {
        fuzz_checksums_flatten();
        struct drive drive = test_claim_drive(&image.device, 1);
        store_state(&drive);
        use_drive(&drive, 1);
    }
    return &image;
}

static bool is_copy(const struct image *image, size_t a, size_t b)
{
    return memcmp(image->blocks[a].bytes.data, image->blocks[b].bytes.data, BLOCK_BYTES) == 0;
}

void drive_run(struct wire_reader input)
{
    const struct image *healthy = healthy_image();
    struct image *image = memory_duplicate(healthy, sizeof *image);
    size_t chosen = wire_get_u8(&input) % image->count;
    uint8_t spared = wire_get_u8(&input);
    size_t copy = 0;

    for (size_t i = 0; i < image->count; i++) {
        struct slice *block = &image->blocks[i].bytes;
        if (is_copy(healthy, i, chosen) && (spared >> copy++ % 8 & 1) == 0) {
            struct wire_reader damage = input;
            *block = slice_copy(block->data, BLOCK_BYTES);
            wire_get_bytes(&damage, block->data, min_u64(input.remaining, BLOCK_BYTES));
        } else {
            *block = slice_share(*block, 0, BLOCK_BYTES);
        }
    }

    struct drive drive;
    struct error error;
    if (drive_open(&image->device, &drive, &error) == 0) {
        use_drive(&drive, 2);
    }
    for (size_t i = 0; i < image->count; i++) {
        slice_release(&image->blocks[i].bytes);
    }
    free(image);
}

// Each different block, without the zeros at its end.
void drive_seed(void)
{
    const struct image *image = healthy_image();

    for (size_t i = 0; i < image->count; i++) {
        uint8_t bytes[2 + BLOCK_BYTES] = {i};
        size_t size = sizeof bytes;
        size_t first = 0;

        memcpy(bytes + 2, image->blocks[i].bytes.data, BLOCK_BYTES);
        while (size > 2 && bytes[size - 1] == 0) {
            size--;
        }
        while (!is_copy(image, first, i)) {
            first++;
        }
        if (first == i) {
            fuzz_emit(bytes, min_u64(size + 16, sizeof bytes));
        }
    }
}
