// The few records that a node keeps about itself, mirrored on all of its drives.
//
// Each record is replaced as a whole: after a power cut it is the old one or the new one. The
// newest valid mirror wins. Use it on the core that opened it; calls block the calling fiber, and
// writes to one record take effect in the order of the calls.
#pragma once

#include "nvme/drive.h"

// The numbers are places on the drive, of which there are LAYOUT_RECORDS.
enum node_record {
    NODE_RECORD_RAFT,     // about 1/256 of the smallest drive, from 512 KiB to 8 MiB
    NODE_RECORD_IDENTITY, // the node's key and certificate; this and later ones hold about 32 KiB
    NODE_RECORD_COUNT,
};

struct node_state;

// Reads every record, and repairs mirrors that are stale or damaged. Trouble with a record shows
// when that record is read. Give it one or more drives, all of one node of one cluster: it copies
// the newest records to all. It keeps its own copy of the structs, but the devices must outlive it.
struct node_state *node_state_open(const struct drive *drives, size_t drive_count);

// No call may be in progress. It waits for drives that writes have left behind.
void node_state_close(struct node_state *state);

// The most bytes that the record can hold.
size_t node_state_capacity(const struct node_state *state, enum node_record record);

// Gives a reference to the record's bytes, which the caller releases. Never blocks. Fails with
//   -ENOENT   if it was never written,
//   -EBADMSG  if it may have been, but every mirror is damaged,
//   -EIO      if no valid mirror was found, and some could not be read.
int node_state_read(const struct node_state *state, enum node_record record, struct slice *bytes);

// Replaces the record on every drive that works, and is durable when it returns 0. A drive that is
// 50 ms behind the fastest is left to catch up. A size of 0 makes it as if never written. Fails
// with -EFBIG past the capacity, and with -EIO if no drive took it or the record is unreadable;
// after -EIO the next open may find the old record or the new.
int node_state_write(struct node_state *state, enum node_record record, const void *bytes,
                     size_t size);

// Mirrors the records on one more drive from the next write or scrub on. If it has the drive
// already, it uses this device for it from now on. A drive whose label names another node is
// ignored.
void node_state_add_drive(struct node_state *state, const struct drive *drive);

// Stops waiting for the drive, and writing to it, until it is added again.
void node_state_drop_drive(struct node_state *state, const struct drive *drive);

// Checks the records on a drive that it has against memory, and rewrites those that differ. Adds
// their number to `repairs`.
int node_state_scrub(struct node_state *state, const struct drive *drive, uint64_t *repairs);
