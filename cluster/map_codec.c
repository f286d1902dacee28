#include "cluster/map_codec.h"

#include "base/memory.h"
#include "cluster/encoding.h"

#define CODEC_VERSION 1

// Each record's size without its name or journal set.
#define HEADER_BYTES 149
#define NODE_BYTES 58
#define DRIVE_BYTES 60
#define SHARD_BYTES 26
#define FILESYSTEM_BYTES 8
#define RECORD_BYTES_MAX 160

enum record_type {
    RECORD_NODE = 1,
    RECORD_DRIVE,
    RECORD_SHARD,
    RECORD_CLUSTER,
    RECORD_VOTERS, // only as the first record
};

static void put_node(const void *record, struct wire_writer *writer)
{
    const struct map_node *node = record;
    wire_put_string(writer, node->name);
    wire_put_u32(writer, node->address.ip);
    wire_put_u16(writer, node->address.port);
    wire_put_u32(writer, node->domain);
    wire_put_u64(writer, node->incarnation);
    wire_put_u64(writer, node->state_id);
    wire_put_u32(writer, node->core_count);
    wire_put_u32(writer, node->lease_ms);
    wire_put_u8(writer, node->up);
    wire_put_u8(writer, node->voter);
    wire_put_u8(writer, node->abstains);
    wire_put_u8(writer, node->state);
    wire_put_u64(writer, node->seat);
    wire_put_u64(writer, node->down_at);
}

static void get_node(struct wire_reader *reader, struct map_node *node)
{
    wire_get_string(reader, node->name, sizeof node->name);
    node->address.ip = wire_get_u32(reader);
    node->address.port = wire_get_u16(reader);
    node->domain = wire_get_u32(reader);
    node->incarnation = wire_get_u64(reader);
    node->state_id = wire_get_u64(reader);
    node->core_count = wire_get_u32(reader);
    node->lease_ms = wire_get_u32(reader);
    node->up = encoding_get_bool(reader);
    node->voter = encoding_get_bool(reader);
    node->abstains = encoding_get_bool(reader);
    node->state = encoding_get_choice(reader, MAP_NODE_REMOVED);
    node->seat = wire_get_u64(reader);
    node->down_at = wire_get_u64(reader);
}

static void put_drive(const void *record, struct wire_writer *writer)
{
    const struct map_drive *drive = record;
    wire_put_bytes(writer, drive->uuid, sizeof drive->uuid);
    wire_put_u32(writer, drive->node);
    wire_put_u32(writer, drive->chunk_count);
    wire_put_u8(writer, drive->present);
    wire_put_u8(writer, drive->slow);
    wire_put_u8(writer, drive->state);
    wire_put_u8(writer, drive->retiring);
    wire_put_u64(writer, drive->away_at);
    wire_put_u64(writer, drive->down_version);
    wire_put_u64(writer, drive->leaving_version);
    wire_put_u64(writer, drive->moved_version);
}

static void get_drive(struct wire_reader *reader, struct map_drive *drive)
{
    wire_get_bytes(reader, drive->uuid, sizeof drive->uuid);
    drive->node = wire_get_u32(reader);
    drive->chunk_count = wire_get_u32(reader);
    drive->present = encoding_get_bool(reader);
    drive->slow = encoding_get_bool(reader);
    drive->state = encoding_get_choice(reader, MAP_DRIVE_REMOVED);
    drive->retiring = encoding_get_bool(reader);
    drive->away_at = wire_get_u64(reader);
    drive->down_version = wire_get_u64(reader);
    drive->leaving_version = wire_get_u64(reader);
    drive->moved_version = wire_get_u64(reader);
}

static void put_set(struct wire_writer *writer, const uint32_t *drives, uint32_t size)
{
    wire_put_u32(writer, size);
    for (uint32_t i = 0; i < size; i++) {
        wire_put_u32(writer, drives[i]);
    }
}

