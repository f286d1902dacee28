#include "nvme/gpt.h"

#include <isa-l/crc.h>

#include "base/wire.h"

#define GPT_SIGNATURE "EFI PART"
#define GPT_SIGNATURE_BYTES 8
#define GPT_REVISION 0x00010000
#define GPT_HEADER_BYTES 92
#define GPT_HEADER_CRC_OFFSET 16
#define GPT_ENTRY_COUNT 128
#define GPT_ENTRY_BYTES 128
#define GPT_ARRAY_BYTES ((size_t)GPT_ENTRY_COUNT * GPT_ENTRY_BYTES)
#define GUID_BYTES 16

#define MBR_PARTITIONS_OFFSET 446
#define MBR_SIGNATURE_OFFSET 510
#define MBR_SIGNATURE 0xaa55
#define MBR_TYPE_PROTECTIVE 0xee

// What is written at each end: the array, and up to two sectors beside it.
#define END_BYTES (GPT_ARRAY_BYTES + 2 * BLOCK_BYTES)

// 77656674-9c1e-4b7a-8d35-6f0a52c4e1b9, with its first three fields little-endian.
static const uint8_t partition_type[GUID_BYTES] = {0x74, 0x66, 0x65, 0x77, 0x1e, 0x9c, 0x7a, 0x4b,
                                                   0x8d, 0x35, 0x6f, 0x0a, 0x52, 0xc4, 0xe1, 0xb9};

static uint32_t crc32_of(const uint8_t *bytes, size_t size)
{
    return crc32_gzip_refl(0, bytes, size);
}

// Stores the bytes so that tools print them in their own order.
static void put_guid(struct wire_writer *writer, const uint8_t uuid[GUID_BYTES])
{
    struct wire_reader reader = wire_reader(uuid, GUID_BYTES);
    wire_put_u32(writer, wire_get_be32(&reader));
    wire_put_u16(writer, wire_get_be16(&reader));
    wire_put_u16(writer, wire_get_be16(&reader));
    wire_put_bytes(writer, reader.next, reader.remaining);
}

static void put_mbr(uint8_t *sector, uint64_t last_lba)
{
    struct wire_writer writer = wire_writer(sector, MBR_SIGNATURE_OFFSET + sizeof(uint16_t));
    wire_put_zeros(&writer, MBR_PARTITIONS_OFFSET);
    wire_put_u8(&writer, 0);                    // not bootable
    wire_put_bytes(&writer, "\x00\x02\x00", 3); // LBA 1 as head, sector and cylinder
    wire_put_u8(&writer, MBR_TYPE_PROTECTIVE);
    wire_put_bytes(&writer, "\xff\xff\xff", 3); // an end that they cannot express
    wire_put_u32(&writer, 1);
    wire_put_u32(&writer, min_u64(last_lba, UINT32_MAX));
    wire_put_zeros(&writer, MBR_SIGNATURE_OFFSET - writer.size);
    wire_put_u16(&writer, MBR_SIGNATURE);
}

static void put_array(uint8_t *array, const struct drive *drive)
{
    const struct layout *layout = &drive->label.layout;
    uint64_t end = layout->zone_offsets[LAYOUT_ZONES - 1] + layout->zone_bytes;

    struct wire_writer writer = wire_writer(array, GPT_ENTRY_BYTES);
    wire_put_bytes(&writer, partition_type, GUID_BYTES);
    put_guid(&writer, drive->label.identity.uuid);
    wire_put_u64(&writer, LAYOUT_PARTITION_OFFSET / drive->device->sector_bytes);
    wire_put_u64(&writer, end / drive->device->sector_bytes - 1);
    wire_put_u64(&writer, 0); // attributes
    for (const char *letter = "weft"; *letter != '\0'; letter++) {
        wire_put_u16(&writer, (uint8_t)*letter);
    }
}

// Returns END_BYTES for the start of the drive, or for its end.
static struct slice encode_end(const struct drive *drive, bool backup)
{
    size_t sector_bytes = drive->device->sector_bytes;
    uint64_t last_lba = drive->device->size_bytes / sector_bytes - 1;
    uint64_t array_sectors = GPT_ARRAY_BYTES / sector_bytes;

