// Claiming and opening. A claim has three steps, and resumes from the second:
//
//   1. An intent in the middle zone's label, the one block that a blank drive may have garbage in.
//   2. The GPT, and the empty records and tables.
//   3. The outer labels, and then the middle one. The first to land completes the claim.

#include "nvme/drive.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/sync.h"
#include "nvme/gpt.h"
#include "nvme/label.h"
#include "nvme/mirror.h"

uint32_t drive_chunk_count(uint64_t drive_bytes, uint64_t chunk_bytes)
{
    return layout_plan(drive_bytes, chunk_bytes).chunk_count;
}

uint32_t drive_smallest_chunk_bytes(uint64_t drive_bytes)
{
    uint64_t chunk_bytes = LAYOUT_CHUNK_BYTES_MIN;
    while (chunk_bytes < LAYOUT_CHUNK_BYTES_MAX && chunk_bytes * LAYOUT_SLOT_LIMIT < drive_bytes) {
        chunk_bytes *= 2;
    }
    return chunk_bytes;
}

static int write_intent(const struct drive *drive)
{
    struct slice block = label_encode(&drive->label, LABEL_INTENT);
    uint64_t offset = drive->label.layout.zone_offsets[LAYOUT_MIDDLE_ZONE];
    int result = block_write_slice(drive->device, offset, block);
    slice_release(&block);
    return result;
}

// An empty value of generation 0 is both a record that was never written and an empty table.
struct first_value {
    struct mirror mirror;
    int result;
};

static void write_first_value(void *argument)
{
    struct first_value *value = argument;
    value->result = mirror_write(&value->mirror, 0, NULL, 0);
}

static int write_first_values(const struct drive *drive)
{
    const struct layout *layout = &drive->label.layout;
    struct first_value values[2 + LAYOUT_RECORDS] = {
        {.mirror = {.drive = drive, .offset = layout->fence_table.offset}},
        {.mirror = {.drive = drive, .offset = layout->slot_table.offset}},
    };
    for (size_t i = 0; i < LAYOUT_RECORDS; i++) {
        values[2 + i].mirror = (struct mirror){.drive = drive, .offset = layout->records[i].offset};
    }
    fiber_for_each(write_first_value, values, ARRAY_LENGTH(values), sizeof values[0]);

    for (size_t i = 0; i < ARRAY_LENGTH(values); i++) {
        if (values[i].result < 0) {
            return values[i].result;
        }
    }
    return 0;
}

static int write_labels(const struct drive *drive)
{
    struct mirror mirror = {.drive = drive, .middle_last = true};
    struct slice block = label_encode(&drive->label, LABEL_COMPLETE);
    int result = mirror_write_blocks(&mirror, block);
    slice_release(&block);
    return result;
}

int drive_claim(struct block_device *device, const struct drive_identity *identity,
                struct error *error)
{
    struct drive drive = {
        .device = device,
        .label = {.format_version = DRIVE_FORMAT_VERSION,
                  .identity = *identity,
                  .layout = layout_plan(device->size_bytes, identity->chunk_bytes)},
    };
    if (drive.label.layout.chunk_count == 0) {
        return error_set(error, -EINVAL,
                         "cannot claim %s: its %" PRIu64 " bytes hold no chunks of %" PRIu32
                         " bytes (a drive needs %" PRIu64 " MiB, and a chunk 1 to 256 whole MiB)",
                         device->name, device->size_bytes, identity->chunk_bytes,
                         LAYOUT_DRIVE_BYTES_MIN / MIB);
    }

    struct drive_inspection found = drive_inspect(device);
    if (found.state == DRIVE_CLAIMED && label_same_identity(&found.label.identity, identity)) {
        return 0;
    }
    if (found.state != DRIVE_BLANK && found.state != DRIVE_HALF_CLAIMED) {
        return error_set(error, found.state == DRIVE_UNREADABLE ? -EIO : -EEXIST,
                         "cannot claim %s: it %s; only blank drives are claimed", device->name,
                         found.description);
    }

    // An earlier intent stays as it is: torn, it would leave a drive that is neither blank nor
    // ours.
    int result = found.state == DRIVE_BLANK ? write_intent(&drive) : 0;
    if (result == 0) {
        result = gpt_ensure(&drive, &(uint64_t){0});
    }
    if (result == 0) {
        result = write_first_values(&drive);
    }
    if (result == 0) {
        result = write_labels(&drive);
    }
    return result < 0 ? error_set_errno(error, result, "cannot claim %s", device->name) : 0;
}

// Good copies are not written, so a power cut cannot spoil them.
static int repair_label(const struct drive *drive, size_t zone, uint64_t *repairs)
{
    uint64_t offset = drive->label.layout.zone_offsets[zone];
    struct slice wanted = label_encode(&drive->label, LABEL_COMPLETE);
    struct slice found = slice_allocate(BLOCK_BYTES);
    int result = block_read(drive->device, offset, found);
    if (result < 0 || memcmp(found.data, wanted.data, BLOCK_BYTES) != 0) {
        log_warning("%s: repairing copy %zu of its label", drive->device->name, zone + 1);
        result = block_write_slice(drive->device, offset, wanted);
        *repairs += result == 0;
    }
    slice_release(&found);
    slice_release(&wanted);
    return result;
}

int drive_scrub(const struct drive *drive, uint64_t *repairs)
{
    int result = gpt_ensure(drive, repairs);
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        int repaired = repair_label(drive, zone, repairs);
        result = repaired < 0 ? repaired : result;
    }
    return result;
}

static int refusal_code(enum drive_state state)
{
    switch (state) {
    case DRIVE_NEWER_FORMAT:
        return -EPROTONOSUPPORT;
    case DRIVE_UNREADABLE:
        return -EIO;
    default:
        return -ENOENT;
    }
}

int drive_open(struct block_device *device, struct drive *drive, struct error *error)
{
    struct drive_inspection found = drive_inspect(device);
    if (found.state != DRIVE_CLAIMED) {
        return error_set(error, refusal_code(found.state), "cannot open %s: it %s", device->name,
                         found.description);
    }
    if (device->size_bytes < found.label.layout.drive_bytes) {
        return error_set(error, -EINVAL,
                         "cannot open %s: it has shrunk from %" PRIu64 " to %" PRIu64 " bytes",
                         device->name, found.label.layout.drive_bytes, device->size_bytes);
    }
    *drive = (struct drive){.device = device, .label = found.label};

    // A drive that takes no more writes is still worth reading.
    int result = drive_scrub(drive, &(uint64_t){0});
    if (result < 0) {
        log_warning("%s: cannot repair its label or GPT: %s", device->name, strerror(-result));
    }
    return 0;
}

int drive_hand_over(struct drive *drive, uint32_t node_id)
{
    for (size_t i = 0; i < LAYOUT_RECORDS; i++) {
        struct mirror mirror = {.drive = drive, .offset = drive->label.layout.records[i].offset};
        int result = mirror_write(&mirror, 0, NULL, 0);
        if (result < 0) {
            return result;
        }
    }
    drive->label.identity.node_id = node_id;
    return write_labels(drive);
}
