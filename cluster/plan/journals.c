// Moving journal sets. A shard that needs a better set is released; the entry that gives it its new
// epoch also names the next set; and a third entry ends the move once an owner serves.
#include <stdlib.h>

#include "base/memory.h"
#include "cluster/plan/plan.h"

struct candidate {
    uint32_t drive;
    uint32_t load;
    bool slow;
};

struct dealer {
    const struct cluster_map *map;
    uint32_t *loads;              // the sets that drive `id`, at `id - 1`, is in or is about to be
    struct candidate *candidates; // drives that can join a set, best first
    uint32_t candidate_count;
};

uint32_t plan_count_moving(const struct cluster_map *map)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < map->shard_count; i++) {
        count += plan_is_moving(&map->shards[i]);
    }
    return count;
}

void plan_finish_journal_moves(struct cluster_map *map, const struct facts *facts)
{
    for (uint32_t i = 0; i < map->shard_count; i++) {
        struct map_shard *shard = &map->shards[i];
        if (shard->next_journal_set_size > 0 && facts->shards[i].serving) {
            memcpy(shard->journal_set, shard->next_journal_set, sizeof shard->journal_set);
            shard->journal_set_size = shard->next_journal_set_size;
            shard->next_journal_set_size = 0;
        }
    }
}

static int best_first(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    if (a->slow != b->slow) {
        return a->slow ? 1 : -1;
    }
    if (a->load != b->load) {
        return a->load > b->load ? 1 : -1;
    }
    return (a->drive > b->drive) - (a->drive < b->drive);
}

static void rank_candidates(struct dealer *dealer)
{
    for (uint32_t i = 0; i < dealer->candidate_count; i++) {
        dealer->candidates[i].load = dealer->loads[dealer->candidates[i].drive - 1];
    }
    qsort(dealer->candidates, dealer->candidate_count, sizeof *dealer->candidates, best_first);
}

static struct dealer dealer_create(const struct cluster_map *map, const struct facts *facts)
{
    struct dealer dealer = {
        .map = map,
        .loads = memory_zeroed(map->drive_count, sizeof *dealer.loads),
        .candidates = memory_zeroed(map->drive_count, sizeof *dealer.candidates),
    };
    for (uint32_t i = 0; i < map->shard_count; i++) {
        const struct map_shard *shard = &map->shards[i];
        bool moves = shard->next_journal_set_size > 0;
        for (uint32_t j = 0; j < (moves ? shard->next_journal_set_size : shard->journal_set_size);
             j++) {
            dealer.loads[(moves ? shard->next_journal_set : shard->journal_set)[j] - 1]++;
        }
    }
    for (uint32_t id = 1; id <= map->drive_count; id++) {
        const struct map_drive *drive = map_drive(map, id);
        if (map_drive_is_up(map, id) && !map_drive_is_leaving(map, id) &&
            facts->nodes[drive->node - 1].fresh) {
            dealer.candidates[dealer.candidate_count++] =
                (struct candidate){.drive = id, .slow = drive->slow};
        }
    }
    rank_candidates(&dealer);
    return dealer;
}

// Whether a drive of the set other than the one at `place` is in the domain.
static bool has_domain(const struct cluster_map *map, const uint32_t *set, uint32_t size,
                       uint32_t place, uint32_t domain)
{
    for (uint32_t i = 0; i < size; i++) {
        if (i != place && map_drive_domain(map, set[i]) == domain) {
            return true;
        }
    }
    return false;
}

// Each move for balance lessens the imbalance, so they end. Small ones are not worth a handover.
static bool is_much_lighter(const struct candidate *candidate, uint32_t load)
{
    return !candidate->slow && candidate->load + 2 <= load && 4 * candidate->load < 3 * load;
}

// Returns a better drive for one place in the set, or 0.
static uint32_t find_better(const struct dealer *dealer, const uint32_t *set, uint32_t size,
                            uint32_t place, bool for_balance)
{
    const struct cluster_map *map = dealer->map;
    uint32_t drive = set[place];
    bool must_go = map_drive_is_leaving(map, drive) ||
                   has_domain(map, set, size, place, map_drive_domain(map, drive));
    // A drive that is merely away keeps its place for the grace period.
    if (!must_go && !(for_balance && map_drive_is_up(map, drive))) {
        return 0;
    }
    for (uint32_t i = 0; i < dealer->candidate_count; i++) {
        const struct candidate *candidate = &dealer->candidates[i];
        if (!must_go && !is_much_lighter(candidate, dealer->loads[drive - 1])) {
            break;
        }
        if (!has_domain(map, set, size, place, map_drive_domain(map, candidate->drive))) {
            return candidate->drive;
        }
    }
    return 0;
}

// Writes the shard's set to `set`, improved if it can be, and counts it as dealt.
static bool improve(struct dealer *dealer, const struct map_shard *shard, bool for_balance,
                    uint32_t *set)
{
    bool has_improved = false;
    memcpy(set, shard->journal_set, sizeof shard->journal_set);
    for (uint32_t place = 0; place < shard->journal_set_size; place++) {
        uint32_t better = find_better(dealer, set, shard->journal_set_size, place, for_balance);
        if (better != 0) {
            dealer->loads[set[place] - 1]--;
            dealer->loads[better - 1]++;
            set[place] = better;
            rank_candidates(dealer);
            has_improved = true;
        }
    }
    return has_improved;
}

// A handover for any reason is a chance to move. Those still to come are only counted, so that no
// more shards are released than will find a better set.
static void deal_to_handovers(struct dealer *dealer, const struct cluster_map *before,
                              struct cluster_map *map)
{
    uint32_t moves = 0;
    for (uint32_t i = 0; i < map->shard_count; i++) {
        moves += map->shards[i].next_journal_set_size > 0;
    }
    for (uint32_t i = 0; i < map->shard_count && moves < plan_moves_max(map); i++) {
        struct map_shard *shard = &map->shards[i];
        bool is_handed_over =
            before->shards[i].releasing && shard->epoch != before->shards[i].epoch;
        uint32_t set[MAP_JOURNAL_SET_MAX];
        if (shard->next_journal_set_size > 0 || !(is_handed_over || shard->releasing) ||
            !improve(dealer, shard, true, set)) {
            continue;
        }
        moves++;
        if (is_handed_over) {
            memcpy(shard->next_journal_set, set, sizeof set);
            shard->next_journal_set_size = shard->journal_set_size;
        }
    }
}

static void release_for_moves(struct dealer *dealer, const struct cluster_map *before,
                              struct cluster_map *map, const struct facts *facts, bool for_balance)
{
    uint32_t moving = plan_count_moving(map);
    for (uint32_t i = 0; i < map->shard_count && moving < plan_moves_max(map); i++) {
        struct map_shard *shard = &map->shards[i];
        uint32_t set[MAP_JOURNAL_SET_MAX];
        if (facts->shards[i].serving && shard->epoch == before->shards[i].epoch &&
            !plan_is_moving(shard) && improve(dealer, shard, for_balance, set)) {
            shard->releasing = true;
            moving++;
        }
    }
}

void plan_journal_moves(const struct cluster_map *before, struct cluster_map *map,
                        const struct facts *facts)
{
    struct dealer dealer = dealer_create(map, facts);
    deal_to_handovers(&dealer, before, map);
    release_for_moves(&dealer, before, map, facts, false);
    release_for_moves(&dealer, before, map, facts, true);
    free(dealer.loads);
    free(dealer.candidates);
}
