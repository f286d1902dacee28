// drive_inspect(): what a drive holds. When in doubt, it is never called blank.
// drive_wipe() is here too, since it must erase all that this looks at.

#include <inttypes.h>
#include <isa-l/mem_routines.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/sync.h"
#include "base/wire.h"
#include "nvme/drive.h"
#include "nvme/gpt.h"
#include "nvme/label.h"

// Every signature below lies within this many bytes of the start of its volume.
#define VOLUME_HEAD_BYTES (68 * KIB)

// A blank drive is empty at both ends, where all formats that we know keep something, and in
// blocks spread between them.
#define BLANK_HEAD_BYTES (LAYOUT_PARTITION_OFFSET + 128 * KIB)
#define BLANK_TAIL_BYTES MIB
#define BLANK_SAMPLES 16
#define BLANK_PROBES (3 + BLANK_SAMPLES)

#define EXT_SUPER_MAGIC 0xef53
#define EXT_MAGIC_OFFSET 1080
#define EXT_REVISION_OFFSET 1100

struct signature {
    uint32_t offset;
    uint32_t size;
    const char *magic;
    const char *what;
};

#define SIGNATURE(offset, magic, what) {offset, sizeof(magic) - 1, magic, what}

static const struct signature signatures[] = {
    SIGNATURE(0, "XFSB", "an XFS file system"),
    SIGNATURE(0, "LUKS\xba\xbe", "a LUKS volume"),
    SIGNATURE(0, "bluestore block device", "a Ceph BlueStore volume"),
    SIGNATURE(3, "NTFS    ", "an NTFS file system"),
    SIGNATURE(82, "FAT32   ", "a FAT file system"),
    SIGNATURE(512, "LABELONE", "an LVM volume"),
    SIGNATURE(4086, "SWAPSPACE2", "Linux swap space"),
    SIGNATURE(4096, "\xfc\x4e\x2b\xa9", "a Linux RAID member"),
    SIGNATURE(32769, "CD001", "an ISO 9660 image"),
    SIGNATURE(65600, "_BHRfS_M", "a Btrfs file system"),
};

struct probe {
    struct block_device *device;
    uint64_t offset;
    size_t size;
    struct slice bytes; // empty if the read failed
    int result;
};

enum {
    PROBE_HEAD,
    PROBE_FIRST_LABEL, // and then the other zones' labels
    PROBE_COUNT = PROBE_FIRST_LABEL + LAYOUT_ZONES,
};

static void run_probe(void *argument)
{
    struct probe *probe = argument;
    probe->bytes = slice_allocate(probe->size);
    probe->result = block_read(probe->device, probe->offset, probe->bytes);
    if (probe->result < 0) {
        slice_release(&probe->bytes);
    }
}

static void release_probes(struct probe *probes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        slice_release(&probes[i].bytes);
    }
}

// Returns true, so that a judge can end with it.
PRINTF_LIKE(3, 4)
static bool conclude(struct drive_inspection *inspection, enum drive_state state,
                     const char *format, ...)
{
    inspection->state = state;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(inspection->description, sizeof inspection->description, format, arguments);
    va_end(arguments);
    return true;
}

// Each judge returns whether it has reached a conclusion.

static bool judge_readability(struct drive_inspection *inspection, const struct probe *probes,
                              size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (probes[i].result < 0) {
            return conclude(inspection, DRIVE_UNREADABLE, "cannot be read at byte %" PRIu64 ": %s",
                            probes[i].offset, strerror(-probes[i].result));
        }
    }
    return false;
}

// Noise has its two bytes of magic too often, so its revision must make sense as well.
static bool is_ext(struct slice volume)
{
    if (volume.size < BLOCK_BYTES) {
        return false;
    }
    struct wire_reader magic = wire_reader(volume.data + EXT_MAGIC_OFFSET, sizeof(uint16_t));
    struct wire_reader revision = wire_reader(volume.data + EXT_REVISION_OFFSET, sizeof(uint32_t));
    return wire_get_u16(&magic) == EXT_SUPER_MAGIC && wire_get_u32(&revision) <= UINT8_MAX;
}

