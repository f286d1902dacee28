// node_claim() of boot/node.h.
#include "base/memory.h"
#include "base/sync.h"
#include "boot/node_private.h"
#include "cluster/formation.h"
#include "nvme/node_state.h"

struct claim {
    struct block_device *device;
    struct drive_inspection inspection;
    struct drive_identity identity; // its drive id is 0 until one is chosen
    struct drive *drive;
    int status;
    struct error error;
};

static void inspect(void *argument)
{
    struct claim *claim = argument;
    claim->inspection = drive_inspect(claim->device);
}

static void claim_and_open(void *argument)
{
    struct claim *claim = argument;
    claim->status = drive_claim(claim->device, &claim->identity, &claim->error);
    if (claim->status == 0) {
        claim->status = drive_open(claim->device, claim->drive, &claim->error);
    }
}

struct drive_identity node_identity_in_map(const struct cluster_map *map, uint32_t id)
{
    struct drive_identity identity = {
        .drive_id = id,
        .node_id = map_drive(map, id)->node,
        .chunk_bytes = map->chunk_blocks * BLOCK_BYTES,
    };
    memcpy(identity.cluster_id, map->id, MAP_ID_BYTES);
    memcpy(identity.uuid, map_drive(map, id)->uuid, MAP_ID_BYTES);
    return identity;
}

// The device that already has the identity, or else a blank one of the right size.
static struct claim *find_device(struct claim *claims, uint32_t count,
                                 const struct drive_identity *identity, uint32_t chunk_count)
{
    struct claim *blank = NULL;
    for (struct claim *claim = claims; claim < claims + count; claim++) {
        enum drive_state state = claim->inspection.state;
        if (claim->identity.drive_id != 0 ||
            drive_chunk_count(claim->device->size_bytes, identity->chunk_bytes) != chunk_count) {
            continue;
        }
        if (state == DRIVE_CLAIMED &&
            memcmp(&claim->inspection.label.identity, identity, sizeof *identity) == 0) {
            return claim;
        }
        if (blank == NULL && (state == DRIVE_BLANK || state == DRIVE_HALF_CLAIMED)) {
            blank = claim;
        }
    }
    return blank;
}

static int choose_identities(struct claim *claims, uint32_t count, const struct cluster_map *map,
                             uint32_t node, struct error *error)
{
    uint32_t wanted = 0;
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        if (map_drive(map, id)->node != node) {
            continue;
        }
        struct drive_identity identity = node_identity_in_map(map, id);
        struct claim *claim =
            find_device(claims, count, &identity, map_drive(map, id)->chunk_count);
        if (claim != NULL) {
            claim->identity = identity;
        }
        wanted++;
    }
    if (wanted != count || count == 0) {
        return error_set(error, -EINVAL, "the map gives node %u %u drives, but it has %u", node,
                         wanted, count);
    }
    for (const struct claim *claim = claims; claim < claims + count; claim++) {
        if (claim->identity.drive_id == 0) {
            return error_set(error, -EEXIST, "drive %s fits no place in the map; it %s",
                             claim->device->name, claim->inspection.description);
        }
    }
    return 0;
}

static int claim_all(struct claim *claims, uint32_t count, struct error *error)
{
    fiber_for_each(claim_and_open, claims, count, sizeof *claims);
    for (uint32_t i = 0; i < count; i++) {
        if (claims[i].status != 0) {
            *error = claims[i].error;
            return claims[i].status;
        }
    }
    return 0;
}

int node_claim(struct block_device *const *devices, uint32_t device_count,
               const struct cluster_map *map, uint32_t node, struct drive *drives,
               struct error *error)
{
    struct claim *claims = memory_zeroed(device_count, sizeof *claims);
    for (uint32_t i = 0; i < device_count; i++) {
        claims[i].device = devices[i];
        claims[i].drive = &drives[i];
    }
    fiber_for_each(inspect, claims, device_count, sizeof *claims);
    int status = choose_identities(claims, device_count, map, node, error);
    if (status == 0) {
        status = claim_all(claims, device_count, error);
    }
    free(claims);
    if (status != 0) {
        return status;
    }

    struct node_state *state = node_state_open(drives, device_count);
    status = formation_store(state, map, node, error);
    node_state_close(state);
    return status;
}
