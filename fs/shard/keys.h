// The keys of a shard's tree. Numbers in them are big-endian, so that they sort.
// docs/format/shard.md gives the values.
#pragma once

#include "fs/shard/tree/record.h"
#include "fs/shard/types.h"

// The first byte of every key.
enum key_space {
    KEYS_FILE = 1,  // file system, inode, enum file_record, its own key, snapshot version
    KEYS_SEGMENT,   // segment
    KEYS_STRIPE,    // segment, then row << 32 | 0 for its checksums, or | 1 + position for a writer
    KEYS_BY_USE,    // how full, segment
    KEYS_REPLY,     // session, slot
    KEYS_INTENT,    // plan
    KEYS_DECISION,  // plan
    KEYS_OUTBOX,    // inode
    KEYS_INBOX,     // the shard that sent the births
    KEYS_LOAN,      // the first inode number of the loan
    KEYS_NEXT_LOAN, // nothing
    KEYS_TRIM,      // file system, inode
    KEYS_SCRUB,     // nothing
};

enum file_record {
    FILE_INODE = 1,
    FILE_SYMLINK,
    FILE_ENTRY,  // name, NUL
    FILE_COOKIE, // cookie
    FILE_EXTENT, // the offset of its end
};

// The first byte of every value.
#define RECORD_VERSION 1

// Outside KEYS_FILE, a key is its space and two numbers, of which unused ones are 0.
void key_of_shard(struct key *key, enum key_space space, uint64_t first, uint64_t second);
uint64_t key_first_number(struct bytes key);
uint64_t key_second_number(struct bytes key);

// Inodes and symbolic links have the number 0.
void key_of_file(struct key *key, struct fs_handle file, enum file_record record, uint64_t number);
void key_of_entry(struct key *key, struct fs_handle directory, const char *name);

// Takes apart a key that key_of_file() made, or returns false.
bool key_parse_file(struct bytes key, struct fs_handle *file, enum file_record *record,
                    uint64_t *number);

// Copies the name out of a key that key_of_entry() made, or returns false.
bool key_parse_name(struct bytes key, char name[FS_NAME_MAX + 1]);

// Starts a value in `storage`, or checks the start of one.
struct wire_writer value_begin(void *storage, size_t capacity);
void value_check_version(struct wire_reader *value);
