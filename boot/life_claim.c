// A node's half of `weft cluster create` and `weft node add`, which create.c and join.c in
// admin/operator/ explain.
#include "base/hash.h"
#include "base/memory.h"
#include "boot/life_private.h"
#include "cluster/map_codec.h"

static uint32_t map_crc(const struct cluster_map *map)
{
    size_t size = map_encoded_size(map);
    struct wire_writer writer = wire_writer(memory_allocate(size), size);
    map_encode(map, &writer);
    uint32_t crc = hash_crc32c(0, writer.start, writer.size);
    free(writer.start);
    return crc;
}

// The certificate must be for this node's key, and for its place in the map.
static int check_offer(const struct life *life, const struct cluster_map *map,
                       const struct tls_certificate *certificate, uint32_t *id, struct error *error)
{
    struct tls_subject subject;
    struct tls_public_key own_key;
    if (tls_certificate_verify(certificate, &life->options.authority, &subject, error) != 0 ||
        tls_key_public(&life->tls.key, &own_key, error) != 0) {
        return -EINVAL;
    }
    const struct config_node *self = life->options.self;
    const struct map_node *place = map_node(map, subject.identity.node);
    if (subject.identity.role != TLS_ROLE_NODE || strcmp(subject.identity.name, self->name) != 0 ||
        memcmp(&subject.public_key, &own_key, sizeof own_key) != 0 ||
        memcmp(subject.identity.cluster_id, map->id, MAP_ID_BYTES) != 0) {
        return error_set(error, -EINVAL, "the certificate is not for this node in this cluster");
    }
    if (place == NULL || strcmp(place->name, self->name) != 0 ||
        place->address.ip != self->address ||
        place->address.port != life->options.config->network.ports.rpc) {
        return error_set(error, -EINVAL,
                         "the node was booted with a config that gives it another name, address "
                         "or rpc_port");
    }
    *id = subject.identity.node;
    return 0;
}

static int check_free(const struct life *life, const struct cluster_map *map, struct error *error)
{
    const struct node_report *report = &life->survey.report;
    if (life->is_launched) {
        return error_set(error, -EEXIST, "the node is already a member of a cluster");
    }
    if (life->phase == NODE_REMOVED) {
        return error_set(error, -EEXIST, "the node has been removed, and its drives are not blank");
    }
    if (report->obstacle.message[0] != '\0') {
        return error_set(error, -EEXIST, "%s", report->obstacle.message);
    }
    if (report->has_cluster && memcmp(report->cluster_id, map->id, MAP_ID_BYTES) != 0) {
        return error_set(error, -EEXIST, "the node is already claimed for another cluster");
    }
    return 0;
}

// Drops what an earlier attempt stored. The identity goes first, since it implies a map.
static int forget(struct survey *survey, struct error *error)
{
    int status = node_state_write(survey->state, NODE_RECORD_IDENTITY, "", 0);
    if (status == 0) {
        status = node_state_write(survey->state, NODE_RECORD_RAFT, "", 0);
    }
    return status != 0 ? error_set_errno(error, status, "cannot drop the earlier claim") : 0;
}

static int store(struct life *life, const struct cluster_map *map, uint32_t id,
                 const struct identity *identity, struct error *error)
{
    uint32_t count = life->bays.count;
    struct block_device **devices = memory_zeroed(count, sizeof *devices);
    for (uint32_t i = 0; i < count; i++) {
        devices[i] = life->bays.items[i].device;
    }
    struct drive *drives = memory_zeroed(count, sizeof *drives);
    int status = life->survey.state != NULL ? forget(&life->survey, error) : 0;
    if (status == 0) {
        status = node_claim(devices, count, map, id, drives, error);
    }
    if (status == 0) {
        struct node_state *state = node_state_open(drives, count);
        status = identity_store(state, identity, error);
        node_state_close(state);
    }
    free(drives);
    free(devices);
    return status;
}

int life_claim(struct admin_node *admin, const struct cluster_map *map,
               const struct tls_certificate *certificate, struct error *error)
{
    struct life *life = life_of(admin);
    mutex_lock(&life->changing);
    struct identity identity = {
        .first_map_crc = map_crc(map),
        .key = life->tls.key,
        .certificate = *certificate,
    };
    uint32_t id = 0;
    int status = check_free(life, map, error);
    if (status == 0) {
        status = check_offer(life, map, certificate, &id, error);
    }
    bool is_done = life->phase == NODE_CLAIMED &&
                   life->survey.identity.first_map_crc == identity.first_map_crc;
    if (status == 0 && !is_done) {
        status = store(life, map, id, &identity, error);
        life_review(life);
    }
    mutex_unlock(&life->changing);
    return status;
}

static int start(struct life *life, const uint8_t cluster_id[MAP_ID_BYTES], struct error *error)
{
    const struct node_report *report = &life->survey.report;
    if (!report->has_cluster || memcmp(report->cluster_id, cluster_id, MAP_ID_BYTES) != 0 ||
        life->phase == NODE_UNCLAIMED || life->phase == NODE_REMOVED) {
        return error_set(error, -EEXIST, "the node is not claimed for this cluster");
    }
    if (life->phase == NODE_CLAIMED) {
        struct identity identity = life->survey.identity;
        identity.stage = IDENTITY_STARTED;
        int status = identity_store(life->survey.state, &identity, error);
        if (status != 0) {
            return status;
        }
        life_review(life);
    }
    if (life->phase != NODE_RUNNING) {
        return error_set(error, -EIO, "the node cannot start: %s", report->obstacle.message);
    }
    return 0;
}

int life_start(struct admin_node *admin, const uint8_t cluster_id[MAP_ID_BYTES],
               struct error *error)
{
    struct life *life = life_of(admin);
    mutex_lock(&life->changing);
    int status = start(life, cluster_id, error);
    mutex_unlock(&life->changing);
    return status;
}
