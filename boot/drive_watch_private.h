// The inside of a drive watch. All of it belongs to core 0, but for what is atomic.
//
//   drive_watch.c   the list of drives, and the ticker, which times them and does no I/O
//   drive_keeper.c  a fiber for each drive, which does the I/O and so may hang with it
//   drive_mend.c    restoring tables that have no valid copy
#pragma once

#include <stdatomic.h>

#include "base/sync.h"
#include "boot/drive_watch.h"
#include "nvme/pace.h"

#define DRIVE_WATCH_TICKS_PER_TIMEOUT 4

struct watched_drive {
    struct drive_watch *watch;
    uint32_t id;
    struct drive drive; // on the meter's device
    struct meter *meter;
    struct block_device *attached_anew; // or NULL
    struct core *owner;                 // of the store
    struct chunk_store *store;          // NULL until it has opened
    struct chunk_store *_Atomic in_service;

    bool is_settled;
    bool is_released;
    int trouble; // why it is out, or 0
    struct error why;
    uint32_t falls;
    uint64_t forgiven_at;
    uint32_t exams_passed; // in a row, since it went out

    uint64_t errors_seen;
    uint64_t units_seen;
    uint64_t touched_at;
    struct pace pace;

    uint64_t scrubbed_round;
    uint64_t repairs; // in that round

    // The shards' epochs at some time after the store opened, once it has needed them.
    uint32_t *epochs;
    uint32_t epoch_count;
    uint64_t renewed_at;
    bool owes_scrub;
};

struct drive_watch {
    struct core **cores;
    uint32_t core_count;
    struct node_state *state;
    uint64_t failure_timeout;
    struct member *member; // NULL until the start
    struct cluster_view *view;
    struct waitlist settled;
    uint64_t reported_round;

    _Atomic uint32_t count;
    struct watched_drive *drives[DRIVE_WATCH_DRIVES_MAX];
};

// Shuts the drive off, for the reason in `why`. -ENODEV stands for one that has been pulled.
void drive_watch_take_out(struct watched_drive *drive, int trouble, const struct error *why);
void drive_watch_put_in(struct watched_drive *drive);

void drive_keeper_run(void *argument);

// Takes the next step with a store that is damaged or owes a scrub, if the cluster allows one.
void drive_mend(struct watched_drive *drive);