    struct slice bytes = slice_allocate(END_BYTES);
    memset(bytes.data, 0, bytes.size);
    uint8_t *header = bytes.data + (backup ? END_BYTES - sector_bytes : sector_bytes);
    uint8_t *array = backup ? header - GPT_ARRAY_BYTES : header + sector_bytes;
    if (!backup) {
        put_mbr(bytes.data, last_lba);
    }
    put_array(array, drive);

    // The disk needs a GUID other than the partition's.
    uint8_t disk_uuid[GUID_BYTES];
    memcpy(disk_uuid, drive->label.identity.uuid, GUID_BYTES);
    disk_uuid[GUID_BYTES - 1] ^= 1;

    struct wire_writer writer = wire_writer(header, GPT_HEADER_BYTES);
    wire_put_bytes(&writer, GPT_SIGNATURE, GPT_SIGNATURE_BYTES);
    wire_put_u32(&writer, GPT_REVISION);
    wire_put_u32(&writer, GPT_HEADER_BYTES);
    wire_put_zeros(&writer, 2 * sizeof(uint32_t));                // HeaderCRC32, Reserved
    wire_put_u64(&writer, backup ? last_lba : 1);                 // MyLBA
    wire_put_u64(&writer, backup ? 1 : last_lba);                 // AlternateLBA
    wire_put_u64(&writer, 2 + array_sectors);                     // FirstUsableLBA
    wire_put_u64(&writer, last_lba - array_sectors - 1);          // LastUsableLBA
    put_guid(&writer, disk_uuid);                                 // DiskGUID
    wire_put_u64(&writer, backup ? last_lba - array_sectors : 2); // PartitionEntryLBA
    wire_put_u32(&writer, GPT_ENTRY_COUNT);
    wire_put_u32(&writer, GPT_ENTRY_BYTES);
    wire_put_u32(&writer, crc32_of(array, GPT_ARRAY_BYTES));

    writer = wire_writer(header + GPT_HEADER_CRC_OFFSET, sizeof(uint32_t));
    wire_put_u32(&writer, crc32_of(header, GPT_HEADER_BYTES));
    return bytes;
}

static int ensure_end(const struct drive *drive, bool backup, uint64_t *repairs)
{
    uint64_t offset = backup ? drive->device->size_bytes - END_BYTES : 0;
    struct slice wanted = encode_end(drive, backup);
    struct slice found = slice_allocate(END_BYTES);
    int result = block_read(drive->device, offset, found);
    if (result < 0 || memcmp(found.data, wanted.data, END_BYTES) != 0) {
        result = block_write_slice(drive->device, offset, wanted);
        *repairs += result == 0;
    }
    slice_release(&found);
    slice_release(&wanted);
    return result;
}

int gpt_ensure(const struct drive *drive, uint64_t *repairs)
{
    int backup = ensure_end(drive, true, repairs);
    int primary = ensure_end(drive, false, repairs);
    return backup < 0 ? backup : primary;
}

static enum gpt_owner owner_with_sectors_of(struct slice head, size_t sector_bytes)
{
    uint8_t header[GPT_HEADER_BYTES];
    memcpy(header, head.data + sector_bytes, sizeof header);
    struct wire_reader reader = wire_reader(header + GPT_HEADER_CRC_OFFSET, sizeof(uint32_t));
    uint32_t stored_crc = wire_get_u32(&reader);
    memset(header + GPT_HEADER_CRC_OFFSET, 0, sizeof stored_crc);
    if (memcmp(header, GPT_SIGNATURE, GPT_SIGNATURE_BYTES) != 0 ||
        stored_crc != crc32_of(header, sizeof header)) {
        return GPT_NONE;
    }

    // A table whose array is damaged says nothing about its owner.
    const uint8_t *array = head.data + 2 * sector_bytes;
    reader = wire_reader(header + GPT_HEADER_BYTES - sizeof(uint32_t), sizeof(uint32_t));
    if (wire_get_u32(&reader) != crc32_of(array, GPT_ARRAY_BYTES)) {
        return GPT_NONE;
    }
    return memcmp(array, partition_type, GUID_BYTES) == 0 ? GPT_WEFT : GPT_OTHER;
}

enum gpt_owner gpt_owner_of(struct slice head)
{
    ASSERT(head.size >= END_BYTES);
    enum gpt_owner owner = owner_with_sectors_of(head, 512);
    return owner != GPT_NONE ? owner : owner_with_sectors_of(head, BLOCK_BYTES);
}
