#include "cluster/findings.h"

#include <stdio.h>

#include "base/memory.h"
#include "cluster/encoding.h"
#include "cluster/leader.h"
#include "cluster/ledger.h"
#include "cluster/member_private.h"

struct subject {
    const struct findings *findings;
    uint32_t node_count;
};

static void explain_shard(const struct cluster_map *map, const struct facts *facts, uint32_t index,
                          char *text)
{
    const struct map_shard *shard = &map->shards[index];
    const struct map_node *owner = map_node(map, shard->owner);
    if (owner == NULL || !facts->nodes[shard->owner - 1].fresh) {
        snprintf(text, FINDINGS_TEXT_BYTES, "shard %u to get an owner that answers", index);
        return;
    }
    const struct heartbeat *heartbeat = facts->nodes[shard->owner - 1].heartbeat;
    if (shard->releasing) {
        snprintf(text, FINDINGS_TEXT_BYTES, "%s to hand over shard %u", owner->name, index);
    } else if (heartbeat->waiting_for[0] != '\0') {
        snprintf(text, FINDINGS_TEXT_BYTES, "shard %u on %s (%s)", heartbeat->waiting_shard,
                 owner->name, heartbeat->waiting_for);
    } else {
        snprintf(text, FINDINGS_TEXT_BYTES, "shard %u to start on %s", index, owner->name);
    }
}

static void find_shards(const struct cluster_map *map, const struct facts *facts,
                        struct findings *findings)
{
    for (uint32_t i = 0; i < map->shard_count; i++) {
        findings->shards_serving += facts->shards[i].serving;
        if (!facts->shards[i].serving && findings->shard_text[0] == '\0') {
            explain_shard(map, facts, i, findings->shard_text);
        }
    }
}

static void find_protection(const struct cluster_map *map, const struct facts *facts,
                            struct findings *findings)
{
    struct tolerance data = plan_tolerance(map, facts, true);
    int32_t voters = plan_spare_voters(map, facts);
    int32_t wanted = (int32_t)map->parity_pieces;
    char *text = findings->protection_text;
    findings->is_readable = data.is_readable;
    if (data.is_known && data.domains > 0 && voters > 0) {
        findings->failures_tolerated = min_u64(data.domains, voters);
    }
    if (!data.is_known) {
        snprintf(text, FINDINGS_TEXT_BYTES, "shards to survey their protection");
    } else if (data.domains < wanted) {
        snprintf(text, FINDINGS_TEXT_BYTES, "shard %u to regain full protection", data.worst_shard);
    } else if (voters < wanted) {
        snprintf(text, FINDINGS_TEXT_BYTES, "%u working voters in distinct failure domains",
                 2 * map->parity_pieces + 1);
    }
}

static void explain_stranded(const struct cluster_map *map, struct findings *findings)
{
    char *text = findings->rebuild.stranded_why;
    uint32_t domains = plan_working_domains(map);
    if (!findings->is_readable) {
        snprintf(text, STATUS_REASON_BYTES, "too many pieces are missing to rebuild the others");
    } else if (domains < map->data_pieces + map->parity_pieces) {
        snprintf(text, STATUS_REASON_BYTES, "stripe %u+%u needs %u failure domains, but %u work",
                 map->data_pieces, map->parity_pieces, map->data_pieces + map->parity_pieces,
                 domains);
    } else {
        snprintf(text, STATUS_REASON_BYTES, "the failure domains that could take them are full");
    }
}

static void find_drives(const struct cluster_map *map, const struct facts *facts,
                        struct cluster_rebuild *rebuild)
{
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        const struct map_drive *drive = map_drive(map, id);
        rebuild->drives_lost += drive->state == MAP_DRIVE_LOST;
        rebuild->drives_draining += drive->state == MAP_DRIVE_DRAINING;
        if (drive->state == MAP_DRIVE_IN_SERVICE && !map_drive_is_up(map, id)) {
            uint64_t since = drive->away_at;
            uint64_t passed = min_u64(plan_time_away(&since, facts), facts->grace_period);
            uint64_t left = facts->grace_period - passed;
            rebuild->grace_left =
                rebuild->drives_away++ == 0 ? left : min_u64(rebuild->grace_left, left);
        }
    }
}

static void put_rebuild(struct wire_writer *writer, const struct cluster_rebuild *rebuild)
{
    wire_put_u64(writer, rebuild->left_bytes);
    wire_put_u64(writer, rebuild->stranded_bytes);
    wire_put_u64(writer, rebuild->balance_bytes);
    wire_put_u64(writer, rebuild->done_bytes);
    wire_put_u64(writer, rebuild->bytes_per_second);
    wire_put_u64(writer, rebuild->time_left);
    wire_put_u64(writer, rebuild->ends_at);
    wire_put_u64(writer, rebuild->grace_left);
    wire_put_u32(writer, rebuild->drives_away);
    wire_put_u32(writer, rebuild->drives_lost);
    wire_put_u32(writer, rebuild->drives_draining);
    wire_put_u32(writer, rebuild->shards_moving);
    wire_put_string(writer, rebuild->stranded_why);
}

