#include "tests/sim/cluster/operator.h"

#include <stdio.h>

#include "nvme/node_state.h"
#include "tests/support/test.h"

#define ATTEMPTS 10

struct request {
    struct fleet_node *via;
    const struct cluster_change *change;
    struct cluster_map *map;
    int status;
};

struct claim {
    struct fleet_node *node;
    const struct cluster_map *map;
    uint32_t first_bay;
    uint32_t first_id;
};

static void ask(void *argument)
{
    struct request *request = argument;
    struct fleet *fleet = request->via->fleet;
    request->status = cluster_change(request->via->cores[fleet->shape.core_count - 1].view,
                                     request->change, &request->map, &fleet->error);
}

static int make_change(struct fleet *fleet, uint32_t via, const struct cluster_change *change,
                       struct cluster_map **map)
{
    struct request request = {.via = &fleet->nodes[via], .change = change};
    CHECK(sim_call(request.via->machine, fleet->shape.core_count - 1, ask, &request));
    *map = request.map;
    return request.status;
}

int operator_change(struct fleet *fleet, uint32_t via, struct cluster_change change)
{
    struct cluster_map *map;
    int status = make_change(fleet, via, &change, &map);
    map_free(map);
    return status;
}

// Asks once more after it has succeeded, which must add nothing.
static struct cluster_map *insist(struct fleet *fleet, uint32_t via, struct cluster_change change)
{
    struct cluster_map *maps[2];
    for (size_t i = 0; i < ARRAY_LENGTH(maps); i++) {
        int status = -ETIMEDOUT;
        for (int attempt = 0; attempt < ATTEMPTS && status == -ETIMEDOUT; attempt++) {
            status = make_change(fleet, via, &change, &maps[i]);
        }
        if (status != 0) {
            sim_fail("a change is refused: %s", fleet->error.message);
        }
    }
    CHECK_EQ(maps[1]->node_count, maps[0]->node_count);
    CHECK_EQ(maps[1]->drive_count, maps[0]->drive_count);
    map_free(maps[0]);
    return maps[1];
}

static void claim_node(void *argument)
{
    struct claim *claim = argument;
    struct drive drives[FLEET_DRIVES];
    struct error error;
    for (uint32_t i = 0; i < FLEET_DRIVES; i++) {
        drives[i] = fleet_claim_drive(claim->node, i, claim->map, claim->first_id + i);
    }
    struct node_state *state = node_state_open(drives, FLEET_DRIVES);
    CHECK_EQ(formation_store(state, claim->map, claim->node->id, &error), 0);
}

uint32_t operator_add_node(struct fleet *fleet, uint32_t via, uint32_t domain, uint32_t replaced)
{
    struct formation_drive drives[FLEET_DRIVES];
    char name[FLEET_NAME_BYTES];
    uint32_t id = fleet->shape.node_count + 1;
    struct formation_node input = fleet_build_node(fleet, id, name, drives);
    struct cluster_map *map =
        insist(fleet, via,
               (struct cluster_change){
                   .type = replaced != 0 ? CLUSTER_REPLACE_NODE : CLUSTER_ADD_NODE,
                   .node = replaced,
                   .name = name,
                   .address = input.address,
                   .domain = domain,
                   .core_count = input.core_count,
                   .drives = drives,
                   .drive_count = FLEET_DRIVES,
               });
    CHECK_EQ(map_node_named(map, name), id);
    struct claim claim = {&fleet->nodes[id], map, 0, map_drive_with_uuid(map, drives[0].uuid)};
    sim_machine_start(claim.node->machine);
    CHECK(sim_call(claim.node->machine, 0, claim_node, &claim));
    sim_machine_crash(claim.node->machine);
    map_free(map);
    fleet->shape.node_count++;
    fleet_start(fleet, id);
    return id;
}

static void claim_drive(void *argument)
{
    struct claim *claim = argument;
    struct drive drive =
        fleet_claim_drive(claim->node, claim->first_bay, claim->map, claim->first_id);
    struct chunk_store *store;
    struct error error;
    CHECK_EQ(chunk_store_open(&drive, &store, &error), 0);
    member_add_drive(claim->node->member, (struct member_drive){claim->first_id, store});
}

