// A drive keeps its store while it is out. Memory then still says which slots have I/O in flight,
// and is what the drive is checked against before it returns.
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "boot/drive_watch_private.h"
#include "nvme/exam.h"
#include "nvme/label.h"
#include "nvme/node_state.h"

// A drive returns after two exams in a row, and twice as many for each earlier fall.
#define FALLS_MAX 5
#define TIMEOUTS_PER_PARDON 60

// A call on the store's core.
struct errand {
    struct watched_drive *drive;
    struct chunk_store *store;
    uint64_t *repairs;
    struct error *error;
    int result;
};

static void open_on_owner(void *argument)
{
    struct errand *errand = argument;
    errand->result = chunk_store_open(&errand->drive->drive, &errand->store, errand->error);
}

static int open_store(struct watched_drive *drive, struct error *why)
{
    struct errand errand = {.drive = drive, .error = why};
    core_call(drive->owner, open_on_owner, &errand);
    drive->store = errand.store;
    return errand.result < 0 ? error_prefix(why, errand.result, "does not open") : 0;
}

static void scrub_on_owner(void *argument)
{
    struct errand *errand = argument;
    errand->result = chunk_store_scrub(errand->store, errand->repairs);
}

static int scrub(struct watched_drive *drive, uint64_t *repairs, struct error *why)
{
    uint64_t before = *repairs;
    int result = drive_scrub(&drive->drive, repairs);
    if (result == 0) {
        result = node_state_scrub(drive->watch->state, &drive->drive, repairs);
    }
    if (result == 0) {
        struct errand errand = {.store = drive->store, .repairs = repairs};
        core_call(drive->owner, scrub_on_owner, &errand);
        result = errand.result;
    }
    if (*repairs > before) {
        log_warning("%s: rewrote %" PRIu64 " damaged or stale parts of its metadata",
                    drive->drive.device->name, *repairs - before);
    }
    return result < 0 ? error_set_errno(why, result, "cannot have its metadata repaired") : 0;
}

// ---- In service

static void scrub_if_due(struct watched_drive *drive)
{
    uint64_t round = cluster_view_map(drive->watch->view)->scrub_round;
    if (round == drive->scrubbed_round) {
        return;
    }
    // One failure may be a bad block that a second write maps out.
    uint64_t repairs = 0;
    struct error why;
    int result = scrub(drive, &repairs, &why);
    result = result < 0 ? scrub(drive, &repairs, &why) : 0;
    if (result == 0) {
        drive->scrubbed_round = round;
        drive->repairs = repairs;
    } else if (drive->trouble == 0) {
        drive_watch_take_out(drive, result, &why);
    }
}

// Errors alone condemn no drive, since they may all be for one bad block.
static void examine_if_suspect(struct watched_drive *drive)
{
    struct meter_reading reading = meter_read(drive->meter);
    if (reading.errors != drive->errors_seen) {
        struct error why;
        int result = exam_run(&drive->drive, &why);
        drive->errors_seen = meter_read(drive->meter).errors;
        if (result < 0 && drive->trouble == 0) {
            drive_watch_take_out(drive, result, &why);
        }
    } else if (clock_now() - drive->touched_at >= drive->watch->failure_timeout / 2) {
        // A slow drive is avoided, so only this can show that its writes are fast again.
        drive->touched_at = clock_now();
        if (reading.units == drive->units_seen || drive->pace.is_slow) {
            exam_touch(&drive->drive, drive->pace.is_slow);
        }
        drive->units_seen = meter_read(drive->meter).units;
    }
}

static void tend(struct watched_drive *drive)
{
    uint64_t timeout = drive->watch->failure_timeout;
    if (drive->falls > 0 && clock_now() - drive->forgiven_at >= TIMEOUTS_PER_PARDON * timeout) {
        drive->falls = min_u64(drive->falls, FALLS_MAX) - 1;
        drive->forgiven_at = clock_now();
    }
    examine_if_suspect(drive);
    if (drive->watch->view != NULL && drive->trouble == 0) {
        scrub_if_due(drive);
        drive_mend(drive);
    }
}

