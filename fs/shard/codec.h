// The values of fs/shard/types.h as bytes, for messages and for records alike.
#pragma once

#include "base/wire.h"
#include "fs/shard/types.h"

#define CODEC_ATTRIBUTES_BYTES 113
#define CODEC_CALLER_BYTES_MAX (34 + 4 * FS_GROUPS_MAX)

void codec_put_handle(struct wire_writer *writer, struct fs_handle handle);
struct fs_handle codec_get_handle(struct wire_reader *reader);

void codec_put_attributes(struct wire_writer *writer, const struct fs_attributes *attributes);
void codec_get_attributes(struct wire_reader *reader, struct fs_attributes *attributes);

void codec_put_change(struct wire_writer *writer, const struct fs_change *change);
void codec_get_change(struct wire_reader *reader, struct fs_change *change);

void codec_put_caller(struct wire_writer *writer, const struct fs_caller *caller);
void codec_get_caller(struct wire_reader *reader, struct fs_caller *caller);

void codec_put_settings(struct wire_writer *writer, const struct fs_settings *settings);
void codec_get_settings(struct wire_reader *reader, struct fs_settings *settings);

// An unknown type fails the reader.
enum fs_type codec_get_type(struct wire_reader *reader);
