#include "base/memory.h"
#include "cluster/consensus/message.h"
#include "cluster/heartbeat.h"
#include "tests/support/memory_drive.h"
#include "tests/unit/cluster/shapes.h"

typedef bool (*decoder)(struct wire_reader *reader);

// The bytes decode, no shorter run of them does, and no damage to one of them does harm.
static void check_decoder(decoder decode, struct slice bytes)
{
    struct wire_reader reader = wire_reader(bytes.data, bytes.size);
    CHECK(decode(&reader));
    CHECK_EQ(reader.remaining, 0);
    for (size_t i = 0; i < bytes.size; i++) {
        reader = wire_reader(bytes.data, i);
        CHECK(!decode(&reader));
        uint8_t original = bytes.data[i];
        const uint8_t damages[] = {0, 0xff, original + 1, original ^ 0x40};
        for (size_t j = 0; j < ARRAY_LENGTH(damages); j++) {
            bytes.data[i] = damages[j];
            reader = wire_reader(bytes.data, bytes.size);
            decode(&reader);
        }
        bytes.data[i] = original;
    }
    slice_release(&bytes);
}

static struct slice bytes_of(const struct cluster_map *map)
{
    struct slice bytes = slice_allocate(map_encoded_size(map));
    struct wire_writer writer = wire_writer(bytes.data, bytes.size);
    map_encode(map, &writer);
    CHECK(!writer.failed);
    CHECK_EQ(writer.size, bytes.size);
    return bytes;
}

static bool decode_map(struct wire_reader *reader)
{
    const uint8_t *start = reader->next;
    struct cluster_map *map = map_decode(reader);
    if (map == NULL) {
        return false;
    }
    for (uint32_t i = 0; i < map->shard_count; i++) {
        const struct map_shard *shard = &map->shards[i];
        CHECK(shard->owner <= map->node_count && map_node(map, shard->home) != NULL);
        for (uint32_t j = 0; j < shard->journal_set_size; j++) {
            const struct map_drive *drive = map_drive(map, shard->journal_set[j]);
            CHECK(drive != NULL && map_node(map, drive->node) != NULL);
            CHECK(map_node(map, drive->node)->domain < map->domain_count);
        }
    }
    struct slice again = bytes_of(map);
    CHECK_BYTES(again.data, start, again.size);
    slice_release(&again);
    map_free(map);
    return true;
}

DRIVE_TEST(a_map_that_decodes_has_safe_ids_and_encodes_to_the_same_bytes)
{
    struct cluster_map *map = shape_map(4, 2, 6, 6, 1);
    check_decoder(decode_map, bytes_of(map));
    map_free(map);
}

DRIVE_TEST(a_change_holds_only_what_differs_and_must_leave_a_valid_map)
{
    struct cluster_map *before = shape_map(4, 2, 6, 6, 64);
    struct cluster_map *after = map_copy(before);
    after->nodes[1].up = true;
    after->drives[7].present = false;
    after->shards[300].epoch = 9;
    uint8_t room[256];
    struct wire_writer writer = wire_writer(room, sizeof room);
    map_encode_change(before, after, &writer);
    CHECK(!writer.failed);
    struct wire_reader reader = wire_reader(room, writer.size);
    struct cluster_map *result = map_apply_change(before, &reader);
    CHECK(result != NULL);
    CHECK(result->nodes[1].up && !result->drives[7].present && result->shards[300].epoch == 9);

    after->shards[300].owner = 7;
    writer = wire_writer(room, sizeof room);
    map_encode_change(before, after, &writer);
    reader = wire_reader(room, writer.size);
    CHECK(map_apply_change(before, &reader) == NULL);
    map_free(before);
    map_free(after);
    map_free(result);
}

static bool decode_heartbeat(struct wire_reader *reader)
{
    struct heartbeat heartbeat;
    bool valid = heartbeat_decode(reader, &heartbeat);
    CHECK(!valid || (heartbeat.core_count >= 1 && heartbeat.core_count <= MAP_CORES_MAX));
    heartbeat_release(&heartbeat);
    return valid;
}

static bool decode_reply(struct wire_reader *reader)
{
    struct heartbeat_reply reply;
    bool valid = heartbeat_reply_decode(reader, &reply);
    heartbeat_reply_release(&reply);
    return valid;
}

DRIVE_TEST(damaged_heartbeats_and_replies_are_refused_or_harmless)
{
    struct chunk_usage usage = {.total = 10, .free = 4};
    struct heartbeat heartbeat = {
        .incarnation = 1,
        .core_count = 2,
        .lease_ms = 500,
        .drives = &(struct heartbeat_drive){.id = 1, .usage = usage},
        .reports_until = 1,
        .reports = &(struct heartbeat_report){.epoch = 1},
        .report_count = 1,
        .drive_count = 1,
        .serving = &(struct heartbeat_shard){0, 1},
        .serving_count = 1,
        .waiting_for = "a drive",
    };
    check_decoder(decode_heartbeat, heartbeat_encode(&heartbeat));
    struct heartbeat_reply reply = {
        .map = shape_map(2, 2, 5, 5, 1), .usage = &usage, .usage_count = 1};
    check_decoder(decode_reply, heartbeat_reply_encode(&reply));
    map_free(reply.map);
}

static bool decode_message(struct wire_reader *reader)
{
    struct message message;
    bool valid = message_decode(reader, &message);
    if (valid && message.raft.type == RAFT_APPEND_ENTRIES) {
        const struct raft_append_entries *append = &message.raft.append_entries;
        for (unsigned i = 0; i < append->n_entries; i++) {
            CHECK(append->entries[i].term >= append->prev_log_term);
            CHECK(append->entries[i].term <= append->term);
        }
    }
    map_free(message.snapshot);
    return valid;
}

DRIVE_TEST(damaged_raft_messages_are_refused_or_harmless)
{
    struct cluster_map *map = shape_map(2, 2, 5, 5, 1);
    struct stored stored = stored_first(NULL, map, 1);
    stored_put_entry(&stored, 2, 2, "change", 6);
    stored_put_entry(&stored, 3, 3, NULL, 0);
    const struct raft_message messages[] = {
        {.type = RAFT_APPEND_ENTRIES,
         .append_entries = {.term = 3,
                            .prev_log_index = 1,
                            .prev_log_term = 1,
                            .leader_commit = 1,
                            .n_entries = 2}},
        {.type = RAFT_APPEND_ENTRIES_RESULT, .append_entries_result = {.term = 3}},
        {.type = RAFT_REQUEST_VOTE,
         .request_vote = {.term = 3, .last_log_index = 1, .last_log_term = 1}},
        {.type = RAFT_REQUEST_VOTE_RESULT, .request_vote_result = {.term = 3}},
        {.type = RAFT_TIMEOUT_NOW,
         .timeout_now = {.term = 3, .last_log_index = 1, .last_log_term = 1}},
        {.type = RAFT_INSTALL_SNAPSHOT,
         .install_snapshot = {.term = 3, .last_index = 1, .last_term = 1}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(messages); i++) {
        check_decoder(decode_message, message_encode(&messages[i], &stored));
    }
    stored_release(&stored);
    map_free(map);
}