uint32_t operator_add_drive(struct fleet *fleet, uint32_t node, uint32_t replaced)
{
    struct fleet_node *host = &fleet->nodes[node];
    uint32_t bay = host->drive_count;
    struct formation_drive drive = fleet_build_drive(host, bay);
    struct cluster_map *map =
        insist(fleet, node,
               (struct cluster_change){
                   .type = replaced != 0 ? CLUSTER_REPLACE_DRIVE : CLUSTER_ADD_DRIVES,
                   .node = node,
                   .drive = replaced,
                   .drives = &drive,
                   .drive_count = 1,
               });
    struct claim claim = {host, map, bay, map_drive_with_uuid(map, drive.uuid)};
    CHECK(sim_call(host->machine, 0, claim_drive, &claim));
    host->drive_count++;
    map_free(map);
    return claim.first_id;
}

void operator_move_drive(struct fleet *fleet, uint32_t from, uint32_t to)
{
    struct fleet_node *giver = &fleet->nodes[from];
    struct fleet_node *taker = &fleet->nodes[to];
    CHECK(taker->drive_count >= FLEET_DRIVES && taker->drive_count < FLEET_BAYS);
    sim_machine_crash(giver->machine);
    sim_machine_crash(taker->machine);
    struct sim_drive *drive = giver->drives[--giver->drive_count];
    sim_drive_move(drive, taker->machine);
    taker->drives[taker->drive_count++] = drive;
    fleet_start(fleet, from);
    fleet_start(fleet, to);
}

static bool homes_are_even(const struct cluster_map *map)
{
    uint32_t homes[FLEET_NODES_MAX + 1] = {0};
    for (uint32_t i = 0; i < map->shard_count; i++) {
        if (map->shards[i].owner != map->shards[i].home) {
            return false;
        }
        homes[map->shards[i].home]++;
    }
    uint32_t fewest = UINT32_MAX;
    uint32_t most = 0;
    for (uint32_t id = 1; id <= map->node_count; id++) {
        if (map_node(map, id)->state != MAP_NODE_REMOVED) {
            fewest = min_u64(fewest, homes[id]);
            most = max_u64(most, homes[id]);
        }
    }
    return most - fewest <= 1;
}

static bool is_done(const struct cluster_status *status)
{
    const struct cluster_map *map = status->map;
    const struct cluster_rebuild *rebuild = &status->rebuild;
    uint64_t voting_domains = 0;
    for (const struct map_node *node = map->nodes; node < map->nodes + map->node_count; node++) {
        if (node->state == MAP_NODE_DRAINING || (node->seat != 0 && !node->voter)) {
            return false;
        }
        voting_domains |= (uint64_t)node->voter << node->domain;
    }
    return status->health == CLUSTER_HEALTHY && rebuild->shards_moving == 0 &&
           rebuild->drives_lost + rebuild->drives_draining + rebuild->left_bytes == 0 &&
           status->voters == 2 * map->parity_pieces + 1 &&
           (uint32_t)__builtin_popcountll(voting_domains) == status->voters && homes_are_even(map);
}

// The map must also stand still for a while, since one move may lead to the next.
const struct cluster_status *operator_wait_until_done(struct fleet *fleet, uint32_t via)
{
    uint64_t began = clock_now();
    uint64_t version = 0;
    for (;;) {
        const struct cluster_status *status = fleet_status(fleet, via);
        if (is_done(status) && status->map->version == version) {
            CHECK_EQ(status->failures_tolerated, status->map->parity_pieces);
            sim_progress(fleet->sim);
            return status;
        }
        if (clock_now() - began > FLEET_PATIENCE) {
            sim_fail("a change does not finish; the cluster is %s, waiting for %s",
                     cluster_health_name(status->health), status->waiting_for);
        }
        version = status->map->version;
        fiber_sleep(400 * MILLISECOND);
    }
}
