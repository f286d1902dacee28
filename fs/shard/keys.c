#include "fs/shard/keys.h"

// Keys end in the snapshot version, inverted so that newer ones sort first. With no snapshots,
// every record has the first version.
#define SNAPSHOT_VERSION 1U

void key_of_shard(struct key *key, enum key_space space, uint64_t first, uint64_t second)
{
    struct wire_writer writer = wire_writer(key->data, RECORD_KEY_MAX);
    wire_put_u8(&writer, (uint8_t)space);
    wire_put_be64(&writer, first);
    wire_put_be64(&writer, second);
    key->size = writer.size;
}

static uint64_t number_at(struct bytes key, size_t index)
{
    struct wire_reader reader = wire_reader(key.data, key.size);
    wire_take(&reader, 1 + index * sizeof(uint64_t));
    return wire_get_be64(&reader);
}

uint64_t key_first_number(struct bytes key)
{
    return number_at(key, 0);
}

uint64_t key_second_number(struct bytes key)
{
    return number_at(key, 1);
}

static struct wire_writer begin_file_key(struct key *key, struct fs_handle file,
                                         enum file_record record)
{
    struct wire_writer writer = wire_writer(key->data, RECORD_KEY_MAX);
    wire_put_u8(&writer, KEYS_FILE);
    wire_put_be32(&writer, file.filesystem);
    wire_put_be64(&writer, file.inode);
    wire_put_u8(&writer, (uint8_t)record);
    return writer;
}

static void end_file_key(struct key *key, struct wire_writer *writer)
{
    wire_put_be32(writer, ~SNAPSHOT_VERSION);
    ASSERT(!writer->failed);
    key->size = writer->size;
}

void key_of_file(struct key *key, struct fs_handle file, enum file_record record, uint64_t number)
{
    struct wire_writer writer = begin_file_key(key, file, record);
    wire_put_be64(&writer, number);
    end_file_key(key, &writer);
}

void key_of_entry(struct key *key, struct fs_handle directory, const char *name)
{
    struct wire_writer writer = begin_file_key(key, directory, FILE_ENTRY);
    wire_put_bytes(&writer, name, strlen(name) + 1);
    end_file_key(key, &writer);
}

bool key_parse_file(struct bytes key, struct fs_handle *file, enum file_record *record,
                    uint64_t *number)
{
    struct wire_reader reader = wire_reader(key.data, key.size);
    uint8_t space = wire_get_u8(&reader);

    file->filesystem = wire_get_be32(&reader);
    file->inode = wire_get_be64(&reader);
    *record = wire_get_u8(&reader);
    *number = wire_get_be64(&reader);
    return !reader.failed && space == KEYS_FILE && *record != FILE_ENTRY;
}

bool key_parse_name(struct bytes key, char name[FS_NAME_MAX + 1])
{
    struct wire_reader reader = wire_reader(key.data, key.size);

    wire_take(&reader, 1 + sizeof(uint32_t) + sizeof(uint64_t) + 1);
    size_t size = reader.remaining - min_u64(reader.remaining, sizeof(uint32_t));
    if (size == 0 || size > FS_NAME_MAX + 1) {
        return false;
    }
    wire_get_bytes(&reader, name, size);
    return strnlen(name, size) == size - 1;
}

struct wire_writer value_begin(void *storage, size_t capacity)
{
    struct wire_writer writer = wire_writer(storage, capacity);
    wire_put_u8(&writer, RECORD_VERSION);
    return writer;
}

void value_check_version(struct wire_reader *value)
{
    value->failed |= wire_get_u8(value) != RECORD_VERSION;
}
