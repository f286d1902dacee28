#include "admin/api/status.h"

#include "base/memory.h"
#include "net/address.h"

static uint64_t chunk_bytes(const struct cluster_map *map)
{
    return (uint64_t)map->chunk_blocks * BLOCK_BYTES;
}

static void put_drive(struct json object, const struct cluster_status *status, uint32_t id)
{
    const struct cluster_map *map = status->map;
    json_put_number(object, "id", id);
    json_put_flag(object, "up", map_drive_is_up(map, id));
    json_put_flag(object, "damaged", status->usage[id - 1].damaged);
    json_put_number(object, "raw_bytes", map_drive(map, id)->chunk_count * chunk_bytes(map));
    json_put_number(object, "raw_free_bytes", status->usage[id - 1].free * chunk_bytes(map));
}

static void put_nodes(struct json array, const struct cluster_status *status,
                      const struct config *config)
{
    const struct cluster_map *map = status->map;
    struct json *drives = memory_zeroed(map->node_count, sizeof *drives);
    for (uint32_t id = 1; id <= map->node_count; id++) {
        const struct map_node *node = map_node(map, id);
        const struct config_node *listed = config_node_named(config, node->name);
        struct json object = json_append_object(array);
        json_put_number(object, "id", id);
        json_put_text(object, "name", node->name);
        json_put_text(object, "address", net_ip_text(node->address.ip).text);
        json_put_text(object, "domain", listed != NULL ? listed->domain_name : NULL);
        json_put_flag(object, "up", node->up);
        json_put_flag(object, "voter", node->voter);
        drives[id - 1] = json_put_array(object, "drives");
    }
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        put_drive(json_append_object(drives[map_drive(map, id)->node - 1]), status, id);
    }
    free(drives);
}

void status_put_cluster(struct json object, const struct cluster_status *status,
                        const struct config *config)
{
    const struct cluster_map *map = status->map;
    const struct map_node *leader = map_node(map, status->leader);
    json_put_text(object, "cluster", map->name);
    json_put_text(object, "leader", leader != NULL ? leader->name : NULL);
    json_put_number(object, "data_pieces", map->data_pieces);
    json_put_number(object, "parity_pieces", map->parity_pieces);
    json_put_number(object, "chunk_bytes", chunk_bytes(map));
    json_put_number(object, "usable_bytes", status->usable_bytes);
    json_put_number(object, "usable_free_bytes", status->usable_free_bytes);
    json_put_number(object, "raw_bytes", status->raw_bytes);
    json_put_number(object, "raw_free_bytes", status->raw_free_bytes);
    json_put_number(object, "node_count", map->node_count);
    json_put_number(object, "nodes_up", status->nodes_up);
    json_put_number(object, "drive_count", map->drive_count);
    json_put_number(object, "drives_up", status->drives_up);
    json_put_number(object, "shard_count", map->shard_count);
    json_put_number(object, "shards_serving", status->shards_serving);
    put_nodes(json_put_array(object, "nodes"), status, config);
}