static const char *recognize(struct slice volume)
{
    if (is_ext(volume)) {
        return "an ext2, ext3 or ext4 file system";
    }
    for (size_t i = 0; i < ARRAY_LENGTH(signatures); i++) {
        const struct signature *signature = &signatures[i];
        if (signature->offset + signature->size <= volume.size &&
            memcmp(volume.data + signature->offset, signature->magic, signature->size) == 0) {
            return signature->what;
        }
    }
    return NULL;
}

// Formatting a drive leaves most of it as it was. So another system's mark outranks the labels of
// ours that survive further in, and its data is never "repaired" away.
static bool judge_signatures(struct drive_inspection *inspection, const struct probe *probes)
{
    struct slice head = probes[PROBE_HEAD].bytes;
    struct slice partition = probes[PROBE_FIRST_LABEL].bytes;
    struct drive_label label;

    const char *what = recognize(head);
    if (what == NULL && partition.size > 0 && label_decode(partition, &label) == LABEL_NONE) {
        what = recognize(partition);
    }
    if (what == NULL && head.size > 0 && gpt_owner_of(head) == GPT_OTHER) {
        what = "another system's GPT";
    }
    return what != NULL && conclude(inspection, DRIVE_FOREIGN, "holds %s", what);
}

static bool judge_labels(struct drive_inspection *inspection, const struct probe *probes)
{
    struct drive_label labels[LAYOUT_ZONES];
    size_t count = 0;
    bool intent = false;
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        struct slice block = probes[PROBE_FIRST_LABEL + zone].bytes;
        enum label_kind kind = block.size > 0 ? label_decode(block, &labels[count]) : LABEL_NONE;
        if (kind == LABEL_NEWER) {
            return conclude(inspection, DRIVE_NEWER_FORMAT,
                            "has format version %" PRIu32 ", but this Weft reads only up to "
                            "version %d: run a newer Weft",
                            labels[count].format_version, DRIVE_FORMAT_VERSION);
        }
        count += kind == LABEL_COMPLETE;
        intent = intent || (kind == LABEL_INTENT && zone == LAYOUT_MIDDLE_ZONE);
    }

    for (size_t i = 0; i < count; i++) {
        size_t votes = 0;
        for (size_t j = 0; j < count; j++) {
            votes += label_same_identity(&labels[i].identity, &labels[j].identity);
        }
        if (2 * votes > count) {
            inspection->label = labels[i];
            return conclude(inspection, DRIVE_CLAIMED, "is drive %" PRIu32 " of a Weft cluster",
                            labels[i].identity.drive_id);
        }
    }
    if (count > 0) {
        return conclude(inspection, DRIVE_FOREIGN, "holds Weft labels that contradict each other");
    }
    if (judge_readability(inspection, probes, PROBE_COUNT)) {
        return true;
    }
    return intent && conclude(inspection, DRIVE_HALF_CLAIMED, "was being claimed, and is empty");
}

static bool judge_partition_table(struct drive_inspection *inspection, struct slice head)
{
    if (gpt_owner_of(head) == GPT_WEFT) {
        return conclude(inspection, DRIVE_FOREIGN, "holds a Weft partition with no valid label");
    }
    return head.data[510] == 0x55 && head.data[511] == 0xaa &&
           conclude(inspection, DRIVE_FOREIGN, "holds a partition table or a boot sector");
}

// NVMe lets deallocated blocks read as all zeros or as all ones.
static bool block_is_empty(uint8_t *block)
{
    if (block[0] == 0) {
        return isal_zero_detect(block, BLOCK_BYTES) == 0;
    }
    return block[0] == 0xff && memcmp(block, block + 1, BLOCK_BYTES - 1) == 0;
}

static bool judge_contents(struct drive_inspection *inspection, const struct probe *probe,
                           const struct layout *layout)
{
    for (size_t at = 0; at < probe->size; at += BLOCK_BYTES) {
        // A claim writes this block first, so a power cut can leave garbage in it.
        bool exempt = probe->offset + at == layout->zone_offsets[LAYOUT_MIDDLE_ZONE];
        if (!exempt && !block_is_empty(probe->bytes.data + at)) {
            return conclude(inspection, DRIVE_FOREIGN, "holds unknown data at byte %" PRIu64,
                            probe->offset + at);
        }
    }
    return false;
}

