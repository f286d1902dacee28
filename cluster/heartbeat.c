#include "cluster/heartbeat.h"

#include "base/memory.h"
#include "cluster/encoding.h"

#define USAGE_BYTES 13
#define DRIVE_BYTES (6 + USAGE_BYTES)
#define SHARD_BYTES 8
#define REPORT_BYTES 125

static void put_usage(struct wire_writer *writer, struct chunk_usage usage)
{
    wire_put_u32(writer, usage.total);
    wire_put_u32(writer, usage.free);
    wire_put_u32(writer, usage.data_reserve);
    wire_put_u8(writer, usage.damaged);
}

static struct chunk_usage get_usage(struct wire_reader *reader)
{
    struct chunk_usage usage;
    usage.total = wire_get_u32(reader);
    usage.free = wire_get_u32(reader);
    usage.data_reserve = wire_get_u32(reader);
    usage.damaged = encoding_get_bool(reader);
    reader->failed |= usage.free > usage.total;
    return usage;
}

static void put_scrub(struct wire_writer *writer, const struct shard_scrub *scrub)
{
    wire_put_u64(writer, scrub->round);
    wire_put_u8(writer, scrub->finished);
    wire_put_u64(writer, scrub->total_bytes);
    wire_put_u64(writer, scrub->checked_bytes);
    wire_put_u64(writer, scrub->repaired_blocks);
    wire_put_u64(writer, scrub->lost_blocks);
}

static void get_scrub(struct wire_reader *reader, struct shard_scrub *scrub)
{
    scrub->round = wire_get_u64(reader);
    scrub->finished = encoding_get_bool(reader);
    scrub->total_bytes = wire_get_u64(reader);
    scrub->checked_bytes = wire_get_u64(reader);
    scrub->repaired_blocks = wire_get_u64(reader);
    scrub->lost_blocks = wire_get_u64(reader);
}

static void put_protection(struct wire_writer *writer, const struct shard_protection *protection)
{
    wire_put_u64(writer, protection->map_version);
    wire_put_u32(writer, (uint32_t)protection->failures_tolerated);
    for (size_t i = 0; i < ARRAY_LENGTH(protection->leaving_drives); i++) {
        wire_put_u64(writer, protection->leaving_drives[i]);
    }
    wire_put_u64(writer, protection->rebuild_bytes);
    wire_put_u64(writer, protection->stranded_bytes);
    wire_put_u64(writer, protection->balance_bytes);
    wire_put_u64(writer, protection->rebuilt_bytes);
}

static void get_protection(struct wire_reader *reader, struct shard_protection *protection)
{
    protection->map_version = wire_get_u64(reader);
    protection->failures_tolerated = (int32_t)wire_get_u32(reader);
    for (size_t i = 0; i < ARRAY_LENGTH(protection->leaving_drives); i++) {
        protection->leaving_drives[i] = wire_get_u64(reader);
    }
    protection->rebuild_bytes = wire_get_u64(reader);
    protection->stranded_bytes = wire_get_u64(reader);
    protection->balance_bytes = wire_get_u64(reader);
    protection->rebuilt_bytes = wire_get_u64(reader);
}

static void put_reports(struct wire_writer *writer, const struct heartbeat *heartbeat)
{
    wire_put_u64(writer, heartbeat->reports_since);
    wire_put_u8(writer, heartbeat->reports_until != heartbeat->reports_since);
    if (heartbeat->reports_until == heartbeat->reports_since) {
        return;
    }
    wire_put_u64(writer, heartbeat->reports_until);
    put_scrub(writer, &heartbeat->scrub);
    wire_put_u32(writer, heartbeat->report_count);
    for (uint32_t i = 0; i < heartbeat->report_count; i++) {
        wire_put_u32(writer, heartbeat->reports[i].shard);
        wire_put_u32(writer, heartbeat->reports[i].epoch);
        put_protection(writer, &heartbeat->reports[i].protection);
        put_scrub(writer, &heartbeat->reports[i].scrub);
    }
}

static void get_reports(struct wire_reader *reader, struct heartbeat *heartbeat)
{
    heartbeat->reports_since = wire_get_u64(reader);
    heartbeat->reports_until = heartbeat->reports_since;
    if (!encoding_get_bool(reader)) {
        return;
    }
    heartbeat->reports_until = wire_get_u64(reader);
    get_scrub(reader, &heartbeat->scrub);
    heartbeat->report_count = encoding_get_count(reader, MAP_SHARDS_MAX, REPORT_BYTES);
    heartbeat->reports = memory_zeroed(heartbeat->report_count, sizeof *heartbeat->reports);
    for (uint32_t i = 0; i < heartbeat->report_count; i++) {
        heartbeat->reports[i].shard = wire_get_u32(reader);
        heartbeat->reports[i].epoch = wire_get_u32(reader);
        get_protection(reader, &heartbeat->reports[i].protection);
        get_scrub(reader, &heartbeat->reports[i].scrub);
    }
}