static uint32_t get_set(struct wire_reader *reader, uint32_t *drives)
{
    uint32_t size = encoding_get_count(reader, MAP_JOURNAL_SET_MAX, sizeof(uint32_t));
    for (uint32_t i = 0; i < size; i++) {
        drives[i] = wire_get_u32(reader);
    }
    return size;
}

static void put_shard(const void *record, struct wire_writer *writer)
{
    const struct map_shard *shard = record;
    wire_put_u32(writer, shard->home);
    wire_put_u32(writer, shard->owner);
    wire_put_u32(writer, shard->core);
    wire_put_u32(writer, shard->epoch);
    wire_put_u8(writer, shard->releasing);
    wire_put_u8(writer, shard->impaired);
    put_set(writer, shard->journal_set, shard->journal_set_size);
    put_set(writer, shard->next_journal_set, shard->next_journal_set_size);
}

static void get_shard(struct wire_reader *reader, struct map_shard *shard)
{
    shard->home = wire_get_u32(reader);
    shard->owner = wire_get_u32(reader);
    shard->core = wire_get_u32(reader);
    shard->epoch = wire_get_u32(reader);
    shard->releasing = encoding_get_bool(reader);
    shard->impaired = encoding_get_bool(reader);
    shard->journal_set_size = get_set(reader, shard->journal_set);
    shard->next_journal_set_size = get_set(reader, shard->next_journal_set);
}

// The map's own fields that a change may set.
static void put_cluster(const void *record, struct wire_writer *writer)
{
    const struct cluster_map *map = record;
    wire_put_u32(writer, map->domain_count);
    wire_put_u64(writer, map->scrub_round);
    wire_put_u8(writer, map->scrub_is_urgent);
    wire_put_u64(writer, map->scrub_request);
    wire_put_u64(writer, map->scrub_started_at);
    wire_put_u64(writer, map->scrub_finished_at);
    wire_put_u64(writer, map->scrub_totals.checked_bytes);
    wire_put_u64(writer, map->scrub_totals.repaired_blocks);
    wire_put_u64(writer, map->scrub_totals.lost_blocks);
}

static void get_cluster(struct wire_reader *reader, struct cluster_map *map)
{
    map->domain_count = wire_get_u32(reader);
    map->scrub_round = wire_get_u64(reader);
    map->scrub_is_urgent = encoding_get_bool(reader);
    map->scrub_request = wire_get_u64(reader);
    map->scrub_started_at = wire_get_u64(reader);
    map->scrub_finished_at = wire_get_u64(reader);
    map->scrub_totals.checked_bytes = wire_get_u64(reader);
    map->scrub_totals.repaired_blocks = wire_get_u64(reader);
    map->scrub_totals.lost_blocks = wire_get_u64(reader);
}

static bool nodes_are_valid(const struct cluster_map *map)
{
    uint32_t voters = 0;
    for (uint32_t i = 0; i < map->node_count; i++) {
        const struct map_node *node = &map->nodes[i];
        if (node->domain >= map->domain_count || node->core_count == 0 ||
            node->core_count > MAP_CORES_MAX) {
            return false;
        }
        if ((node->voter || node->seat != 0) && seat_node(node->seat) != i + 1) {
            return false;
        }
        voters += node->voter;
    }
    return voters > 0 && voters <= MAP_VOTERS_MAX;
}

static bool set_is_valid(const struct cluster_map *map, const uint32_t *drives, uint32_t size)
{
    for (uint32_t i = 0; i < size; i++) {
        if (map_drive(map, drives[i]) == NULL) {
            return false;
        }
    }
    return size >= 2 * map->parity_pieces + 1;
}

static bool shard_is_valid(const struct cluster_map *map, const struct map_shard *shard)
{
    return map_node(map, shard->home) != NULL && shard->owner <= map->node_count &&
           set_is_valid(map, shard->journal_set, shard->journal_set_size) &&
           (shard->next_journal_set_size == 0 ||
            set_is_valid(map, shard->next_journal_set, shard->next_journal_set_size));
}

