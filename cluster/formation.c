#include "cluster/formation.h"

#include <stdio.h>

#include "base/memory.h"
#include "cluster/stored.h"
#include "nvme/node_state.h"

#define PIECES_MIN 2

// Deals one failure domain's drives to journal sets, in turn.
struct domain_drives {
    uint32_t *drives;
    uint32_t count;
    uint64_t dealt;
    uint32_t last_shard; // plus 1
};

static bool name_fits(const char *name)
{
    return name != NULL && name[0] != '\0' && strlen(name) < MAP_NAME_BYTES;
}

static int check_node(const struct formation *formation, uint32_t index, struct error *error)
{
    const struct formation_node *node = &formation->nodes[index];
    if (!name_fits(node->name)) {
        return error_set(error, -EINVAL, "the name of node %u must have 1 to %d bytes", index + 1,
                         MAP_NAME_BYTES - 1);
    }
    if (node->core_count == 0 || node->core_count > MAP_CORES_MAX) {
        return error_set(error, -EINVAL, "node %s has %u cores, but must have 1 to %d", node->name,
                         node->core_count, MAP_CORES_MAX);
    }
    if (node->drive_count == 0) {
        return error_set(error, -EINVAL, "node %s has no drive, but needs one for its state",
                         node->name);
    }
    for (uint32_t i = 0; i < node->drive_count; i++) {
        if (node->drives[i].chunk_count == 0) {
            return error_set(error, -EINVAL, "drive %u of node %s is too small to hold a chunk",
                             i + 1, node->name);
        }
    }
    for (const struct formation_node *other = formation->nodes; other < node; other++) {
        if (strcmp(other->name, node->name) == 0) {
            return error_set(error, -EINVAL, "two nodes are named %s", node->name);
        }
        if (other->address.ip == node->address.ip && other->address.port == node->address.port) {
            return error_set(error, -EINVAL, "nodes %s and %s have the same address", other->name,
                             node->name);
        }
    }
    return 0;
}

static int check_inputs(const struct formation *formation, struct error *error)
{
    if (!name_fits(formation->name)) {
        return error_set(error, -EINVAL, "the cluster's name must have 1 to %d bytes",
                         MAP_NAME_BYTES - 1);
    }
    if (formation->data_pieces < PIECES_MIN || formation->data_pieces > MAP_DATA_PIECES_MAX ||
        formation->parity_pieces < PIECES_MIN || formation->parity_pieces > MAP_PARITY_PIECES_MAX) {
        return error_set(error, -EINVAL, "stripe %u+%u is not between %d+%d and %d+%d",
                         formation->data_pieces, formation->parity_pieces, PIECES_MIN, PIECES_MIN,
                         MAP_DATA_PIECES_MAX, MAP_PARITY_PIECES_MAX);
    }
    if (formation->chunk_bytes == 0 || formation->chunk_bytes > MAP_CHUNK_BYTES_MAX ||
        formation->chunk_bytes % BLOCK_BYTES != 0) {
        return error_set(error, -EINVAL, "a chunk must be a multiple of 4 KiB, up to 256 MiB");
    }
    if (formation->node_count > MAP_NODES_MAX) {
        return error_set(error, -EINVAL, "a cluster can have at most %d nodes", MAP_NODES_MAX);
    }
    uint64_t drives = 0;
    for (uint32_t i = 0; i < formation->node_count; i++) {
        int status = check_node(formation, i, error);
        if (status != 0) {
            return status;
        }
        drives += formation->nodes[i].drive_count;
    }
    if (drives > MAP_DRIVES_MAX) {
        return error_set(error, -EINVAL, "a cluster can have at most %d drives", MAP_DRIVES_MAX);
    }
    return 0;
}

// Numbers the domains in order of appearance. The first node of each of the first 2m+1 votes.
static void add_nodes(struct cluster_map *map, const struct formation *formation)
{
    map->node_count = formation->node_count;
    map->nodes = memory_zeroed(map->node_count, sizeof *map->nodes);
    for (uint32_t i = 0; i < map->node_count; i++) {
        const struct formation_node *input = &formation->nodes[i];
        struct map_node *node = &map->nodes[i];
        snprintf(node->name, sizeof node->name, "%s", input->name);
        node->address = input->address;
        node->core_count = input->core_count;

        uint32_t first = 0;
        while (formation->nodes[first].domain != input->domain) {
            first++;
        }
        node->domain = first < i ? map->nodes[first].domain : map->domain_count++;
        node->voter = first == i && node->domain <= 2 * map->parity_pieces;
        node->seat = node->voter ? seat_of(i + 1, map->version) : 0;
        map->drive_count += input->drive_count;
    }
}

static void add_drives(struct cluster_map *map, const struct formation *formation)
{
    map->drives = memory_zeroed(map->drive_count, sizeof *map->drives);
    struct map_drive *drive = map->drives;
    for (uint32_t node = 1; node <= map->node_count; node++) {
        const struct formation_node *input = &formation->nodes[node - 1];
        for (uint32_t i = 0; i < input->drive_count; i++, drive++) {
            memcpy(drive->uuid, input->drives[i].uuid, sizeof drive->uuid);
            drive->node = node;
            drive->chunk_count = input->drives[i].chunk_count;
            drive->present = true;
        }
    }
}

// Neighbouring shards lie on different nodes. Each gets its first epoch when its node first joins.
static void add_shards(struct cluster_map *map)
{
    for (uint32_t core = 0; core < MAP_CORES_MAX; core++) {
        for (uint32_t node = 1; node <= map->node_count; node++) {
            if (core < map->nodes[node - 1].core_count && map->shard_count < MAP_SHARDS_MAX) {
                map->shards = memory_grow(map->shards, map->shard_count, sizeof *map->shards);
                map->shards[map->shard_count++] =
                    (struct map_shard){.home = node, .owner = node, .core = core};
            }
        }
    }
}

