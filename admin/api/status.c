#include "admin/api/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/memory.h"
#include "config/values.h"
#include "net/address.h"

static uint64_t chunk_bytes(const struct cluster_map *map)
{
    return (uint64_t)map->chunk_blocks * BLOCK_BYTES;
}

// Empty for 0.
static struct config_text time_text(uint64_t wall_time)
{
    struct config_text result = {""};
    time_t seconds = (time_t)(wall_time / SECOND);
    struct tm parts;
    if (wall_time != 0) {
        (void)strftime(result.text, sizeof result.text, "%FT%TZ", gmtime_r(&seconds, &parts));
    }
    return result;
}

const char *status_drive_state(const struct cluster_map *map, uint32_t id)
{
    const struct map_drive *drive = map_drive(map, id);
    switch (drive->state) {
    case MAP_DRIVE_REMOVED:
        return "removed";
    case MAP_DRIVE_LOST:
        return "lost";
    case MAP_DRIVE_DRAINING:
        return "draining";
    default:
        if (!map_drive_is_up(map, id)) {
            return "away";
        }
        return drive->slow ? "slow" : "up";
    }
}

// ---- Progress

PRINTF_LIKE(2, 3) static void add_words(struct status_text *line, const char *format, ...)
{
    size_t length = strlen(line->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line->text + length, sizeof line->text - length, format, arguments);
    va_end(arguments);
}

static const char *separator(const struct status_text *line)
{
    return line->text[0] != '\0' ? "; " : "";
}

static struct config_text span_text(uint64_t duration)
{
    return config_duration_text(divide_up(duration, SECOND) * (SECOND / MILLISECOND));
}

struct status_text status_describe_rebuild(const struct cluster_rebuild *rebuild)
{
    struct status_text line = {""};
    if (rebuild->left_bytes > 0) {
        add_words(&line, "%s to rebuild", config_size_text(rebuild->left_bytes).text);
    }
    if (rebuild->balance_bytes > 0) {
        add_words(&line, "%s%s to rebalance", rebuild->left_bytes > 0 ? " and " : "",
                  config_size_text(rebuild->balance_bytes).text);
    }
    if (line.text[0] != '\0') {
        add_words(&line, ", %s done, at %s/s", config_size_text(rebuild->done_bytes).text,
                  config_size_text(rebuild->bytes_per_second).text);
    }
    if (rebuild->ends_at != 0) {
        add_words(&line, "; the rebuild ends in %s, at %s", span_text(rebuild->time_left).text,
                  time_text(rebuild->ends_at).text);
    }
    if (rebuild->stranded_bytes > 0) {
        add_words(&line, "%s%s cannot move: %s", separator(&line),
                  config_size_text(rebuild->stranded_bytes).text, rebuild->stranded_why);
    }
    if (rebuild->shards_moving > 0) {
        add_words(&line, "%s%u %s moving", separator(&line), rebuild->shards_moving,
                  rebuild->shards_moving == 1 ? "shard is" : "shards are");
    }
    if (rebuild->grace_left > 0) {
        add_words(&line, "%swhat is away will be rebuilt in %s", separator(&line),
                  span_text(rebuild->grace_left).text);
    }
    return line;
}

void status_put_summary(struct json object, const struct cluster_status *status)
{
    const struct cluster_rebuild *rebuild = &status->rebuild;
    json_put_number(object, "drive_count", status->drives);
    json_put_number(object, "drives_up", status->drives_up);
    json_put_number(object, "drives_away", rebuild->drives_away);
    json_put_number(object, "drives_lost", rebuild->drives_lost);
    json_put_number(object, "drives_draining", rebuild->drives_draining);

    struct json progress = json_put_object(object, "rebuild");
    json_put_text(progress, "summary", status_describe_rebuild(rebuild).text);
    json_put_number(progress, "left_bytes", rebuild->left_bytes);
    json_put_number(progress, "balance_bytes", rebuild->balance_bytes);
    json_put_number(progress, "done_bytes", rebuild->done_bytes);
    json_put_number(progress, "bytes_per_second", rebuild->bytes_per_second);
    json_put_number(progress, "seconds_left", divide_up(rebuild->time_left, SECOND));
    json_put_text(progress, "ends_at", time_text(rebuild->ends_at).text);
    json_put_number(progress, "stranded_bytes", rebuild->stranded_bytes);
    json_put_text(progress, "stranded_why", rebuild->stranded_why);
    json_put_number(progress, "grace_seconds_left", divide_up(rebuild->grace_left, SECOND));
    json_put_number(progress, "shards_moving", rebuild->shards_moving);
}