static bool map_is_valid(const struct cluster_map *map)
{
    bool valid = map->version > 0 && map->format_level == MAP_FORMAT_LEVEL &&
                 map->data_pieces >= 1 && map->data_pieces <= MAP_DATA_PIECES_MAX &&
                 map->parity_pieces >= 1 && map->parity_pieces <= MAP_PARITY_PIECES_MAX &&
                 map->chunk_blocks > 0 && map->chunk_blocks <= MAP_CHUNK_BYTES_MAX / BLOCK_BYTES &&
                 map->domain_count <= map->node_count && map->shard_count > 0 &&
                 nodes_are_valid(map);
    for (uint32_t i = 0; valid && i < map->drive_count; i++) {
        valid = map_node(map, map->drives[i].node) != NULL;
    }
    for (uint32_t i = 0; valid && i < map->shard_count; i++) {
        valid = shard_is_valid(map, &map->shards[i]);
    }
    for (uint32_t i = 0; valid && i < map->filesystem_count; i++) {
        valid = map->filesystems[i].id != 0;
    }
    return valid;
}

static struct cluster_map *keep_if_valid(struct cluster_map *map, struct wire_reader *reader)
{
    if (reader->failed || !map_is_valid(map)) {
        reader->failed = true;
        map_free(map);
        return NULL;
    }
    return map;
}

size_t map_encoded_size(const struct cluster_map *map)
{
    size_t size = HEADER_BYTES + strlen(map->name) + (size_t)map->drive_count * DRIVE_BYTES;
    for (uint32_t i = 0; i < map->node_count; i++) {
        size += NODE_BYTES + strlen(map->nodes[i].name);
    }
    for (uint32_t i = 0; i < map->shard_count; i++) {
        size +=
            SHARD_BYTES + (map->shards[i].journal_set_size + map->shards[i].next_journal_set_size) *
                              sizeof(uint32_t);
    }
    for (uint32_t i = 0; i < map->filesystem_count; i++) {
        size += FILESYSTEM_BYTES + strlen(map->filesystems[i].name);
    }
    return size;
}

void map_encode(const struct cluster_map *map, struct wire_writer *writer)
{
    wire_put_u32(writer, CODEC_VERSION);
    wire_put_u64(writer, map->version);
    wire_put_u64(writer, map->term);
    wire_put_string(writer, map->name);
    wire_put_bytes(writer, map->id, sizeof map->id);
    wire_put_bytes(writer, map->secret, sizeof map->secret);
    wire_put_u32(writer, map->format_level);
    wire_put_u32(writer, map->data_pieces);
    wire_put_u32(writer, map->parity_pieces);
    wire_put_u32(writer, map->chunk_blocks);
    put_cluster(map, writer);

    wire_put_u32(writer, map->node_count);
    for (uint32_t i = 0; i < map->node_count; i++) {
        put_node(&map->nodes[i], writer);
    }
    wire_put_u32(writer, map->drive_count);
    for (uint32_t i = 0; i < map->drive_count; i++) {
        put_drive(&map->drives[i], writer);
    }
    wire_put_u32(writer, map->shard_count);
    for (uint32_t i = 0; i < map->shard_count; i++) {
        put_shard(&map->shards[i], writer);
    }
    wire_put_u32(writer, map->filesystem_count);
    for (uint32_t i = 0; i < map->filesystem_count; i++) {
        wire_put_u32(writer, map->filesystems[i].id);
        wire_put_string(writer, map->filesystems[i].name);
    }
}

struct cluster_map *map_decode(struct wire_reader *reader)
{
    struct cluster_map *map = MEMORY_NEW(struct cluster_map);
    if (wire_get_u32(reader) != CODEC_VERSION) {
        reader->failed = true;
    }
    map->version = wire_get_u64(reader);
    map->term = wire_get_u64(reader);
    wire_get_string(reader, map->name, sizeof map->name);
    wire_get_bytes(reader, map->id, sizeof map->id);
    wire_get_bytes(reader, map->secret, sizeof map->secret);
    map->format_level = wire_get_u32(reader);
    map->data_pieces = wire_get_u32(reader);
    map->parity_pieces = wire_get_u32(reader);
    map->chunk_blocks = wire_get_u32(reader);
    get_cluster(reader, map);