// Of the domains that the shard lacks, the one with the fewest journals for each drive.
static struct domain_drives *least_dealt(struct domain_drives *domains, uint32_t count,
                                         uint32_t shard, uint32_t first)
{
    struct domain_drives *best = NULL;
    for (uint32_t i = 0; i < count; i++) {
        struct domain_drives *domain = &domains[(first + i) % count];
        if (domain->last_shard != shard + 1 &&
            (best == NULL || domain->dealt * best->count < best->dealt * domain->count)) {
            best = domain;
        }
    }
    ASSERT(best != NULL);
    return best;
}

static void deal_drive(struct domain_drives *domain, struct map_shard *shard)
{
    ASSERT(domain->count > 0);
    shard->journal_set[shard->journal_set_size++] = domain->drives[domain->dealt++ % domain->count];
}

static void add_journal_sets(struct cluster_map *map)
{
    struct domain_drives *domains = memory_zeroed(map->domain_count, sizeof *domains);
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        struct domain_drives *domain = &domains[map->nodes[map->drives[id - 1].node - 1].domain];
        domain->drives = memory_grow(domain->drives, domain->count, sizeof *domain->drives);
        domain->drives[domain->count++] = id;
    }
    // The drives that are forced come first, so that the free choices can even them out.
    for (uint32_t i = 0; i < map->shard_count; i++) {
        deal_drive(&domains[map->nodes[map->shards[i].home - 1].domain], &map->shards[i]);
    }
    for (uint32_t i = 0; i < map->shard_count; i++) {
        struct map_shard *shard = &map->shards[i];
        uint32_t home = map->nodes[shard->home - 1].domain;
        domains[home].last_shard = i + 1;
        while (shard->journal_set_size < 2 * map->parity_pieces + 1) {
            struct domain_drives *domain = least_dealt(domains, map->domain_count, i, home);
            domain->last_shard = i + 1;
            deal_drive(domain, shard);
        }
    }
    for (uint32_t i = 0; i < map->domain_count; i++) {
        free(domains[i].drives);
    }
    free(domains);
}

int formation_build(const struct formation *formation, struct cluster_map **map,
                    struct error *error)
{
    int status = check_inputs(formation, error);
    if (status != 0) {
        return status;
    }
    uint32_t k = formation->data_pieces;
    uint32_t m = formation->parity_pieces;
    struct cluster_map *first = MEMORY_NEW(struct cluster_map);
    first->version = 1;
    first->term = 1;
    snprintf(first->name, sizeof first->name, "%s", formation->name);
    memcpy(first->id, formation->id, sizeof first->id);
    memcpy(first->secret, formation->secret, sizeof first->secret);
    first->format_level = MAP_FORMAT_LEVEL;
    first->data_pieces = k;
    first->parity_pieces = m;
    first->chunk_blocks = formation->chunk_bytes / BLOCK_BYTES;
    add_nodes(first, formation);

    // The journals and the voters need 2m+1 domains to outlast m failures, however small k is.
    uint32_t needed = max_u64(k + m, 2 * m + 1);
    if (first->domain_count < needed) {
        error_set(error, -EINVAL, "stripe %u+%u needs %u failure domains, but the nodes are in %u",
                  k, m, needed, first->domain_count);
        map_free(first);
        return -EINVAL;
    }
    add_drives(first, formation);
    add_shards(first);
    add_journal_sets(first);
    first->filesystem_count = 1;
    first->filesystems = MEMORY_NEW(struct map_filesystem);
    first->filesystems[0] = (struct map_filesystem){.id = 1, .name = "default"};
    *map = first;
    return 0;
}

static int store_first_state(struct node_state *state, const struct cluster_map *map, uint32_t node,
                             struct error *error)
{
    size_t needed = MAP_STORED_COPIES * map_encoded_size(map);
    size_t capacity = node_state_capacity(state, NODE_RECORD_RAFT);
    if (needed > capacity) {
        return error_set(error, -EFBIG,
                         "the cluster map needs %zu bytes, but this node's drives reserve %zu: use "
                         "larger drives or fewer cores",
                         needed, capacity);
    }
    struct stored stored = stored_first(state, map, node);
    int status = stored_save(&stored);
    stored_release(&stored);
    return status == 0 ? 0 : error_set_errno(error, status, "cannot store the cluster map");
}

int formation_store(struct node_state *state, const struct cluster_map *map, uint32_t node,
                    struct error *error)
{
    if (map_node(map, node) == NULL || map_node(map, node)->state == MAP_NODE_REMOVED) {
        return error_set(error, -EINVAL, "the cluster has no node %u", node);
    }
    struct stored stored;
    int status = stored_load(state, &stored, error);
    if (status == -ENOENT) {
        return store_first_state(state, map, node, error);
    }
    if (status != 0) {
        return status;
    }
    if (memcmp(stored.map->id, map->id, sizeof map->id) != 0 || stored.node != node) {
        status = error_set(error, -EEXIST, "this is already node %u of another cluster, %s",
                           stored.node, stored.map->name);
    }
    stored_release(&stored);
    return status;
}

int formation_load(struct node_state *state, struct cluster_map **map, uint32_t *node,
                   struct error *error)
{
    struct stored stored;
    int status = stored_load(state, &stored, error);
    if (status == 0) {
        *map = map_copy(stored.map);
        *node = stored.node;
        stored_release(&stored);
    }
    return status;
}
