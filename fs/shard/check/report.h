// What a check of the namespace finds, and how it is asked for. docs/check.md has the method.
#pragma once

#include "base/wire.h"
#include "fs/shard/types.h"

// Every shard finishes one phase before any begins the next.
enum check_phase {
    CHECK_PHASE_RECORDS, // each shard's records against each other
    CHECK_PHASE_NAMES,   // work under way must end; then each name goes to its inode's shard
    CHECK_PHASE_LINKS,   // inodes against their names, and directories against the root
    CHECK_PHASE_END,
};

// The first argument of SHARD_CHECK. The comments are as in fs/shard/protocol.h.
enum check_message {
    // u64 round, u8 phase, u8 judges, u8 is calm -> u64 token, u8 is done, a report
    CHECK_MESSAGE_POLL,
    CHECK_MESSAGE_NAMES,  // u64 round; the payload is notes
    CHECK_MESSAGE_ENTRY,  // u64 cookie -> u64 inode, name
    CHECK_MESSAGE_PARENT, // -> u64 parent, u64 change
};

enum check_count {
    CHECK_COUNT_INODES,
    CHECK_COUNT_DIRECTORIES,
    CHECK_COUNT_NAMES,
    CHECK_COUNT_EXTENTS,
    CHECK_COUNT_USED_BYTES,
    CHECK_COUNT_SEGMENTS,
    CHECK_COUNT_RECORDS,   // of any kind, in every phase: a measure of progress
    CHECK_COUNT_UNSETTLED, // sums that did not match, of things that changed while they were taken
    CHECK_COUNT_END,
};

enum check_kind {
    CHECK_KIND_DANGLING_ENTRY,
    CHECK_KIND_WRONG_TYPE,
    CHECK_KIND_LINK_COUNT,
    CHECK_KIND_ENTRY_INDEX,
    CHECK_KIND_ENTRY_COUNT,
    CHECK_KIND_WRONG_PARENT,
    CHECK_KIND_DIRECTORY_LOOP,
    CHECK_KIND_SYMLINK_TARGET,
    CHECK_KIND_ORPHAN_INODE,
    CHECK_KIND_ORPHAN_RECORD,
    CHECK_KIND_STUCK,
    CHECK_KIND_USED_BYTES,
    CHECK_KIND_EXTENT_OVERLAP,
    CHECK_KIND_EXTENT_PAST_END,
    CHECK_KIND_EXTENT_PLACE,
    CHECK_KIND_EXTENT_CHECKSUM,
    CHECK_KIND_EXTENT_WRITER,
    CHECK_KIND_LIVE_BLOCKS,
    CHECK_KIND_USE_INDEX,
    CHECK_KIND_UNREADABLE,
    CHECK_KIND_END,
};

// These are the names in JSON.
const char *check_phase_name(enum check_phase phase);
const char *check_count_name(enum check_count count);
const char *check_kind_name(enum check_kind kind);

#define CHECK_FAULTS_MAX 100
#define CHECK_TEXT_BYTES (128 + FS_NAME_MAX)

struct check_fault {
    enum check_kind kind;
    uint32_t shard;
    struct fs_handle file;       // zeros if it concerns no file
    char text[CHECK_TEXT_BYTES]; // it may hold a name, which is any bytes
};

struct check_totals {
    uint64_t counts[CHECK_COUNT_END];
    uint64_t faults[CHECK_KIND_END];
    size_t listed; // how many of the faults are described
};

struct check_report {
    struct check_totals totals;
    struct check_fault faults[CHECK_FAULTS_MAX];
};

uint64_t check_fault_count(const struct check_totals *totals);

// Counts a fault, and describes it if there is room.
void check_report_add(struct check_report *report, const struct check_fault *fault);

// Without `is_final`, only the count of records is sent.
void check_report_encode(struct wire_writer *writer, const struct check_report *report,
                         bool is_final);

// Returns the count of records. Unless `sum` is NULL, it also adds a final report to that.
uint64_t check_report_decode(struct wire_reader *reader, struct check_report *sum);