    map->node_count = encoding_get_count(reader, MAP_NODES_MAX, NODE_BYTES);
    map->nodes = memory_zeroed(map->node_count, sizeof *map->nodes);
    for (uint32_t i = 0; i < map->node_count; i++) {
        get_node(reader, &map->nodes[i]);
    }
    map->drive_count = encoding_get_count(reader, MAP_DRIVES_MAX, DRIVE_BYTES);
    map->drives = memory_zeroed(map->drive_count, sizeof *map->drives);
    for (uint32_t i = 0; i < map->drive_count; i++) {
        get_drive(reader, &map->drives[i]);
    }
    map->shard_count = encoding_get_count(reader, MAP_SHARDS_MAX, SHARD_BYTES);
    map->shards = memory_zeroed(map->shard_count, sizeof *map->shards);
    for (uint32_t i = 0; i < map->shard_count; i++) {
        get_shard(reader, &map->shards[i]);
    }
    map->filesystem_count = encoding_get_count(reader, MAP_FILESYSTEMS_MAX, FILESYSTEM_BYTES);
    map->filesystems = memory_zeroed(map->filesystem_count, sizeof *map->filesystems);
    for (uint32_t i = 0; i < map->filesystem_count; i++) {
        map->filesystems[i].id = wire_get_u32(reader);
        wire_get_string(reader, map->filesystems[i].name, MAP_NAME_BYTES);
    }
    return keep_if_valid(map, reader);
}

// `before` is NULL for a new record.
static void put_if_changed(struct wire_writer *writer, enum record_type type, uint32_t index,
                           encoder put, const void *before, const void *after)
{
    uint8_t old_bytes[RECORD_BYTES_MAX];
    uint8_t new_bytes[RECORD_BYTES_MAX];
    struct wire_writer old = wire_writer(old_bytes, sizeof old_bytes);
    struct wire_writer new = wire_writer(new_bytes, sizeof new_bytes);
    if (before != NULL) {
        put(before, &old);
    }
    put(after, &new);
    ASSERT(!old.failed && !new.failed);
    if (old.size != new.size || memcmp(old_bytes, new_bytes, new.size) != 0) {
        wire_put_u8(writer, type);
        wire_put_u32(writer, index);
        wire_put_bytes(writer, new_bytes, new.size);
    }
}

struct voter_list map_voters(const struct cluster_map *map)
{
    struct voter_list voters = {0};
    for (uint32_t i = 0; i < map->node_count; i++) {
        if (map->nodes[i].voter) {
            ASSERT(voters.count < MAP_VOTERS_MAX);
            voters.seats[voters.count++] = map->nodes[i].seat;
        }
    }
    return voters;
}

static bool has_voters(const struct cluster_map *map, const struct voter_list *voters)
{
    struct voter_list own = map_voters(map);
    return own.count == voters->count &&
           memcmp(own.seats, voters->seats, own.count * sizeof *own.seats) == 0;
}

// Seats come in the order of their nodes, so none comes twice.
static bool get_voters(struct wire_reader *reader, struct voter_list *voters)
{
    if (reader->remaining == 0 || reader->next[0] != RECORD_VOTERS) {
        return false;
    }
    wire_get_u8(reader);
    voters->count = encoding_get_count(reader, MAP_VOTERS_MAX, sizeof(uint64_t));
    reader->failed |= voters->count == 0;
    uint32_t previous = 0;
    for (uint32_t i = 0; i < voters->count; i++) {
        voters->seats[i] = wire_get_u64(reader);
        uint32_t node = seat_node(voters->seats[i]);
        reader->failed |= node <= previous || node > MAP_NODES_MAX;
        previous = node;
    }
    return !reader->failed;
}

bool map_change_has_voters(const void *change, size_t size, struct voter_list *voters)
{
    struct wire_reader reader = wire_reader(change, size);
    return get_voters(&reader, voters);
}

