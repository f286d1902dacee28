#include "base/clock.h"
#include "base/counters.h"
#include "base/memory.h"
#include "boot/drive_watch_private.h"
#include "nvme/label.h"
#include "nvme/node_state.h"

// I/O that takes this many failure time-outs has hung.
#define HANG_TIMEOUTS 3
#define HANG_TICKS (HANG_TIMEOUTS * DRIVE_WATCH_TICKS_PER_TIMEOUT)

static struct watched_drive *find_drive(const struct drive_watch *watch, uint32_t id)
{
    uint32_t count = atomic_load(&watch->count);
    for (uint32_t i = 0; i < count; i++) {
        if (watch->drives[i]->id == id) {
            return watch->drives[i];
        }
    }
    return NULL;
}

struct chunk_store *drive_watch_find(const struct drive_watch *watch, uint32_t drive)
{
    struct watched_drive *found = find_drive(watch, drive);
    return found != NULL ? atomic_load(&found->in_service) : NULL;
}

const char *drive_watch_trouble(const struct drive_watch *watch, uint32_t drive)
{
    const struct watched_drive *found = find_drive(watch, drive);
    if (found == NULL || !found->is_settled) {
        return NULL;
    }
    if (found->trouble != 0) {
        return found->why.message;
    }
    if (chunk_store_usage(found->store).damaged) {
        return "has lost part of its tables, which it restores once the shards can do without them";
    }
    return found->pace.is_slow ? "is slow" : NULL;
}

static void tell_member(struct watched_drive *drive)
{
    struct member *member = drive->watch->member;
    if (member == NULL || !drive->is_settled) {
        return;
    }
    if (drive->trouble == 0) {
        member_add_drive(member, (struct member_drive){drive->id, drive->store});
    } else if (drive->trouble == -ENODEV) {
        member_remove_drive(member, drive->id);
    } else {
        member_drop_drive(member, drive->id);
    }
}

static void settle(struct watched_drive *drive)
{
    drive->is_settled = true;
    waitlist_wake_all(&drive->watch->settled);
    tell_member(drive);
}

void drive_watch_take_out(struct watched_drive *drive, int trouble, const struct error *why)
{
    bool was_in_service = atomic_exchange(&drive->in_service, NULL) != NULL;
    meter_shut(drive->meter);
    node_state_drop_drive(drive->watch->state, &drive->drive);
    drive->falls += was_in_service;
    counter_add(COUNTER_DRIVES_TAKEN_OUT, was_in_service);
    drive->exams_passed = 0;
    drive->why = *why;
    if (trouble != drive->trouble) {
        log_error("drive %s is out of service: it %s", drive->drive.device->name, why->message);
        drive->trouble = trouble;
        settle(drive);
    }
}

void drive_watch_put_in(struct watched_drive *drive)
{
    if (drive->trouble != 0) {
        counter_add(COUNTER_DRIVES_RETURNED, 1);
        log_info("drive %s is back in service", drive->drive.device->name);
    }
    struct meter_reading reading = meter_read(drive->meter);
    drive->pace = (struct pace){.last = reading};
    drive->errors_seen = reading.errors;
    drive->forgiven_at = clock_now();
    drive->trouble = 0;
    atomic_store(&drive->in_service, drive->store);
    settle(drive);
    if (drive->watch->member != NULL) {
        member_set_drive_slow(drive->watch->member, drive->id, false);
    }
}

static void look_for_hang(struct watched_drive *drive)
{
    // It fires once for each I/O that hangs.
    if (meter_count_stall(drive->meter) == HANG_TICKS + 1) {
        struct error why;
        error_set(
            &why, -ETIMEDOUT, "has left a read or write unanswered for %llu ms",
            (unsigned long long)(HANG_TIMEOUTS * drive->watch->failure_timeout / MILLISECOND));
        drive_watch_take_out(drive, -ETIMEDOUT, &why);
    }
}

static void judge_paces(struct drive_watch *watch)
{
    const struct pace *paces[DRIVE_WATCH_DRIVES_MAX];
    size_t count = 0;
    for (uint32_t i = 0; i < watch->count; i++) {
        struct watched_drive *drive = watch->drives[i];
        if (drive->in_service != NULL) {
            struct meter_reading reading = meter_read(drive->meter);
            pace_measure(&drive->pace, &reading);
            paces[count++] = &drive->pace;
        }
    }
    for (uint32_t i = 0; i < watch->count; i++) {
        struct watched_drive *drive = watch->drives[i];
        bool was_slow = drive->pace.is_slow;
        if (drive->in_service != NULL) {
            pace_judge(&drive->pace, paces, count);
        }
        if (drive->pace.is_slow != was_slow) {
            log_warning("drive %s is %s", drive->drive.device->name,
                        was_slow ? "no longer slow" : "slow, and will be avoided");
            member_set_drive_slow(watch->member, drive->id, !was_slow);
        }
    }
}

