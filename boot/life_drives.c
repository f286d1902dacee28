// The drives in a node's bays: noticing, adding and wiping them.
#include <strings.h>

#include "boot/life_private.h"
#include "config/values.h"

#define SCAN_PERIOD (2 * SECOND)

static void show_drives(struct life *life)
{
    for (uint32_t i = 0; i < life->bays.count; i++) {
        struct node_bay *bay = &life->bays.items[i];
        const char *description = bay->inspection.description;
        uint32_t crc = hash_crc32c(0, description, strlen(description));
        if (bay->shown_crc != crc) {
            bay->shown_crc = crc;
            console_print(life->options.console, "drive %s (%s, serial %s) %s", bay->device->name,
                          config_size_text(bay->device->size_bytes).text, bay->device->serial,
                          description);
        }
    }
}

void life_scan(struct life *life)
{
    (void)bays_scan(&life->bays);
    bays_inspect(&life->bays);
    show_drives(life);
}

static bool is_of_cluster(const struct life *life, const struct drive_inspection *inspection)
{
    return inspection->state == DRIVE_CLAIMED &&
           memcmp(inspection->label.identity.cluster_id, life_map(life)->id, MAP_ID_BYTES) == 0;
}

// Removal is for good, so any map that shows it is new enough.
static bool is_needed(const struct life *life, const struct drive_inspection *inspection)
{
    const struct map_drive *drive = map_drive(life_map(life), inspection->label.identity.drive_id);
    return is_of_cluster(life, inspection) && (drive == NULL || drive->state != MAP_DRIVE_REMOVED);
}

// ---- Drives that turn up

static void attach_newcomers(struct life *life)
{
    for (uint32_t i = 0; i < life->bays.count; i++) {
        struct node_bay *bay = &life->bays.items[i];
        if (bay->is_held || bay->is_gone || !is_needed(life, &bay->inspection)) {
            continue;
        }
        struct drive drive;
        struct error error;
        bay->was_lent = true;
        bay->is_held = drive_open(bay->device, &drive, &error) == 0 &&
                       node_attach_drive(life->node, &drive, &error) == 0;
        if (!bay->is_held && !bay->was_refused) {
            log_warning("%s", error.message);
        }
        bay->was_refused = !bay->is_held;
    }
}

static bool misses_a_drive(const struct cluster_map *map)
{
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        if (map_drive(map, id)->state != MAP_DRIVE_REMOVED && !map_drive_is_up(map, id)) {
            return true;
        }
    }
    return false;
}

void life_watch_bays(void *argument)
{
    struct life *life = argument;
    for (;;) {
        fiber_sleep(SCAN_PERIOD);
        if (misses_a_drive(life_map(life))) {
            mutex_lock(&life->changing);
            life_scan(life);
            attach_newcomers(life);
            mutex_unlock(&life->changing);
        }
    }
}

// ---- Adding

static int add(struct life *life, const char *name, uint32_t replaced, uint32_t *id,
               struct error *error)
{
    struct node_bay *bay = NULL;
    life_scan(life);
    int status = bays_find(&life->bays, name, &bay, error);
    if (status != 0) {
        return status;
    }
    // However it looks now, the node may still write to a drive that it holds.
    uint32_t held_id = bay->inspection.label.identity.drive_id;
    if (is_of_cluster(life, &bay->inspection) && !is_needed(life, &bay->inspection)) {
        return error_set(error, -EEXIST,
                         "%s was drive %u, which has been removed; to use it anew, run `weft drive "
                         "wipe %s %s`",
                         bay->device->name, held_id, life->options.self->name, bay->device->serial);
    }
    if (bay->is_held && drive_inspect(bay->device).state != DRIVE_CLAIMED) {
        return error_set(error, -EEXIST, "%s is drive %u, and damaged; remove and wipe it first",
                         bay->device->name, held_id);
    }
    bay->was_lent = true;
    status = node_add_drive(life->node, bay->device, replaced, id, error);
    bay->inspection = drive_inspect(bay->device);
    bay->is_held |= *id != 0;
    show_drives(life);
    return status;
}

int life_add_drive(struct admin_node *admin, const char *name, uint32_t replaced, uint32_t *id,
                   struct error *error)
{
    struct life *life = life_of(admin);
    *id = 0;
    mutex_lock(&life->changing);
    int status = add(life, name, replaced, id, error);
    mutex_unlock(&life->changing);
    return status;
}

// ---- Wiping

// Makes sure that nothing needs the drive, and that the node no longer writes to it.
static int let_go(struct life *life, struct node_bay *bay, bool is_unneeded, struct error *error)
{
    const struct drive_inspection *found = &bay->inspection;
    bool is_running = life->phase == NODE_RUNNING;
    if (is_running && is_needed(life, found)) {
        uint32_t id = found->label.identity.drive_id;
        return error_set(error, -EBUSY, NODE_DRIVE_NEEDED, bay->device->name, id, id);
    }
    if (is_running && is_of_cluster(life, found)) {
        // Its label may have changed since the node took it.
        struct drive_inspection fresh = drive_inspect(bay->device);
        struct drive drive = {bay->device,
                              fresh.state == DRIVE_CLAIMED ? fresh.label : found->label};
        return node_release_drive(life->node, &drive, error);
    }
    bool is_in_doubt = found->state == DRIVE_CLAIMED || found->state == DRIVE_UNREADABLE ||
                       found->state == DRIVE_NEWER_FORMAT;
    if (is_in_doubt && !is_unneeded) {
        return error_set(error, -EBUSY,
                         "%s %s, and no cluster has confirmed that it can do without it; if you "
                         "are sure, add --force",
                         bay->device->name, found->description);
    }
    return 0;
}

static int wipe(struct life *life, const struct node_wipe *request, struct error *error)
{
    struct node_bay *bay = NULL;
    life_scan(life);
    int status = bays_find(&life->bays, request->path[0] != '\0' ? request->path : request->serial,
                           &bay, error);
    if (status == 0 && strcasecmp(bay->device->serial, request->serial) != 0) {
        return error_set(error, -EINVAL,
                         "%.64s is not the serial number of %s, which `weft drive list` shows",
                         request->serial, bay->device->name);
    }
    if (status == 0) {
        status = let_go(life, bay, request->is_unneeded, error);
    }
    if (status != 0) {
        return status;
    }
    bay->is_held = false;
    status = drive_wipe(bay->device);
    if (status != 0) {
        return error_set_errno(error, status, "cannot wipe %s", bay->device->name);
    }
    if (life->is_launched && life->phase != NODE_RUNNING) {
        fiber_spawn(life_restart, life);
    }
    return 0;
}

int life_wipe_drive(struct admin_node *admin, const struct node_wipe *request, struct error *error)
{
    struct life *life = life_of(admin);
    mutex_lock(&life->changing);
    if (!life->is_launched) {
        survey_close(&life->survey);
    }
    int status = wipe(life, request, error);
    life_review(life);
    mutex_unlock(&life->changing);
    return status;
}
