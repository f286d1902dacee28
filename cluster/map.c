#include "cluster/map.h"

#include <string.h>

const struct map_filesystem *map_filesystem(const struct cluster_map *map, uint32_t id)
{
    for (uint32_t i = 0; i < map->filesystem_count; i++) {
        if (map->filesystems[i].id == id) {
            return &map->filesystems[i];
        }
    }
    return NULL;
}

const struct map_filesystem *map_filesystem_named(const struct cluster_map *map, const char *name)
{
    for (uint32_t i = 0; i < map->filesystem_count; i++) {
        if (strcmp(map->filesystems[i].name, name) == 0) {
            return &map->filesystems[i];
        }
    }
    return NULL;
}

uint32_t map_node_named(const struct cluster_map *map, const char *name)
{
    for (uint32_t id = map->node_count; id >= 1; id--) {
        const struct map_node *node = map_node(map, id);
        if (node->state != MAP_NODE_REMOVED && strcmp(node->name, name) == 0) {
            return id;
        }
    }
    return 0;
}

uint32_t map_drive_with_uuid(const struct cluster_map *map, const uint8_t uuid[MAP_ID_BYTES])
{
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        if (memcmp(map_drive(map, id)->uuid, uuid, MAP_ID_BYTES) == 0) {
            return id;
        }
    }
    return 0;
}

static bool set_has(const uint32_t *drives, uint32_t size, uint32_t id)
{
    for (uint32_t i = 0; i < size; i++) {
        if (drives[i] == id) {
            return true;
        }
    }
    return false;
}

bool map_shard_journals_on(const struct map_shard *shard, uint32_t drive)
{
    return set_has(shard->journal_set, shard->journal_set_size, drive) ||
           set_has(shard->next_journal_set, shard->next_journal_set_size, drive);
}
