// What a store found lost when it opened is restored from facts that the leader confirms later.
//
// No fence was ever above its shard's epoch, so the present epochs can stand in for lost fences.
//
// Lost slots may have held journal chunks, and a takeover takes a listing as proof that there are
// no others. But each takeover starts a journal that needs nothing of the last. So once every shard
// that journals here serves at a later epoch, nothing that was lost can matter to a listing.
#include "base/clock.h"
#include "base/memory.h"
#include "boot/drive_watch_private.h"
#include "cluster/changes.h"
#include "cluster/status.h"

#define TIMEOUTS_BETWEEN_RENEWALS 10

struct errand {
    const struct watched_drive *drive;
    int result;
};

static void restore_fences(void *argument)
{
    struct errand *errand = argument;
    const struct watched_drive *drive = errand->drive;
    errand->result = chunk_store_restore_fences(drive->store, drive->epochs, drive->epoch_count);
}

static void forget_lost_chunks(void *argument)
{
    struct errand *errand = argument;
    errand->result = chunk_store_forget_lost_chunks(errand->drive->store);
}

static int on_owner(const struct watched_drive *drive, fiber_function function)
{
    struct errand errand = {.drive = drive};
    core_call(drive->owner, function, &errand);
    return errand.result;
}

static void note_epochs(struct watched_drive *drive, const struct cluster_map *map)
{
    drive->epoch_count = map->shard_count;
    drive->epochs = memory_zeroed(map->shard_count, sizeof *drive->epochs);
    for (uint32_t i = 0; i < map->shard_count; i++) {
        drive->epochs[i] = map->shards[i].epoch;
    }
}

static bool has_old_journals(const struct watched_drive *drive, const struct cluster_map *map)
{
    for (uint32_t i = 0; i < drive->epoch_count; i++) {
        if (map_shard_journals_on(&map->shards[i], drive->id) &&
            map->shards[i].epoch == drive->epochs[i]) {
            return true;
        }
    }
    return false;
}

// A shard that serves must not be sent into a takeover that would wait.
static bool takeovers_would_pass(const struct watched_drive *drive,
                                 const struct cluster_status *status)
{
    const struct cluster_map *map = status->map;
    for (uint32_t i = 0; i < map->shard_count; i++) {
        const struct map_shard *shard = &map->shards[i];
        uint32_t missing = 0;
        for (uint32_t j = 0; j < shard->journal_set_size; j++) {
            uint32_t id = shard->journal_set[j];
            missing +=
                id == drive->id || !map_drive_is_up(map, id) || status->usage[id - 1].damaged;
        }
        if (missing > map->parity_pieces && map_shard_journals_on(shard, drive->id)) {
            return false;
        }
    }
    return true;
}

static bool ask_leader(const struct watched_drive *drive, enum cluster_change_type type)
{
    struct cluster_change change = {.type = type, .drive = drive->id};
    struct error error;
    return cluster_change(drive->watch->view, &change, NULL, &error) == 0;
}

static void mend_slots(struct watched_drive *drive, const struct cluster_status *status)
{
    uint64_t pause = TIMEOUTS_BETWEEN_RENEWALS * drive->watch->failure_timeout;
    if (status->shards_serving < status->map->shard_count) {
        return;
    }
    if (!has_old_journals(drive, status->map)) {
        drive->owes_scrub = on_owner(drive, forget_lost_chunks) == 0;
    } else if ((drive->renewed_at == 0 || clock_now() - drive->renewed_at >= pause) &&
               takeovers_would_pass(drive, status)) {
        drive->renewed_at = clock_now();
        ask_leader(drive, CLUSTER_RENEW_JOURNALS);
    }
}

static void mend_tables(struct watched_drive *drive)
{
    struct cluster_status status;
    cluster_status_get(drive->watch->view, &status);
    if (status.leader != 0) {
        if (drive->epochs == NULL) {
            note_epochs(drive, status.map);
        }
        if (on_owner(drive, restore_fences) == 0 && chunk_store_has_lost_chunks(drive->store)) {
            mend_slots(drive, &status);
        }
    }
    cluster_status_release(&status);
    if (!chunk_store_usage(drive->store).damaged) {
        log_info("%s: its tables are whole again", drive->drive.device->name);
    }
}

void drive_mend(struct watched_drive *drive)
{
    if (chunk_store_usage(drive->store).damaged) {
        mend_tables(drive);
    }
    // Only a scrub tells the shards which of their pieces are gone.
    if (drive->owes_scrub) {
        drive->owes_scrub = !ask_leader(drive, CLUSTER_START_SCRUB);
    }
}