static void put_scrub(struct json object, const struct cluster_status *status)
{
    const struct cluster_map *map = status->map;
    const struct cluster_scrub *scrub = &status->scrub;
    json_put_number(object, "round", map->scrub_round);
    json_put_flag(object, "running", scrub->running);
    json_put_text(object, "started_at",
                  time_text(map->scrub_round != 0 ? map->scrub_started_at : 0).text);
    json_put_text(object, "finished_at",
                  time_text(map->scrub_round != 0 ? map->scrub_finished_at : 0).text);
    json_put_number(object, "total_bytes", scrub->total_bytes);
    json_put_number(object, "checked_bytes", scrub->totals.checked_bytes);
    json_put_number(object, "repaired_blocks", scrub->totals.repaired_blocks);
    json_put_number(object, "lost_blocks", scrub->totals.lost_blocks);
    json_put_text(object, "waiting_for", scrub->waiting_for);
}

// ---- Nodes and drives

static void put_drive(struct json object, const struct cluster_status *status, uint32_t id)
{
    const struct cluster_map *map = status->map;
    json_put_number(object, "id", id);
    json_put_text(object, "state", status_drive_state(map, id));
    json_put_flag(object, "up", map_drive_is_up(map, id));
    json_put_flag(object, "leaving", map_drive(map, id)->retiring);
    json_put_flag(object, "damaged", status->usage[id - 1].damaged);
    json_put_number(object, "raw_bytes", map_drive(map, id)->chunk_count * chunk_bytes(map));
    json_put_number(object, "raw_free_bytes", status->usage[id - 1].free * chunk_bytes(map));
}

// The node that answers may have booted with a config from before the other was added.
static const char *domain_name(const struct cluster_map *map, const struct map_node *node,
                               const struct config *config)
{
    const struct config_node *listed = config_node_named(config, node->name);
    for (uint32_t i = 0; i < map->node_count && listed == NULL; i++) {
        if (map->nodes[i].domain == node->domain) {
            listed = config_node_named(config, map->nodes[i].name);
        }
    }
    return listed != NULL ? listed->domain_name : node->name;
}

static void put_node(struct json object, const struct cluster_map *map, uint32_t id,
                     const struct config *config)
{
    const struct map_node *node = map_node(map, id);
    uint32_t shards = 0;
    for (uint32_t i = 0; i < map->shard_count; i++) {
        shards += map->shards[i].owner == id;
    }
    json_put_number(object, "id", id);
    json_put_text(object, "name", node->name);
    json_put_text(object, "address", net_ip_text(node->address.ip).text);
    json_put_text(object, "domain", domain_name(map, node, config));
    json_put_number(object, "domain_id", node->domain + 1);
    json_put_flag(object, "up", node->up);
    json_put_flag(object, "leaving", node->state == MAP_NODE_DRAINING);
    json_put_flag(object, "voter", node->voter);
    json_put_number(object, "shards", shards);
}

// What has been removed is left out.
static void put_nodes(struct json array, const struct cluster_status *status,
                      const struct config *config)
{
    const struct cluster_map *map = status->map;
    struct json *drives = memory_zeroed(map->node_count, sizeof *drives);
    for (uint32_t id = 1; id <= map->node_count; id++) {
        if (map_node(map, id)->state != MAP_NODE_REMOVED) {
            struct json object = json_append_object(array);
            put_node(object, map, id, config);
            drives[id - 1] = json_put_array(object, "drives");
        }
    }
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        struct json list = drives[map_drive(map, id)->node - 1];
        if (map_drive(map, id)->state != MAP_DRIVE_REMOVED && list.value != NULL) {
            put_drive(json_append_object(list), status, id);
        }
    }
    free(drives);
}

void status_put_cluster(struct json object, const struct cluster_status *status,
                        const struct config *config)
{
    const struct cluster_map *map = status->map;
    const struct map_node *leader = map_node(map, status->leader);
    json_put_text(object, "cluster", map->name);
    json_put_base64(object, "cluster_id", map->id, MAP_ID_BYTES);
    json_put_text(object, "leader", leader != NULL ? leader->name : NULL);
    json_put_number(object, "data_pieces", map->data_pieces);
    json_put_number(object, "parity_pieces", map->parity_pieces);
    json_put_number(object, "chunk_bytes", chunk_bytes(map));
    json_put_number(object, "usable_bytes", status->usable_bytes);
    json_put_number(object, "usable_free_bytes", status->usable_free_bytes);
    json_put_number(object, "raw_bytes", status->raw_bytes);
    json_put_number(object, "raw_free_bytes", status->raw_free_bytes);
    json_put_number(object, "node_count", status->nodes);
    json_put_number(object, "nodes_up", status->nodes_up);
    json_put_number(object, "shard_count", map->shard_count);
    json_put_number(object, "shards_serving", status->shards_serving);
    put_scrub(json_put_object(object, "scrub"), status);
    put_nodes(json_put_array(object, "nodes"), status, config);
}
