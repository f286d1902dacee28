// The life of a node's drives while it runs: their chunk stores, their health, and the scrub of
// their metadata. docs/failures.md gives the theory.
//
// Each drive gets a meter (nvme/meter.h), which its store and the node's records then use. A drive
// that fails is taken out of service and reported to the member, and is put back once it works.
//
// Call these in a fiber on core 0, unless they say otherwise. A watch lasts as long as its process,
// and so must the devices that it is given.
#pragma once

#include "cluster/member.h"
#include "nvme/drive.h"

// Counting those that have come and gone since the node started.
#define DRIVE_WATCH_DRIVES_MAX 1024

struct drive_watch;

// The array of cores is copied.
struct drive_watch_options {
    struct core *const *cores;
    uint32_t core_count;
    struct node_state *state;
    uint64_t failure_timeout; // 0 for the default
};

struct drive_watch *drive_watch_create(const struct drive_watch_options *options);

// Takes an open drive of this node into service, in the background. If the watch already has that
// drive and it is out, this is the same drive attached anew. Fails with -EEXIST if it is in service
// or another has its id, and with -ENOSPC past the limit.
int drive_watch_add(struct drive_watch *watch, const struct drive *drive);

// Stops using a drive for good. Its I/O has ended when this returns, unless it has hung.
void drive_watch_release(struct drive_watch *watch, uint32_t drive);

// Waits until each drive that has been added is in service or out.
void drive_watch_settle(struct drive_watch *watch);

// From now on, keeps the member informed. It must have been opened with no drives but the watch's.
void drive_watch_start(struct drive_watch *watch, struct member *member);

// The store of a drive that is in service, or NULL. Any core may call it, and it never blocks. A
// store is never freed, and fails calls while its drive is out.
struct chunk_store *drive_watch_find(const struct drive_watch *watch, uint32_t drive);

// What is wrong with a drive, in words that complete "the drive ...", or NULL if nothing is or the
// watch does not have it. The text holds until the fiber next blocks.
const char *drive_watch_trouble(const struct drive_watch *watch, uint32_t drive);
