#include "ec/protection.h"

bool protection_uses_domain(const struct cluster_map *map, const struct segment *segment,
                            uint32_t except, uint32_t domain)
{
    for (uint32_t i = 0; i < segment_width(segment); i++) {
        uint32_t drive = segment->pieces[i].drive;
        if ((except & 1U << i) == 0 && map_drive(map, drive) != NULL &&
            map_drive_domain(map, drive) == domain) {
            return true;
        }
    }
    return false;
}

static uint32_t find_misplaced(const struct cluster_map *map, const struct segment *segment)
{
    uint32_t misplaced = 0;

    for (uint32_t i = 0; i < segment_width(segment); i++) {
        misplaced |= (uint32_t)map_drive_is_leaving(map, segment->pieces[i].drive) << i;
    }
    for (uint32_t i = 0; i < segment_width(segment); i++) {
        if ((misplaced & 1U << i) == 0 &&
            protection_uses_domain(map, segment, misplaced | 1U << i,
                                   map_drive_domain(map, segment->pieces[i].drive))) {
            misplaced |= 1U << i;
        }
    }
    return misplaced;
}

// The pieces among `pieces` that lie in the domain with the most of them.
static uint32_t largest_domain(const struct cluster_map *map, const struct segment *segment,
                               uint32_t pieces)
{
    uint32_t domains[CODE_PIECES_MAX];
    uint32_t largest = 0;

    for (uint32_t rest = pieces; rest != 0; rest &= rest - 1) {
        int piece = __builtin_ctz(rest);
        uint32_t together = 0;

        domains[piece] = map_drive_domain(map, segment->pieces[piece].drive);
        for (int other = 0; other <= piece; other++) {
            together |= (uint32_t)((pieces & 1U << other) && domains[other] == domains[piece])
                        << other;
        }
        largest = __builtin_popcount(together) > __builtin_popcount(largest) ? together : largest;
    }
    return largest;
}

struct protection protection_of(const struct cluster_map *map, const struct segment *segment)
{
    struct protection protection = {-1, .misplaced = find_misplaced(map, segment)};
    uint32_t sound = 0;
    uint32_t up = 0;

    for (uint32_t i = 0; i < segment_width(segment); i++) {
        sound |= (uint32_t)map_drive_is_sound(map, segment->pieces[i].drive) << i;
        up += map_drive_is_up(map, segment->pieces[i].drive);
    }
    protection.is_readable = up >= segment->data_pieces;
    while (__builtin_popcount(sound) >= segment->data_pieces) {
        protection.failures_tolerated++;
        sound &= ~largest_domain(map, segment, sound);
    }
    return protection;
}
