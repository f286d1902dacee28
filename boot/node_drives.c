// The drives of a running node: node_add_drive() and its kin in boot/node.h.
#include "admin/api/node.h"
#include "base/hash.h"
#include "base/memory.h"
#include "boot/node_private.h"
#include "cluster/changes.h"
#include "cluster/member.h"
#include "cluster/status.h"
#include "nvme/node_state.h"

static const struct cluster_map *map_of(const struct node *node)
{
    return cluster_view_map(node->cores[0].view);
}

bool node_map_has_drive(const struct cluster_map *map, const struct drive *drive)
{
    const struct drive_identity *identity = &drive->label.identity;
    const struct map_drive *known = map_drive(map, identity->drive_id);
    return known != NULL && known->state != MAP_DRIVE_REMOVED &&
           memcmp(known->uuid, identity->uuid, MAP_ID_BYTES) == 0;
}

struct node_drive *node_find_drive(const struct node *node, uint32_t id)
{
    for (uint32_t i = 0; i < node->drive_count; i++) {
        if (node->drives[i].id == id && !node->drives[i].is_released) {
            return &node->drives[i];
        }
    }
    return NULL;
}

// The records are on the drive when this returns, so it alone could start the node.
static int mirror_records(struct node *node, const struct drive *drive)
{
    uint64_t repairs = 0;
    node_state_add_drive(node->state, drive);
    return node_state_scrub(node->state, drive, &repairs);
}

int node_adopt_drive(struct node *node, const struct cluster_map *map, struct drive *drive)
{
    const struct drive_identity *identity = &drive->label.identity;
    uint32_t former = identity->node_id;
    if (former == node->id || map_drive(map, identity->drive_id)->node != node->id) {
        return 0;
    }
    int status = drive_hand_over(drive, node->id);
    if (status == 0) {
        status = mirror_records(node, drive);
    }
    if (status != 0) {
        log_error("drive %s is left out: cannot take it over from node %u: %s", drive->device->name,
                  former, strerror(-status));
    }
    return status;
}

// ---- Attaching

static int attach(struct node *node, const struct drive *drive, struct error *error)
{
    uint32_t id = drive->label.identity.drive_id;
    struct node_drive *present = node_find_drive(node, id);
    if (present != NULL && present->drive.device == drive->device) {
        return 0;
    }
    // A drive that has vanished may come back as another device.
    if (present != NULL && drive_watch_add(node->watch, drive) == 0) {
        present->drive.device = drive->device;
        return 0;
    }
    if (present != NULL) {
        return error_set(error, -EEXIST, "%s has the label of drive %u, which is in use as %s",
                         drive->device->name, id, present->drive.device->name);
    }
    if (node->drive_count == NODE_DRIVES_MAX) {
        return error_set(error, -EMFILE, "the node has had %d drives since it started; restart it",
                         NODE_DRIVES_MAX);
    }
    int status = drive_watch_add(node->watch, drive);
    if (status != 0) {
        return error_set_errno(error, status, "cannot use %s", drive->device->name);
    }
    node->drives[node->drive_count] = (struct node_drive){.id = id, .drive = *drive};
    node->drive_count++;
    drive_watch_settle(node->watch);
    if (drive_watch_find(node->watch, id) == NULL) {
        return error_set(error, -EIO, "%s %s", drive->device->name,
                         drive_watch_trouble(node->watch, id));
    }
    return 0;
}

int node_attach_drive(struct node *node, const struct drive *drive, struct error *error)
{
    if (!node_map_has_drive(map_of(node), drive)) {
        return error_set(error, -ENOENT, "%s is not one of the cluster's drives",
                         drive->device->name);
    }
    mutex_lock(&node->changing_drives);
    int status = attach(node, drive, error);
    mutex_unlock(&node->changing_drives);
    return status;
}

struct late_drive {
    struct node *node;
    struct drive drive;
};

static void attach_when_known(void *argument)
{
    struct late_drive *late = argument;
    struct error error;
    while (map_drive(map_of(late->node), late->drive.label.identity.drive_id) == NULL) {
        cluster_view_wait(late->node->cores[0].view, NEVER);
    }
    if (node_attach_drive(late->node, &late->drive, &error) != 0) {
        log_warning("%s", error.message);
    }
    free(late);
}

void node_attach_drive_later(struct node *node, const struct drive *drive)
{
    struct late_drive late = {node, *drive};
    fiber_spawn(attach_when_known, memory_duplicate(&late, sizeof late));
}

// ---- Adding

static void derive_uuid(const struct node *node, const struct cluster_map *map,
                        const struct block_device *device, uint32_t attempt, uint8_t *uuid)
{
    struct wire_writer into = wire_writer(uuid, MAP_ID_BYTES);
    for (uint8_t half = 0; half < 2; half++) {
        uint8_t message[sizeof device->name + 32];
        struct wire_writer writer = wire_writer(message, sizeof message);
        wire_put_u8(&writer, half);
        wire_put_u32(&writer, node->id);
        wire_put_u32(&writer, attempt);
        wire_put_string(&writer, device->serial[0] != '\0' ? device->serial : device->name);
        wire_put_u64(&into, hash_keyed(map->secret, message, writer.size));
    }
}