// Drives that are out are not waited for, since each is scrubbed before it returns.
static void report_scrub(struct drive_watch *watch)
{
    struct shard_scrub scrub = {.round = cluster_view_map(watch->view)->scrub_round,
                                .finished = true};
    if (scrub.round == watch->reported_round) {
        return;
    }
    for (uint32_t i = 0; i < watch->count; i++) {
        const struct watched_drive *drive = watch->drives[i];
        if (drive->scrubbed_round == scrub.round) {
            scrub.repaired_blocks += drive->repairs;
        } else if (drive->in_service != NULL) {
            return;
        }
    }
    watch->reported_round = scrub.round;
    member_report_scrub(watch->member, &scrub);
}

static void run_ticker(void *argument)
{
    struct drive_watch *watch = argument;
    for (uint64_t tick = 1;; tick++) {
        fiber_sleep(watch->failure_timeout / DRIVE_WATCH_TICKS_PER_TIMEOUT);
        for (uint32_t i = 0; i < watch->count; i++) {
            look_for_hang(watch->drives[i]);
        }
        if (watch->member == NULL) {
            continue;
        }
        if (tick % DRIVE_WATCH_TICKS_PER_TIMEOUT == 0) {
            judge_paces(watch);
        }
        report_scrub(watch);
    }
}

struct drive_watch *drive_watch_create(const struct drive_watch_options *options)
{
    struct drive_watch *watch = MEMORY_NEW(struct drive_watch);
    watch->cores = memory_duplicate(options->cores, options->core_count * sizeof *watch->cores);
    watch->core_count = options->core_count;
    watch->state = options->state;
    watch->failure_timeout =
        options->failure_timeout != 0 ? options->failure_timeout : MEMBER_DEFAULT_FAILURE_TIMEOUT;
    fiber_spawn(run_ticker, watch);
    return watch;
}

int drive_watch_add(struct drive_watch *watch, const struct drive *drive)
{
    struct watched_drive *known = find_drive(watch, drive->label.identity.drive_id);
    if (known != NULL) {
        if (known->trouble == 0 || known->is_released ||
            !label_same_identity(&known->drive.label.identity, &drive->label.identity)) {
            return -EEXIST;
        }
        known->attached_anew = drive->device;
        return 0;
    }
    uint32_t index = watch->count;
    if (index == DRIVE_WATCH_DRIVES_MAX) {
        return -ENOSPC;
    }
    struct watched_drive *added = MEMORY_NEW(struct watched_drive);
    added->watch = watch;
    added->id = drive->label.identity.drive_id;
    added->meter = meter_create(drive->device, watch->cores, watch->core_count,
                                watch->failure_timeout / PACE_RESOLUTION);
    added->drive = (struct drive){.device = meter_device(added->meter), .label = drive->label};
    added->owner = watch->cores[index % watch->core_count];
    node_state_add_drive(watch->state, &added->drive);
    watch->drives[index] = added;
    atomic_store(&watch->count, index + 1);
    fiber_spawn(drive_keeper_run, added);
    return 0;
}

void drive_watch_release(struct drive_watch *watch, uint32_t drive)
{
    struct watched_drive *found = find_drive(watch, drive);
    if (found == NULL) {
        return;
    }
    struct error why;
    found->is_released = true;
    drive_watch_take_out(found, error_set(&why, -ENODEV, "has been removed"), &why);
    for (uint32_t tick = 0; tick < HANG_TICKS && !meter_is_idle(found->meter); tick++) {
        fiber_sleep(watch->failure_timeout / DRIVE_WATCH_TICKS_PER_TIMEOUT);
    }
}

void drive_watch_settle(struct drive_watch *watch)
{
    for (uint32_t i = 0; i < watch->count; i++) {
        while (!watch->drives[i]->is_settled) {
            waitlist_wait(&watch->settled);
        }
    }
}

void drive_watch_start(struct drive_watch *watch, struct member *member)
{
    watch->member = member;
    watch->view = member_view(member, 0);
    for (uint32_t i = 0; i < watch->count; i++) {
        tell_member(watch->drives[i]);
    }
}