static void put_heartbeat(const void *subject, struct wire_writer *writer)
{
    const struct heartbeat *heartbeat = subject;
    wire_put_u64(writer, heartbeat->incarnation);
    wire_put_u64(writer, heartbeat->sequence);
    wire_put_u64(writer, heartbeat->state_id);
    wire_put_u64(writer, heartbeat->known_version);
    wire_put_u64(writer, heartbeat->applied_version);
    wire_put_u32(writer, heartbeat->core_count);
    wire_put_u32(writer, heartbeat->lease_ms);
    wire_put_u64(writer, heartbeat->seat);
    wire_put_u8(writer, heartbeat->cannot_vote);
    wire_put_u8(writer, heartbeat->has_lease);
    wire_put_u8(writer, heartbeat->wants_lease);
    wire_put_u8(writer, heartbeat->wants_usage);
    wire_put_u32(writer, heartbeat->drive_count);
    for (uint32_t i = 0; i < heartbeat->drive_count; i++) {
        wire_put_u32(writer, heartbeat->drives[i].id);
        put_usage(writer, heartbeat->drives[i].usage);
        wire_put_u8(writer, heartbeat->drives[i].failed);
        wire_put_u8(writer, heartbeat->drives[i].slow);
    }
    wire_put_u32(writer, heartbeat->serving_count);
    for (uint32_t i = 0; i < heartbeat->serving_count; i++) {
        wire_put_u32(writer, heartbeat->serving[i].shard);
        wire_put_u32(writer, heartbeat->serving[i].epoch);
    }
    put_reports(writer, heartbeat);
    wire_put_u32(writer, heartbeat->waiting_shard);
    wire_put_string(writer, heartbeat->waiting_for);
}

struct slice heartbeat_encode(const struct heartbeat *heartbeat)
{
    return encoding_run(put_heartbeat, heartbeat);
}

bool heartbeat_decode(struct wire_reader *reader, struct heartbeat *heartbeat)
{
    *heartbeat = (struct heartbeat){0};
    heartbeat->incarnation = wire_get_u64(reader);
    heartbeat->sequence = wire_get_u64(reader);
    heartbeat->state_id = wire_get_u64(reader);
    heartbeat->known_version = wire_get_u64(reader);
    heartbeat->applied_version = wire_get_u64(reader);
    heartbeat->core_count = wire_get_u32(reader);
    heartbeat->lease_ms = wire_get_u32(reader);
    heartbeat->seat = wire_get_u64(reader);
    heartbeat->cannot_vote = encoding_get_bool(reader);
    heartbeat->has_lease = encoding_get_bool(reader);
    heartbeat->wants_lease = encoding_get_bool(reader);
    heartbeat->wants_usage = encoding_get_bool(reader);
    heartbeat->drive_count = encoding_get_count(reader, MAP_DRIVES_MAX, DRIVE_BYTES);
    heartbeat->drives = memory_zeroed(heartbeat->drive_count, sizeof *heartbeat->drives);
    for (uint32_t i = 0; i < heartbeat->drive_count; i++) {
        heartbeat->drives[i].id = wire_get_u32(reader);
        heartbeat->drives[i].usage = get_usage(reader);
        heartbeat->drives[i].failed = encoding_get_bool(reader);
        heartbeat->drives[i].slow = encoding_get_bool(reader);
    }
    heartbeat->serving_count = encoding_get_count(reader, MAP_SHARDS_MAX, SHARD_BYTES);
    heartbeat->serving = memory_zeroed(heartbeat->serving_count, sizeof *heartbeat->serving);
    for (uint32_t i = 0; i < heartbeat->serving_count; i++) {
        heartbeat->serving[i].shard = wire_get_u32(reader);
        heartbeat->serving[i].epoch = wire_get_u32(reader);
    }
    get_reports(reader, heartbeat);
    heartbeat->waiting_shard = wire_get_u32(reader);
    wire_get_string(reader, heartbeat->waiting_for, sizeof heartbeat->waiting_for);
    return encoding_is_complete(reader) && heartbeat->incarnation != 0 &&
           heartbeat->core_count >= 1 && heartbeat->core_count <= MAP_CORES_MAX &&
           heartbeat->lease_ms > 0;
}

void heartbeat_release(struct heartbeat *heartbeat)
{
    free(heartbeat->drives);
    free(heartbeat->serving);
    free(heartbeat->reports);
    *heartbeat = (struct heartbeat){0};
}

static void put_reply(const void *subject, struct wire_writer *writer)
{
    const struct heartbeat_reply *reply = subject;
    wire_put_u32(writer, reply->leader);
    wire_put_u8(writer, reply->confirmed);
    wire_put_u8(writer, reply->granted);
    wire_put_u64(writer, reply->reports_held);
    wire_put_u8(writer, reply->map != NULL);
    if (reply->map != NULL) {
        map_encode(reply->map, writer);
    }
    wire_put_u32(writer, reply->usage_count);
    for (uint32_t i = 0; i < reply->usage_count; i++) {
        put_usage(writer, reply->usage[i]);
    }
}

struct slice heartbeat_reply_encode(const struct heartbeat_reply *reply)
{
    return encoding_run(put_reply, reply);
}

bool heartbeat_reply_decode(struct wire_reader *reader, struct heartbeat_reply *reply)
{
    *reply = (struct heartbeat_reply){0};
    reply->leader = wire_get_u32(reader);
    reply->confirmed = encoding_get_bool(reader);
    reply->granted = encoding_get_bool(reader);
    reply->reports_held = wire_get_u64(reader);
    if (encoding_get_bool(reader)) {
        reply->map = map_decode(reader);
    }
    reply->usage_count = encoding_get_count(reader, MAP_DRIVES_MAX, USAGE_BYTES);
    reply->usage = memory_zeroed(reply->usage_count, sizeof *reply->usage);
    for (uint32_t i = 0; i < reply->usage_count; i++) {
        reply->usage[i] = get_usage(reader);
    }
    return !reader->failed;
}

void heartbeat_reply_release(struct heartbeat_reply *reply)
{
    map_free(reply->map);
    free(reply->usage);
    *reply = (struct heartbeat_reply){0};
}
