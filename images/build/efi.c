#include "images/build/efi.h"

#include "base/wire.h"

// From the PE/COFF specification. Offsets count from the PE signature, but for the first.
#define SIGNATURE_POINTER_AT 0x3c
#define NUMBER_OF_SECTIONS_AT 6
#define SIZE_OF_OPTIONAL_HEADER_AT 20
#define OPTIONAL_HEADER_AT 24
#define SIZE_OF_INITIALIZED_DATA_AT (OPTIONAL_HEADER_AT + 8)
#define SECTION_ALIGNMENT_AT (OPTIONAL_HEADER_AT + 32)
#define FILE_ALIGNMENT_AT (OPTIONAL_HEADER_AT + 36)
#define SIZE_OF_IMAGE_AT (OPTIONAL_HEADER_AT + 56)
#define SIZE_OF_HEADERS_AT (OPTIONAL_HEADER_AT + 60)
#define CHECK_SUM_AT (OPTIONAL_HEADER_AT + 64)
#define PE_SIGNATURE 0x00004550
#define SECTION_HEADER_BYTES 40
#define SECTION_NAME_BYTES 8
#define SECTION_UNUSED_BYTES 12 // relocations and line numbers
#define IMAGE_SCN_CNT_INITIALIZED_DATA 0x00000040
#define IMAGE_SCN_MEM_READ 0x40000000
#define ALIGNMENT_MAX (64 * KIB)

struct headers {
    size_t start; // of the PE signature
    uint16_t section_count;
    size_t table_end;
    uint32_t data_bytes;
    uint32_t section_alignment;
    uint32_t file_alignment;
    uint32_t memory_bytes;
};

// Gives 0 past the end.
static uint32_t get_u32(struct slice file, size_t offset)
{
    struct wire_reader reader = wire_reader(file.data, file.size);
    wire_take(&reader, offset);
    return wire_get_u32(&reader);
}

static struct wire_writer writer_at(struct slice file, size_t offset)
{
    struct wire_writer writer = wire_writer(file.data, file.size);
    wire_reserve(&writer, offset);
    return writer;
}

static void put_u32(struct slice file, size_t offset, uint32_t value)
{
    struct wire_writer writer = writer_at(file, offset);
    wire_put_u32(&writer, value);
}

static bool is_alignment(uint32_t value)
{
    return value > 0 && value <= ALIGNMENT_MAX;
}

static int read_headers(struct slice stub, size_t added_count, struct headers *headers,
                        struct error *error)
{
    size_t start = get_u32(stub, SIGNATURE_POINTER_AT);
    uint16_t section_count = (uint16_t)get_u32(stub, start + NUMBER_OF_SECTIONS_AT);
    uint16_t optional_bytes = (uint16_t)get_u32(stub, start + SIZE_OF_OPTIONAL_HEADER_AT);
    *headers = (struct headers){
        .start = start,
        .section_count = section_count,
        .table_end =
            start + OPTIONAL_HEADER_AT + optional_bytes + section_count * SECTION_HEADER_BYTES,
        .data_bytes = get_u32(stub, start + SIZE_OF_INITIALIZED_DATA_AT),
        .section_alignment = get_u32(stub, start + SECTION_ALIGNMENT_AT),
        .file_alignment = get_u32(stub, start + FILE_ALIGNMENT_AT),
        .memory_bytes = get_u32(stub, start + SIZE_OF_IMAGE_AT),
    };
    if (get_u32(stub, start) != PE_SIGNATURE || !is_alignment(headers->section_alignment) ||
        !is_alignment(headers->file_alignment)) {
        return error_set(error, -ENOEXEC, "it is no EFI program");
    }
    size_t room = min_u64(get_u32(stub, start + SIZE_OF_HEADERS_AT), stub.size);
    if (headers->table_end + added_count * SECTION_HEADER_BYTES > room) {
        return error_set(error, -ENOEXEC, "its headers have no room for more sections");
    }
    return 0;
}

static void add_section(struct slice image, struct headers *headers,
                        const struct efi_section *section, size_t offset)
{
    uint32_t size = section->contents.size;
    uint32_t stored_size = round_up(size, headers->file_alignment);
    uint32_t address = round_up(headers->memory_bytes, headers->section_alignment);

    struct wire_writer table = writer_at(image, headers->table_end);
    wire_put_bytes(&table, section->name, strlen(section->name));
    wire_put_zeros(&table, SECTION_NAME_BYTES - strlen(section->name));
    wire_put_u32(&table, size);
    wire_put_u32(&table, address);
    wire_put_u32(&table, stored_size);
    wire_put_u32(&table, offset);
    wire_put_zeros(&table, SECTION_UNUSED_BYTES);
    wire_put_u32(&table, IMAGE_SCN_CNT_INITIALIZED_DATA | IMAGE_SCN_MEM_READ);
    struct wire_writer contents = writer_at(image, offset);
    wire_put_bytes(&contents, section->contents.data, size);
    ASSERT(!table.failed && !contents.failed);

    headers->section_count++;
    headers->table_end = table.size;
    headers->data_bytes += stored_size;
    headers->memory_bytes = round_up(address + size, headers->section_alignment);
}

int efi_add_sections(struct slice stub, const struct efi_section *sections, size_t count,
                     struct slice *image, struct error *error)
{
    struct headers headers;
    int status = read_headers(stub, count, &headers, error);
    if (status != 0) {
        return status;
    }
    ASSERT(headers.file_alignment > 0 && headers.section_alignment > 0);
    size_t offset = round_up(stub.size, headers.file_alignment);
    size_t size = offset;
    for (size_t i = 0; i < count; i++) {
        size += round_up(sections[i].contents.size, headers.file_alignment);
    }
    *image = slice_allocate(size);
    memset(image->data, 0, size);
    memcpy(image->data, stub.data, stub.size);
    for (size_t i = 0; i < count; i++) {
        add_section(*image, &headers, &sections[i], offset);
        offset += round_up(sections[i].contents.size, headers.file_alignment);
    }

    struct wire_writer writer = writer_at(*image, headers.start + NUMBER_OF_SECTIONS_AT);
    wire_put_u16(&writer, headers.section_count);
    put_u32(*image, headers.start + SIZE_OF_INITIALIZED_DATA_AT, headers.data_bytes);
    put_u32(*image, headers.start + SIZE_OF_IMAGE_AT, headers.memory_bytes);
    put_u32(*image, headers.start + CHECK_SUM_AT, 0); // which means that there is none
    return 0;
}