// ---- Out of service

// Nothing is written to a device that has been away until it has shown its label.
static int recognize(const struct drive *drive, struct error *why)
{
    struct drive_inspection found = drive_inspect(drive->device);
    if (found.state == DRIVE_CLAIMED &&
        label_same_identity(&found.label.identity, &drive->label.identity)) {
        return 0;
    }
    return error_set(why, found.state == DRIVE_UNREADABLE ? -EAGAIN : -EEXIST, "%s%s",
                     found.state == DRIVE_UNREADABLE ? "" : "has lost its label, and now ",
                     found.description);
}

static bool cluster_needs_drives(const struct drive_watch *watch)
{
    if (watch->view == NULL) {
        return true;
    }
    const struct cluster_map *map = cluster_view_map(watch->view);
    bool *is_out = memory_zeroed(map->domain_count, sizeof *is_out);
    uint32_t out = 0;
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        if (!map_drive_is_up(map, id) && map_drive(map, id)->state != MAP_DRIVE_REMOVED) {
            out += !is_out[map_drive_domain(map, id)];
            is_out[map_drive_domain(map, id)] = true;
        }
    }
    free(is_out);
    return out > map->parity_pieces;
}

// Returns 1 if the drive is fit to return, and 0 if it must pass more exams.
static int try_out(struct watched_drive *drive, struct error *why)
{
    int result = recognize(&drive->drive, why);
    if (result == 0) {
        result = exam_run(&drive->drive, why);
    }
    if (result < 0) {
        return result;
    }
    if (++drive->exams_passed < 1U << min_u64(drive->falls, FALLS_MAX) &&
        !cluster_needs_drives(drive->watch)) {
        return error_set(&drive->why, 0, "works again, and is being tested before it returns");
    }
    if (drive->store == NULL && (result = open_store(drive, why)) < 0) {
        return result;
    }
    node_state_add_drive(drive->watch->state, &drive->drive);
    result = scrub(drive, &(uint64_t){0}, why);
    // It may have been taken out again meanwhile.
    return result < 0 ? result : drive->exams_passed > 0;
}

static void nurse(struct watched_drive *drive)
{
    if (drive->is_released || !meter_is_idle(drive->meter)) {
        return;
    }
    if (drive->attached_anew != NULL) {
        meter_shut(drive->meter);
        meter_replace_device(drive->meter, drive->attached_anew);
        drive->attached_anew = NULL;
    }
    meter_open(drive->meter);
    struct error why;
    int result = try_out(drive, &why);
    if (drive->is_released) {
        drive_watch_take_out(drive, -ENODEV, &drive->why);
    } else if (result > 0) {
        drive_watch_put_in(drive);
    } else if (result == -EAGAIN) {
        drive_watch_take_out(drive, drive->trouble, &drive->why);
    } else if (result < 0) {
        drive_watch_take_out(drive, result, &why);
    }
}

void drive_keeper_run(void *argument)
{
    struct watched_drive *drive = argument;
    struct error why;
    int result = open_store(drive, &why);
    if (result == 0 && drive->trouble == 0) {
        result = node_state_scrub(drive->watch->state, &drive->drive, &(uint64_t){0});
        error_set(&why, result, "cannot store the node's records");
    }
    if (drive->trouble == 0 && result == 0) {
        drive_watch_put_in(drive);
    } else if (drive->trouble == 0) {
        drive_watch_take_out(drive, result, &why);
    }

    uint64_t timeout = drive->watch->failure_timeout;
    while (!drive->is_released) {
        fiber_sleep(drive->trouble == 0 ? timeout / DRIVE_WATCH_TICKS_PER_TIMEOUT : timeout);
        if (drive->trouble == 0) {
            tend(drive);
        } else {
            nurse(drive);
        }
    }
}
