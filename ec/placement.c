#include "ec/placement.h"

#include <string.h>

#include "base/memory.h"
#include "base/random.h"

// A drive's rank is a random draw that grows with its free space, under these flags.
#define RANK_DRAW_BITS 16
#define RANK_LOCAL ((uint64_t)1 << 60)
#define RANK_ROOMY ((uint64_t)1 << 61)
#define RANK_TRUSTED ((uint64_t)1 << 62)

// The best drive of one domain.
struct candidate {
    uint32_t drive; // 0 if it has none
    uint64_t rank;
    bool has_full_drive;
};

void placement_begin(struct placement *placement, const struct ec *ec, enum chunk_class class,
                     const uint32_t *allowed, size_t allowed_count)
{
    placement->class = class;
    placement->drive_count = cluster_view_map(ec_view(ec))->drive_count;
    placement->verdicts = memory_zeroed(placement->drive_count, 1);
    if (allowed != NULL) {
        memset(placement->verdicts, PLACEMENT_FAILED, placement->drive_count);
        for (size_t i = 0; i < allowed_count; i++) {
            placement->verdicts[allowed[i] - 1] = PLACEMENT_UNTRIED;
        }
    }
}

void placement_exclude_domain(struct placement *placement, const struct ec *ec, uint32_t domain)
{
    const struct cluster_map *map = cluster_view_map(ec_view(ec));

    for (uint32_t drive = 1; drive <= placement->drive_count; drive++) {
        if (map_drive_domain(map, drive) == domain) {
            placement->verdicts[drive - 1] = PLACEMENT_FAILED;
        }
    }
}

void placement_end(struct placement *placement)
{
    free(placement->verdicts);
}

static uint64_t rank_drive(const struct ec *ec, uint32_t drive, enum chunk_class class)
{
    const struct cluster_view *view = ec_view(ec);
    struct chunk_usage usage = ec_drive_usage(ec, drive);
    uint64_t rank = random_below(random_of_core(), ((uint64_t)usage.free + 1) << RANK_DRAW_BITS);

    if (ec_drive_takes_writes(ec, drive)) {
        rank |= RANK_TRUSTED;
    }
    // Reserves must be spent evenly: one drive with none left stops the mover on all.
    if (usage.free <= 2 * usage.data_reserve) {
        return (rank & RANK_TRUSTED) | (uint64_t)usage.free << RANK_DRAW_BITS | (uint16_t)rank;
    }
    rank |= RANK_ROOMY;
    // One copy of a journal at home saves a message on every commit.
    if (class == CHUNK_CLASS_JOURNAL &&
        map_drive(cluster_view_map(view), drive)->node == cluster_view_node(view)) {
        rank |= RANK_LOCAL;
    }
    return rank;
}

static void find_candidates(const struct placement *placement, const struct ec *ec,
                            struct candidate *domains)
{
    const struct cluster_map *map = cluster_view_map(ec_view(ec));

    for (uint32_t drive = 1; drive <= placement->drive_count; drive++) {
        uint8_t verdict = placement->verdicts[drive - 1];
        if (verdict == PLACEMENT_FAILED || !map_drive_is_up(map, drive) ||
            map_drive(map, drive)->state == MAP_DRIVE_REMOVED) {
            continue;
        }
        struct candidate *best = &domains[map_drive_domain(map, drive)];
        if (verdict == PLACEMENT_FULL) {
            best->has_full_drive = true;
            continue;
        }
        uint64_t rank = rank_drive(ec, drive, placement->class);
        if (best->drive == 0 || rank > best->rank) {
            best->drive = drive;
            best->rank = rank;
        }
    }
}

static struct candidate *best_candidate(struct candidate *domains, size_t count)
{
    struct candidate *best = NULL;
    for (size_t i = 0; i < count; i++) {
        if (domains[i].drive != 0 && (best == NULL || domains[i].rank > best->rank)) {
            best = &domains[i];
        }
    }
    return best;
}

// Parity is read only when something is wrong, so every drive should get its share of data.
static void shuffle(uint32_t *drives, uint32_t count)
{
    for (uint32_t i = count; i > 1; i--) {
        uint64_t other = random_below(random_of_core(), i);
        uint32_t drive = drives[i - 1];
        drives[i - 1] = drives[other];
        drives[other] = drive;
    }
}

int placement_choose(const struct placement *placement, const struct ec *ec, uint32_t fewest,
                     uint32_t most, uint32_t *drives)
{
    uint32_t domain_count = cluster_view_map(ec_view(ec))->domain_count;
    struct candidate *domains = memory_zeroed(domain_count, sizeof *domains);
    uint32_t full = 0;
    uint32_t chosen = 0;

    find_candidates(placement, ec, domains);
    for (uint32_t i = 0; i < domain_count; i++) {
        full += domains[i].drive == 0 && domains[i].has_full_drive;
    }
    while (chosen < most) {
        struct candidate *best = best_candidate(domains, domain_count);
        if (best == NULL || (chosen >= fewest && !(best->rank & RANK_TRUSTED))) {
            break;
        }
        drives[chosen++] = best->drive;
        best->drive = 0;
    }
    free(domains);

    uint32_t needed = placement->class < CHUNK_CLASS_TREE ? most : fewest;
    if (chosen < needed && full > 0 && chosen + full >= fewest) {
        return -ENOSPC;
    }
    if (chosen < fewest) {
        return -EHOSTDOWN;
    }
    shuffle(drives, chosen);
    return (int)chosen;
}