// The places that are empty on a blank drive.
static void plan_blank_probes(struct block_device *device, const struct layout *layout,
                              struct probe probes[BLANK_PROBES])
{
    probes[0] = (struct probe){.offset = 0, .size = BLANK_HEAD_BYTES};
    probes[1] =
        (struct probe){.offset = device->size_bytes - BLANK_TAIL_BYTES, .size = BLANK_TAIL_BYTES};
    probes[2] =
        (struct probe){.offset = layout->zone_offsets[LAYOUT_ZONES - 1], .size = BLOCK_BYTES};
    uint64_t stride = device->size_bytes / BLOCK_BYTES / (BLANK_SAMPLES + 1) * BLOCK_BYTES;
    for (size_t i = 0; i < BLANK_SAMPLES; i++) {
        probes[3 + i] = (struct probe){.offset = (i + 1) * stride, .size = BLOCK_BYTES};
    }
    for (size_t i = 0; i < BLANK_PROBES; i++) {
        probes[i].device = device;
    }
}

static void judge_blankness(struct drive_inspection *inspection, struct block_device *device,
                            const struct layout *layout)
{
    struct probe probes[BLANK_PROBES];
    plan_blank_probes(device, layout, probes);
    fiber_for_each(run_probe, probes, ARRAY_LENGTH(probes), sizeof probes[0]);

    bool concluded = judge_readability(inspection, probes, ARRAY_LENGTH(probes));
    for (size_t i = 0; i < ARRAY_LENGTH(probes) && !concluded; i++) {
        concluded = judge_contents(inspection, &probes[i], layout);
    }
    if (!concluded) {
        conclude(inspection, DRIVE_BLANK, "is blank");
    }
    release_probes(probes, ARRAY_LENGTH(probes));
}

struct drive_inspection drive_inspect(struct block_device *device)
{
    struct drive_inspection inspection = {0};
    if (device->size_bytes < LAYOUT_DRIVE_BYTES_MIN) {
        conclude(&inspection, DRIVE_FOREIGN, "is smaller than the %" PRIu64 " MiB that Weft needs",
                 LAYOUT_DRIVE_BYTES_MIN / MIB);
        return inspection;
    }

    struct layout layout = layout_plan(device->size_bytes, LAYOUT_CHUNK_BYTES_MIN);
    struct probe probes[PROBE_COUNT] = {{.device = device, .size = VOLUME_HEAD_BYTES}};
    for (size_t zone = 0; zone < LAYOUT_ZONES; zone++) {
        probes[PROBE_FIRST_LABEL + zone] = (struct probe){
            .device = device,
            .offset = layout.zone_offsets[zone],
            .size = zone == 0 ? VOLUME_HEAD_BYTES : BLOCK_BYTES,
        };
    }
    fiber_for_each(run_probe, probes, PROBE_COUNT, sizeof probes[0]);

    if (!judge_signatures(&inspection, probes) && !judge_labels(&inspection, probes) &&
        !judge_partition_table(&inspection, probes[PROBE_HEAD].bytes)) {
        judge_blankness(&inspection, device, &layout);
    }
    release_probes(probes, PROBE_COUNT);
    return inspection;
}

static int write_zeros(struct block_device *device, uint64_t offset, size_t size)
{
    struct slice zeros = slice_allocate(size);
    memset(zeros.data, 0, size);
    int result = block_write_slice(device, offset, zeros);
    slice_release(&zeros);
    return result;
}

int drive_wipe(struct block_device *device)
{
    if (device->size_bytes < LAYOUT_DRIVE_BYTES_MIN) {
        return -EINVAL;
    }
    struct layout layout = layout_plan(device->size_bytes, LAYOUT_CHUNK_BYTES_MIN);
    struct probe probes[BLANK_PROBES];
    plan_blank_probes(device, &layout, probes);
    int result = 0;
    // The labels go first, so that no drive is taken for a member with its tables half gone.
    for (size_t zone = 0; zone < LAYOUT_ZONES && result == 0; zone++) {
        result = write_zeros(device, layout.zone_offsets[zone], BLOCK_BYTES);
    }
    for (size_t zone = 0; zone < LAYOUT_ZONES && result == 0; zone++) {
        result = write_zeros(device, layout.zone_offsets[zone], layout.zone_bytes);
    }
    for (size_t i = 0; i < BLANK_PROBES && result == 0; i++) {
        result = write_zeros(device, probes[i].offset, probes[i].size);
    }
    return result;
}
