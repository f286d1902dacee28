#include "cluster/ledger.h"

#include "base/clock.h"
#include "base/memory.h"

// The rate is that of the last one to two of these.
#define SAMPLE_PERIOD (5 * SECOND)

// A longer estimate says nothing, and would overflow.
#define SECONDS_LEFT_MAX ((uint64_t)10 * 365 * 24 * 3600)

struct ledger ledger_create(const struct cluster_map *map)
{
    return (struct ledger){.shards = memory_zeroed(map->shard_count, sizeof(struct shard_facts))};
}

void ledger_release(struct ledger *ledger)
{
    free(ledger->shards);
    *ledger = (struct ledger){0};
}

static uint64_t pending_in(const struct shard_protection *protection)
{
    return protection->rebuild_bytes + protection->balance_bytes;
}

// What a shard had done before its first report in this reign is not counted.
static uint64_t newly_done(const struct shard_facts *known, const struct heartbeat_report *report)
{
    if (known->surveyed_epoch == 0) {
        return 0;
    }
    uint64_t before = known->surveyed_epoch == report->epoch ? known->protection.rebuilt_bytes : 0;
    return report->protection.rebuilt_bytes - min_u64(before, report->protection.rebuilt_bytes);
}

static void file_protection(struct ledger *ledger, const struct heartbeat_report *report)
{
    struct shard_facts *known = &ledger->shards[report->shard];
    uint64_t now = clock_now();
    if (ledger->pending_bytes == 0 && pending_in(&report->protection) > 0) {
        ledger->done_bytes = 0;
        ledger->newer = (struct ledger_sample){.at = now};
        ledger->older = ledger->newer;
    }
    ledger->done_bytes += newly_done(known, report);
    if (now - ledger->newer.at >= SAMPLE_PERIOD) {
        ledger->older = ledger->newer;
        ledger->newer = (struct ledger_sample){now, ledger->done_bytes};
    }
    ledger->pending_bytes += pending_in(&report->protection) - pending_in(&known->protection);
    known->protection = report->protection;
    known->surveyed_epoch = report->epoch;
}

void ledger_file(struct ledger *ledger, const struct cluster_map *map, uint32_t node,
                 const struct heartbeat_report *report)
{
    if (report->shard >= map->shard_count || map->shards[report->shard].owner != node ||
        map->shards[report->shard].epoch != report->epoch) {
        return;
    }
    if (report->protection.map_version != 0) {
        file_protection(ledger, report);
    }
    if (report->scrub.round != 0) {
        ledger->shards[report->shard].scrub = report->scrub;
    }
}

void ledger_sum_up(const struct ledger *ledger, const struct cluster_map *map,
                   struct cluster_rebuild *rebuild)
{
    for (uint32_t i = 0; i < map->shard_count; i++) {
        const struct shard_protection *protection = &ledger->shards[i].protection;
        rebuild->left_bytes += protection->rebuild_bytes;
        rebuild->stranded_bytes += protection->stranded_bytes;
        rebuild->balance_bytes += protection->balance_bytes;
    }
    rebuild->done_bytes = ledger->done_bytes;
    uint64_t elapsed_ms = (clock_now() - ledger->older.at) / MILLISECOND;
    if (ledger->pending_bytes > 0 && elapsed_ms > 0) {
        rebuild->bytes_per_second =
            (ledger->done_bytes - ledger->older.done_bytes) * (SECOND / MILLISECOND) / elapsed_ms;
    }
    if (rebuild->left_bytes > 0 && rebuild->bytes_per_second > 0) {
        uint64_t seconds = divide_up(rebuild->left_bytes, rebuild->bytes_per_second);
        rebuild->time_left = min_u64(seconds, SECONDS_LEFT_MAX) * SECOND;
        rebuild->ends_at = clock_wall() + rebuild->time_left;
    }
}