void map_encode_change(const struct cluster_map *before, const struct cluster_map *after,
                       struct wire_writer *writer)
{
    ASSERT(before->node_count <= after->node_count && before->drive_count <= after->drive_count &&
           before->shard_count == after->shard_count);
    struct voter_list voters = map_voters(after);
    if (!has_voters(before, &voters)) {
        wire_put_u8(writer, RECORD_VOTERS);
        wire_put_u32(writer, voters.count);
        for (uint32_t i = 0; i < voters.count; i++) {
            wire_put_u64(writer, voters.seats[i]);
        }
    }
    put_if_changed(writer, RECORD_CLUSTER, 0, put_cluster, before, after);
    for (uint32_t i = 0; i < after->node_count; i++) {
        put_if_changed(writer, RECORD_NODE, i, put_node, map_node(before, i + 1), &after->nodes[i]);
    }
    for (uint32_t i = 0; i < after->drive_count; i++) {
        put_if_changed(writer, RECORD_DRIVE, i, put_drive, map_drive(before, i + 1),
                       &after->drives[i]);
    }
    for (uint32_t i = 0; i < after->shard_count; i++) {
        put_if_changed(writer, RECORD_SHARD, i, put_shard, &before->shards[i], &after->shards[i]);
    }
}

struct map_node *map_append_node(struct cluster_map *map)
{
    map->nodes = memory_resize(map->nodes, map->node_count + 1, sizeof *map->nodes);
    map->nodes[map->node_count] = (struct map_node){0};
    return &map->nodes[map->node_count++];
}

struct map_drive *map_append_drive(struct cluster_map *map)
{
    map->drives = memory_resize(map->drives, map->drive_count + 1, sizeof *map->drives);
    map->drives[map->drive_count] = (struct map_drive){0};
    return &map->drives[map->drive_count++];
}

static void apply_record(struct cluster_map *map, struct wire_reader *reader)
{
    uint8_t type = wire_get_u8(reader);
    uint32_t index = wire_get_u32(reader);
    if (type == RECORD_NODE && index <= map->node_count && index < MAP_NODES_MAX) {
        get_node(reader, index < map->node_count ? &map->nodes[index] : map_append_node(map));
    } else if (type == RECORD_DRIVE && index <= map->drive_count && index < MAP_DRIVES_MAX) {
        get_drive(reader, index < map->drive_count ? &map->drives[index] : map_append_drive(map));
    } else if (type == RECORD_SHARD && index < map->shard_count) {
        get_shard(reader, &map->shards[index]);
    } else if (type == RECORD_CLUSTER && index == 0) {
        get_cluster(reader, map);
    } else {
        reader->failed = true;
    }
}

struct cluster_map *map_apply_change(const struct cluster_map *before, struct wire_reader *reader)
{
    struct cluster_map *map = map_copy(before);
    struct voter_list voters = map_voters(before);
    get_voters(reader, &voters);
    while (!reader->failed && reader->remaining > 0) {
        apply_record(map, reader);
    }
    // Raft and the map must agree on who votes.
    reader->failed |= !nodes_are_valid(map) || !has_voters(map, &voters);
    return keep_if_valid(map, reader);
}

struct cluster_map *map_copy(const struct cluster_map *map)
{
    struct cluster_map *copy = memory_duplicate(map, sizeof *map);
    copy->nodes = memory_duplicate(map->nodes, map->node_count * sizeof *map->nodes);
    copy->drives = memory_duplicate(map->drives, map->drive_count * sizeof *map->drives);
    copy->shards = memory_duplicate(map->shards, map->shard_count * sizeof *map->shards);
    copy->filesystems =
        memory_duplicate(map->filesystems, map->filesystem_count * sizeof *map->filesystems);
    return copy;
}

void map_free(struct cluster_map *map)
{
    if (map != NULL) {
        free(map->nodes);
        free(map->drives);
        free(map->shards);
        free(map->filesystems);
        free(map);
    }
}
