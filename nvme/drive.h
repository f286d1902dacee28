// Whose a drive is: looking at it, claiming a blank one, and opening one of ours.
//
// A drive is known by its label, never by where it is attached. Calls that take a device block the
// calling fiber, on any core.
#pragma once

#include "base/error.h"
#include "nvme/block.h"
#include "nvme/layout.h"

#define DRIVE_FORMAT_VERSION 1
#define DRIVE_ID_BYTES 16

// What the claimer chooses.
struct drive_identity {
    uint8_t cluster_id[DRIVE_ID_BYTES];
    uint8_t uuid[DRIVE_ID_BYTES]; // random, and never used for another claim
    uint32_t drive_id;            // in the map
    uint32_t node_id;             // of the node whose records it mirrors
    uint32_t chunk_bytes;
};

struct drive_label {
    uint32_t format_version;
    struct drive_identity identity;
    struct layout layout;
};

enum drive_state {
    DRIVE_BLANK,
    DRIVE_HALF_CLAIMED, // a claim was cut short: it holds nothing, and can be claimed like a blank
    DRIVE_CLAIMED,      // by Weft, though perhaps for another cluster: see the label
    DRIVE_NEWER_FORMAT,
    DRIVE_FOREIGN,    // it holds something else, or its labels are all destroyed
    DRIVE_UNREADABLE, // it may hold anything
};

struct drive_inspection {
    enum drive_state state;
    struct drive_label label; // with DRIVE_CLAIMED
    char description[160];    // completes "the drive ...", as in "holds an XFS file system"
};

// An open drive. It owns nothing, so there is no closing, and it never changes.
struct drive {
    struct block_device *device;
    struct drive_label label;
};

// How many chunks a claim would give. 0 if the drive is too small or the chunk size is not valid.
uint32_t drive_chunk_count(uint64_t drive_bytes, uint64_t chunk_bytes);

// The smallest chunk size, a power of two, that leaves none of such a drive unused for lack of
// slots.
uint32_t drive_smallest_chunk_bytes(uint64_t drive_bytes);

// Never writes.
struct drive_inspection drive_inspect(struct block_device *device);

// Claims a blank or half-claimed drive. After a power cut the drive is blank, half-claimed or
// wholly claimed. A drive that already has this very identity is left as it is, with success. Any
// other is not touched: -EEXIST if it holds something, -EIO if it is unreadable.
int drive_claim(struct block_device *device, const struct drive_identity *identity,
                struct error *error);

// Opens a claimed drive, and repairs its label copies and its GPT. The caller checks the cluster.
// Fails with -ENOENT if it is not claimed, -EPROTONOSUPPORT for a newer format, -EINVAL if it has
// shrunk, or -EIO.
int drive_open(struct block_device *device, struct drive *drive, struct error *error);

// Rewrites each copy of the label and each end of the GPT that is wrong, and counts it in
// `repairs`.
int drive_scrub(const struct drive *drive, uint64_t *repairs);

// Erases the records of the drive's node, and then labels it as another's. After a power cut it is
// either node's, and never has the records of one under the label of the other.
int drive_hand_over(struct drive *drive, uint32_t node_id);

// Makes any drive blank. It erases the labels, tables and node's records, and not the chunks.
int drive_wipe(struct block_device *device);
