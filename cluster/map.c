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
