#include "tests/support/memory_drive.h"

#include <string.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "base/memory.h"

#define SECTOR_BYTES 512

static struct memory_drive *drive_of(struct block_device *device, uint64_t offset, size_t size)
{
    CHECK(offset % BLOCK_BYTES == 0 && size % BLOCK_BYTES == 0 && size > 0);
    CHECK(offset + size <= device->size_bytes);
    return CONTAINER_OF(device, struct memory_drive, device);
}

static void take_time(struct memory_drive *drive, uint64_t offset)
{
    fiber_yield();
    while (offset >= drive->held_from && offset < drive->held_until) {
        fiber_sleep(MILLISECOND);
    }
}

static void fill_with_garbage(struct memory_drive *drive, uint64_t offset, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t garbage = random_next(&drive->random);
        memcpy(drive->bytes + offset + at, &garbage, sizeof garbage);
    }
}

static void tear_write(struct memory_drive *drive, uint64_t offset, const struct payload *payload)
{
    enum tear tear = drive->tear;
    for (size_t at = 0; at < payload->size; at += SECTOR_BYTES) {
        if (drive->tear == TEAR_EACH_SECTOR || (drive->tear == TEAR_EACH_WRITE && at == 0)) {
            tear = random_below(&drive->random, TEAR_GARBAGE + 1);
        }
        if (tear == TEAR_NEW) {
            payload_copy_out(payload, at, drive->bytes + offset + at, SECTOR_BYTES);
        } else if (tear == TEAR_GARBAGE) {
            fill_with_garbage(drive, offset + at, SECTOR_BYTES);
        }
    }
}

static int read_drive(struct block_device *device, uint64_t offset, struct slice into)
{
    struct memory_drive *drive = drive_of(device, offset, into.size);
    take_time(drive, offset);
    if (drive->dead || (drive->unreadable >= offset && drive->unreadable < offset + into.size)) {
        return -EIO;
    }
    memcpy(into.data, drive->bytes + offset, into.size);
    return 0;
}

static int write_drive(struct block_device *device, uint64_t offset, const struct payload *payload)
{
    struct memory_drive *drive = drive_of(device, offset, payload->size);
    if (drive->dead || drive->read_only) {
        return -EIO;
    }
    uint64_t number = ++drive->writes;
    drive->bytes_written += payload->size;
    take_time(drive, offset);

    if (number == drive->cut_at) {
        drive->dead = true;
    }
    bool fails = drive->fail_at != 0 && (number == drive->fail_at || number == drive->fail_at + 1);
    if (drive->dead || fails) {
        tear_write(drive, offset, payload);
        return -EIO;
    }
    payload_copy_out(payload, 0, drive->bytes + offset, payload->size);
    return 0;
}

static const struct block_operations operations = {.read = read_drive, .write = write_drive};

struct memory_drive *memory_drive_create(uint64_t size_bytes)
{
    struct memory_drive *drive = MEMORY_NEW(struct memory_drive);
    drive->device = (struct block_device){.operations = &operations,
                                          .size_bytes = size_bytes,
                                          .sector_bytes = SECTOR_BYTES,
                                          .name = "the test's drive"};
    drive->bytes = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(drive->bytes != MAP_FAILED);
    madvise(drive->bytes, size_bytes, MADV_NOHUGEPAGE);
    memory_drive_restore(drive);
    return drive;
}

void memory_drive_destroy(struct memory_drive *drive)
{
    CHECK_EQ(munmap(drive->bytes, drive->device.size_bytes), 0);
    free(drive);
}

void memory_drive_cut_power(struct memory_drive *drive, uint64_t nth, enum tear tear)
{
    drive->cut_at = drive->writes + nth;
    drive->tear = tear;
    drive->random.state = hash_mix(drive->cut_at);
}

void memory_drive_restore(struct memory_drive *drive)
{
    drive->dead = false;
    drive->cut_at = 0;
    drive->fail_at = 0;
    drive->read_only = false;
    drive->unreadable = NEVER;
    drive->held_until = 0;
}

void memory_drive_rot(struct memory_drive *drive, uint64_t offset)
{
    fill_with_garbage(drive, offset, BLOCK_BYTES);
}

struct drive_identity test_identity(uint32_t drive_id)
{
    struct drive_identity identity = {
        .cluster_id = "a test cluster", .drive_id = drive_id, .node_id = 7, .chunk_bytes = MIB};
    for (size_t i = 0; i < DRIVE_ID_BYTES; i++) {
        identity.uuid[i] = drive_id * DRIVE_ID_BYTES + i;
    }
    return identity;
}

struct drive test_open_drive(struct block_device *device)
{
    struct drive drive;
    struct error error;
    if (drive_open(device, &drive, &error) != 0) {
        test_fail(__FILE__, __LINE__, "%s", error.message);
    }
    return drive;
}

struct drive test_claim_drive(struct block_device *device, uint32_t drive_id)
{
    struct drive_identity identity = test_identity(drive_id);
    struct error error;
    if (drive_claim(device, &identity, &error) != 0) {
        test_fail(__FILE__, __LINE__, "%s", error.message);
    }
    return test_open_drive(device);
}