// A device's UUIDs form a series, so the map shows whether it was added before. It is blank now, so
// either that claim was cut short or it has been wiped. It never gets that place back, which might
// have held chunks and fences. Returns the id of the place that it left empty, or 0.
static uint32_t choose_uuid(const struct node *node, const struct cluster_map *map,
                            const struct block_device *device, uint8_t *uuid)
{
    uint32_t abandoned = 0;
    for (uint32_t attempt = 0;; attempt++) {
        derive_uuid(node, map, device, attempt, uuid);
        uint32_t id = map_drive_with_uuid(map, uuid);
        if (id == 0) {
            return abandoned;
        }
        const struct map_drive *drive = map_drive(map, id);
        if (drive->node == node->id && drive->state != MAP_DRIVE_REMOVED && !drive->retiring &&
            node_find_drive(node, id) == NULL) {
            abandoned = id;
        }
    }
}

static int enter_in_map(struct node *node, const struct block_device *device, uint32_t replaced,
                        struct drive_identity *identity, struct error *error)
{
    struct cluster_view *view = node->cores[0].view;
    struct cluster_status known;
    cluster_status_get(view, &known);
    uint64_t chunk_bytes = (uint64_t)known.map->chunk_blocks * BLOCK_BYTES;
    struct formation_drive drive;
    uint32_t abandoned = choose_uuid(node, known.map, device, drive.uuid);
    bool has_leader = known.leader != 0;
    cluster_status_release(&known);
    if (!has_leader) {
        return error_set(error, -ETIMEDOUT, "the cluster has no leader");
    }
    int status = node_count_chunks(device->size_bytes, chunk_bytes, &drive.chunk_count, error);
    if (status != 0) {
        return status;
    }
    struct cluster_change change = {
        .type = abandoned != 0 || replaced != 0 ? CLUSTER_REPLACE_DRIVE : CLUSTER_ADD_DRIVES,
        .node = node->id,
        .drive = abandoned != 0 ? abandoned : replaced,
        .drives = &drive,
        .drive_count = 1,
    };
    struct cluster_map *map = NULL;
    status = cluster_change(view, &change, &map, error);
    if (status != 0) {
        return status;
    }
    *identity = node_identity_in_map(map, map_drive_with_uuid(map, drive.uuid));
    map_free(map);
    return 0;
}

static int claim(struct node *node, struct block_device *device, uint32_t replaced,
                 struct drive *drive, struct error *error)
{
    struct drive_inspection found = drive_inspect(device);
    int status = 0;
    if (found.state == DRIVE_BLANK || found.state == DRIVE_HALF_CLAIMED) {
        struct drive_identity identity;
        status = enter_in_map(node, device, replaced, &identity, error);
        if (status == 0) {
            status = drive_claim(device, &identity, error);
        }
    } else if (found.state != DRIVE_CLAIMED ||
               !node_map_has_drive(map_of(node), &(struct drive){.label = found.label})) {
        return error_set(error, -EEXIST, "%s is not blank: it %s", device->name, found.description);
    } else if (found.label.identity.drive_id == replaced) {
        return error_set(error, -EINVAL, "%s is drive %u itself", device->name, replaced);
    }
    return status != 0 ? status : drive_open(device, drive, error);
}

int node_add_drive(struct node *node, struct block_device *device, uint32_t replaced, uint32_t *id,
                   struct error *error)
{
    struct drive drive = {0};
    mutex_lock(&node->changing_drives);
    int status = claim(node, device, replaced, &drive, error);
    if (status == 0) {
        *id = drive.label.identity.drive_id;
        status = attach(node, &drive, error);
    }
    mutex_unlock(&node->changing_drives);

    // This has been done already, unless the drive took an abandoned place or was not blank.
    const struct map_drive *old = map_drive(map_of(node), replaced);
    if (status == 0 && old != NULL && old->state != MAP_DRIVE_REMOVED && !old->retiring) {
        struct cluster_change change = {.type = CLUSTER_REMOVE_DRIVE, .drive = replaced};
        status = cluster_change(node->cores[0].view, &change, NULL, error);
    }
    return status;
}

// ---- Letting go

static bool has_other_own_drive(const struct node *node, uint32_t id)
{
    for (const struct node_drive *other = node->drives; other < node->drives + node->drive_count;
         other++) {
        if (other->id != id && drive_watch_find(node->watch, other->id) != NULL &&
            other->drive.label.identity.node_id == node->id &&
            map_drive_is_sound(map_of(node), other->id)) {
            return true;
        }
    }
    return false;
}

int node_release_drive(struct node *node, const struct drive *drive, struct error *error)
{
    const struct drive_identity *identity = &drive->label.identity;
    ASSERT(!node_map_has_drive(map_of(node), drive));
    if (identity->node_id == node->id && !has_other_own_drive(node, identity->drive_id)) {
        return error_set(error, -EBUSY,
                         "%s has the last copy of the node's identity; add another drive first, or "
                         "remove the node",
                         drive->device->name);
    }
    mutex_lock(&node->changing_drives);
    node_state_drop_drive(node->state, drive);
    struct node_drive *used = node_find_drive(node, identity->drive_id);
    if (used != NULL) {
        used->is_released = true;
        drive_watch_release(node->watch, used->id);
    }
    mutex_unlock(&node->changing_drives);
    return 0;
}
