#include "fs/shard/codec.h"

static void put_time(struct wire_writer *writer, struct fs_time time)
{
    wire_put_u64(writer, (uint64_t)time.seconds);
    wire_put_u32(writer, time.nanoseconds);
}

static struct fs_time get_time(struct wire_reader *reader)
{
    struct fs_time time;
    time.seconds = (int64_t)wire_get_u64(reader);
    time.nanoseconds = wire_get_u32(reader);
    return time;
}

enum fs_type codec_get_type(struct wire_reader *reader)
{
    uint8_t type = wire_get_u8(reader);
    reader->failed |= type < FS_TYPE_FILE || type > FS_TYPE_FIFO;
    return type;
}

void codec_put_handle(struct wire_writer *writer, struct fs_handle handle)
{
    wire_put_u32(writer, handle.filesystem);
    wire_put_u64(writer, handle.inode);
}

struct fs_handle codec_get_handle(struct wire_reader *reader)
{
    struct fs_handle handle;
    handle.filesystem = wire_get_u32(reader);
    handle.inode = wire_get_u64(reader);
    return handle;
}

void codec_put_attributes(struct wire_writer *writer, const struct fs_attributes *attributes)
{
    wire_put_u64(writer, attributes->inode);
    wire_put_u8(writer, (uint8_t)attributes->type);
    wire_put_u32(writer, attributes->mode);
    wire_put_u32(writer, attributes->links);
    wire_put_u32(writer, attributes->uid);
    wire_put_u32(writer, attributes->gid);
    wire_put_u32(writer, attributes->device_major);
    wire_put_u32(writer, attributes->device_minor);
    wire_put_u64(writer, attributes->size);
    wire_put_u64(writer, attributes->used_bytes);
    wire_put_u64(writer, attributes->change);
    wire_put_u64(writer, attributes->parent);
    put_time(writer, attributes->accessed);
    put_time(writer, attributes->modified);
    put_time(writer, attributes->changed);
    put_time(writer, attributes->born);
}

void codec_get_attributes(struct wire_reader *reader, struct fs_attributes *attributes)
{
    attributes->inode = wire_get_u64(reader);
    attributes->type = codec_get_type(reader);
    attributes->mode = wire_get_u32(reader);
    attributes->links = wire_get_u32(reader);
    attributes->uid = wire_get_u32(reader);
    attributes->gid = wire_get_u32(reader);
    attributes->device_major = wire_get_u32(reader);
    attributes->device_minor = wire_get_u32(reader);
    attributes->size = wire_get_u64(reader);
    attributes->used_bytes = wire_get_u64(reader);
    attributes->change = wire_get_u64(reader);
    attributes->parent = wire_get_u64(reader);
    attributes->accessed = get_time(reader);
    attributes->modified = get_time(reader);
    attributes->changed = get_time(reader);
    attributes->born = get_time(reader);
}

void codec_put_change(struct wire_writer *writer, const struct fs_change *change)
{
    wire_put_u8(writer, change->has_before);
    wire_put_u64(writer, change->size_before);
    put_time(writer, change->modified_before);
    put_time(writer, change->changed_before);
    codec_put_attributes(writer, &change->after);
}

void codec_get_change(struct wire_reader *reader, struct fs_change *change)
{
    change->has_before = wire_get_u8(reader) != 0;
    change->size_before = wire_get_u64(reader);
    change->modified_before = get_time(reader);
    change->changed_before = get_time(reader);
    codec_get_attributes(reader, &change->after);
}

void codec_put_caller(struct wire_writer *writer, const struct fs_caller *caller)
{
    ASSERT(caller->group_count <= FS_GROUPS_MAX);
    wire_put_u32(writer, caller->uid);
    wire_put_u32(writer, caller->gid);
    wire_put_u8(writer, (uint8_t)caller->group_count);
    for (uint32_t i = 0; i < caller->group_count; i++) {
        wire_put_u32(writer, caller->groups[i]);
    }
    wire_put_u8(writer, caller->stateless);
    wire_put_u64(writer, caller->retry.session);
    wire_put_u64(writer, caller->retry.slot);
    wire_put_u64(writer, caller->retry.sequence);
}

void codec_get_caller(struct wire_reader *reader, struct fs_caller *caller)
{
    caller->uid = wire_get_u32(reader);
    caller->gid = wire_get_u32(reader);
    caller->group_count = wire_get_u8(reader);
    if (caller->group_count > FS_GROUPS_MAX) {
        caller->group_count = 0;
        reader->failed = true;
    }
    for (uint32_t i = 0; i < caller->group_count; i++) {
        caller->groups[i] = wire_get_u32(reader);
    }
    caller->stateless = wire_get_u8(reader) != 0;
    caller->retry.session = wire_get_u64(reader);
    caller->retry.slot = wire_get_u64(reader);
    caller->retry.sequence = wire_get_u64(reader);
}

void codec_put_settings(struct wire_writer *writer, const struct fs_settings *settings)
{
    wire_put_u32(writer, settings->which);
    wire_put_u32(writer, settings->mode);
    wire_put_u32(writer, settings->uid);
    wire_put_u32(writer, settings->gid);
    wire_put_u64(writer, settings->size);
    put_time(writer, settings->accessed);
    put_time(writer, settings->modified);
    put_time(writer, settings->expected);
}

void codec_get_settings(struct wire_reader *reader, struct fs_settings *settings)
{
    settings->which = wire_get_u32(reader);
    settings->mode = wire_get_u32(reader);
    settings->uid = wire_get_u32(reader);
    settings->gid = wire_get_u32(reader);
    settings->size = wire_get_u64(reader);
    settings->accessed = get_time(reader);
    settings->modified = get_time(reader);
    settings->expected = get_time(reader);
}