static void get_rebuild(struct wire_reader *reader, struct cluster_rebuild *rebuild)
{
    rebuild->left_bytes = wire_get_u64(reader);
    rebuild->stranded_bytes = wire_get_u64(reader);
    rebuild->balance_bytes = wire_get_u64(reader);
    rebuild->done_bytes = wire_get_u64(reader);
    rebuild->bytes_per_second = wire_get_u64(reader);
    rebuild->time_left = wire_get_u64(reader);
    rebuild->ends_at = wire_get_u64(reader);
    rebuild->grace_left = wire_get_u64(reader);
    rebuild->drives_away = wire_get_u32(reader);
    rebuild->drives_lost = wire_get_u32(reader);
    rebuild->drives_draining = wire_get_u32(reader);
    rebuild->shards_moving = wire_get_u32(reader);
    wire_get_string(reader, rebuild->stranded_why, sizeof rebuild->stranded_why);
}

static void put_scrub(struct wire_writer *writer, const struct cluster_scrub *scrub)
{
    wire_put_u8(writer, scrub->running);
    wire_put_u64(writer, scrub->total_bytes);
    wire_put_u64(writer, scrub->totals.checked_bytes);
    wire_put_u64(writer, scrub->totals.repaired_blocks);
    wire_put_u64(writer, scrub->totals.lost_blocks);
    wire_put_u32(writer, scrub->shards_finished);
    wire_put_u32(writer, scrub->nodes_finished);
    wire_put_string(writer, scrub->waiting_for);
}

static void get_scrub(struct wire_reader *reader, struct cluster_scrub *scrub)
{
    scrub->running = encoding_get_bool(reader);
    scrub->total_bytes = wire_get_u64(reader);
    scrub->totals.checked_bytes = wire_get_u64(reader);
    scrub->totals.repaired_blocks = wire_get_u64(reader);
    scrub->totals.lost_blocks = wire_get_u64(reader);
    scrub->shards_finished = wire_get_u32(reader);
    scrub->nodes_finished = wire_get_u32(reader);
    wire_get_string(reader, scrub->waiting_for, sizeof scrub->waiting_for);
}

static void put_findings(const void *argument, struct wire_writer *writer)
{
    const struct subject *subject = argument;
    const struct findings *findings = subject->findings;
    for (uint32_t i = 0; i < subject->node_count; i++) {
        wire_put_u8(writer, findings->heard[i]);
    }
    wire_put_u32(writer, findings->shards_serving);
    wire_put_u32(writer, findings->failures_tolerated);
    wire_put_u8(writer, findings->is_readable);
    wire_put_string(writer, findings->shard_text);
    wire_put_string(writer, findings->protection_text);
    wire_put_string(writer, findings->link_text);
    put_rebuild(writer, &findings->rebuild);
    put_scrub(writer, &findings->scrub);
}

struct slice findings_encode(const struct member *member)
{
    const struct cluster_map *map = member->stored.map;
    struct facts facts = leader_facts(member->leader, map);
    struct findings findings = {.heard = memory_zeroed(map->node_count, sizeof *findings.heard)};
    for (uint32_t i = 0; i < map->node_count; i++) {
        findings.heard[i] = facts.nodes[i].fresh;
    }
    find_shards(map, &facts, &findings);
    find_protection(map, &facts, &findings);
    find_drives(map, &facts, &findings.rebuild);
    findings.rebuild.shards_moving = plan_count_moving(map);
    ledger_sum_up(leader_ledger(member->leader), map, &findings.rebuild);
    if (findings.rebuild.stranded_bytes > 0) {
        explain_stranded(map, &findings);
    }
    plan_scrub_progress(map, &facts, &findings.scrub);
    probes_explain(member->probes, findings.link_text);

    struct slice bytes = encoding_run(put_findings, &(struct subject){&findings, map->node_count});
    free(findings.heard);
    leader_facts_release(&facts);
    return bytes;
}

bool findings_decode(struct wire_reader *reader, const struct cluster_map *map,
                     struct findings *findings)
{
    findings->heard = memory_zeroed(map->node_count, sizeof *findings->heard);
    for (uint32_t i = 0; i < map->node_count; i++) {
        findings->heard[i] = encoding_get_bool(reader);
    }
    findings->shards_serving = wire_get_u32(reader);
    findings->failures_tolerated = wire_get_u32(reader);
    findings->is_readable = encoding_get_bool(reader);
    wire_get_string(reader, findings->shard_text, sizeof findings->shard_text);
    wire_get_string(reader, findings->protection_text, sizeof findings->protection_text);
    wire_get_string(reader, findings->link_text, sizeof findings->link_text);
    get_rebuild(reader, &findings->rebuild);
    get_scrub(reader, &findings->scrub);
    return encoding_is_complete(reader) && findings->shards_serving <= map->shard_count;
}
