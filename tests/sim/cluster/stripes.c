#include "tests/sim/cluster/stripes.h"

#include "base/memory.h"

#define WIDTH_MAX (MAP_DATA_PIECES_MAX + MAP_PARITY_PIECES_MAX)

struct stripes {
    uint32_t shard_count;
    uint32_t width;
    uint32_t drives[FLEET_SHARDS_MAX][STRIPES_PER_SHARD][WIDTH_MAX];
};

// What a core remembers of a shard in one epoch.
struct tenure {
    uint32_t epoch;
    struct shard_protection protection;
    struct shard_scrub scrub;
};

static uint32_t pieces_in(const struct cluster_map *map, const uint32_t *drives, uint32_t width,
                          uint32_t domain)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < width; i++) {
        count += map_drive_domain(map, drives[i]) == domain;
    }
    return count;
}

// Returns a drive that can take the piece at `place`, or 0.
static uint32_t find_drive(const struct cluster_map *map, const uint32_t *drives, uint32_t width,
                           uint32_t place, uint32_t first)
{
    for (uint32_t i = 0; i < map->drive_count; i++) {
        uint32_t id = (first + i) % map->drive_count + 1;
        uint32_t domain = map_drive_domain(map, id);
        uint32_t own = map_drive_domain(map, drives[place]) == domain;
        if (map_drive_is_up(map, id) && !map_drive_is_leaving(map, id) &&
            pieces_in(map, drives, width, domain) == own) {
            return id;
        }
    }
    return 0;
}

struct stripes *stripes_create(const struct cluster_map *map)
{
    struct stripes *stripes = MEMORY_NEW(struct stripes);
    stripes->shard_count = map->shard_count;
    stripes->width = map->data_pieces + map->parity_pieces;
    for (uint32_t n = 0; n < map->shard_count * STRIPES_PER_SHARD; n++) {
        uint32_t *drives = stripes->drives[n / STRIPES_PER_SHARD][n % STRIPES_PER_SHARD];
        uint32_t count = 0;
        for (uint32_t i = n; count < stripes->width; i++) {
            uint32_t id = i % map->drive_count + 1;
            if (pieces_in(map, drives, count, map_drive_domain(map, id)) == 0) {
                drives[count++] = id;
            }
        }
    }
    return stripes;
}

struct stripes *stripes_copy(const struct stripes *stripes)
{
    return memory_duplicate(stripes, sizeof *stripes);
}

// The domains with the most pieces fail first.
static int32_t tolerance_of(const struct cluster_map *map, const uint32_t *drives, uint32_t width)
{
    int32_t pieces[FLEET_NODES_MAX] = {0};
    int32_t spare = -(int32_t)map->data_pieces;
    for (uint32_t i = 0; i < width; i++) {
        if (map_drive_is_sound(map, drives[i])) {
            pieces[map_drive_domain(map, drives[i])]++;
            spare++;
        }
    }
    int32_t domains = -1;
    for (; spare >= 0; domains++) {
        int32_t *most = pieces;
        for (int32_t *count = pieces; count < pieces + FLEET_NODES_MAX; count++) {
            most = *count > *most ? count : most;
        }
        spare -= *most;
        *most = 0;
    }
    return domains;
}

int32_t stripes_tolerance(const struct stripes *stripes, const struct cluster_map *map)
{
    int32_t least = (int32_t)map->parity_pieces;
    for (uint32_t n = 0; n < stripes->shard_count * STRIPES_PER_SHARD; n++) {
        const uint32_t *drives = stripes->drives[n / STRIPES_PER_SHARD][n % STRIPES_PER_SHARD];
        int32_t tolerance = tolerance_of(map, drives, stripes->width);
        least = tolerance < least ? tolerance : least;
    }
    return least;
}

uint32_t stripes_pieces_on(const struct stripes *stripes, uint32_t drive)
{
    uint32_t count = 0;
    for (uint32_t n = 0; n < stripes->shard_count * STRIPES_PER_SHARD; n++) {
        for (uint32_t i = 0; i < stripes->width; i++) {
            count += stripes->drives[n / STRIPES_PER_SHARD][n % STRIPES_PER_SHARD][i] == drive;
        }
    }
    return count;
}

// Counts one segment into the survey. Moves a piece of it if `*may_move`, which it then clears.
static void tend_segment(const struct cluster_map *map, uint32_t *drives, uint32_t width,
                         struct shard_protection *survey, bool *may_move)
{
    int32_t tolerance = tolerance_of(map, drives, width);
    if (tolerance < survey->failures_tolerated) {
        survey->failures_tolerated = tolerance;
    }
    for (uint32_t i = 0; i < width; i++) {
        if (map_drive_is_leaving(map, drives[i])) {
            survey->leaving_drives[drives[i] % 256 / 64] |= (uint64_t)1 << drives[i] % 64;
        } else if (pieces_in(map, drives, i, map_drive_domain(map, drives[i])) == 0) {
            continue;
        }
        uint32_t target = tolerance >= 0 ? find_drive(map, drives, width, i, drives[0] + i) : 0;
        *(target != 0 ? &survey->rebuild_bytes : &survey->stranded_bytes) += STRIPES_PIECE_BYTES;
        if (target != 0 && *may_move) {
            drives[i] = target;
            survey->rebuilt_bytes += STRIPES_PIECE_BYTES;
            *may_move = false;
        }
    }
}

static void tend_shard(struct fleet_core *core, uint32_t shard, struct tenure *tenure)
{
    struct fleet *fleet = core->node->fleet;
    const struct cluster_map *map = cluster_view_map(core->view);
    struct shard_protection survey = {
        .map_version = map->version,
        .failures_tolerated = (int32_t)map->parity_pieces,
        .rebuilt_bytes = tenure->protection.rebuilt_bytes,
    };
    bool may_move = !fleet->rebuild_is_paused;
    for (uint32_t i = 0; i < STRIPES_PER_SHARD; i++) {
        tend_segment(map, fleet->stripes->drives[shard][i], fleet->stripes->width, &survey,
                     &may_move);
    }
    const struct shard_protection *last = &tenure->protection;
    if (survey.map_version != last->map_version || survey.rebuilt_bytes != last->rebuilt_bytes ||
        survey.rebuild_bytes != last->rebuild_bytes) {
        tenure->protection = survey;
        cluster_view_report_protection(core->view, shard, tenure->epoch, &survey);
    }
}

// Returns whether there is news. Each scrub repairs one block.
static bool advance_scrub(struct shard_scrub *scrub, uint64_t round)
{
    if (scrub->round != round) {
        *scrub = (struct shard_scrub){.round = round, .total_bytes = STRIPES_SCRUB_TICKS * MIB};
    }
    if (round == 0 || scrub->finished) {
        return false;
    }
    scrub->checked_bytes += MIB;
    scrub->finished = scrub->checked_bytes == scrub->total_bytes;
    scrub->repaired_blocks = scrub->finished;
    return true;
}

void stripes_run(void *argument)
{
    struct fleet_core *core = argument;
    struct fleet *fleet = core->node->fleet;
    struct tenure *tenures = memory_zeroed(fleet->stripes->shard_count, sizeof *tenures);
    struct shard_scrub drives_scrub = {0};
    for (;;) {
        fiber_sleep(STRIPES_TICK);
        uint64_t round = cluster_view_map(core->view)->scrub_round;
        if (core == core->node->cores && advance_scrub(&drives_scrub, round)) {
            member_report_scrub(core->node->member, &drives_scrub);
        }
        for (uint32_t shard = 0; shard < fleet->stripes->shard_count; shard++) {
            struct tenure *tenure = &tenures[shard];
            uint32_t epoch = cluster_view_assignment(core->view, shard);
            if (epoch == 0 || !cluster_view_has_lease(core->view) || fleet->surveys_are_paused) {
                continue;
            }
            if (tenure->epoch != epoch) {
                *tenure = (struct tenure){.epoch = epoch};
            }
            tend_shard(core, shard, tenure);
            if (advance_scrub(&tenure->scrub, round)) {
                tenure->scrub.lost_blocks = shard == 0 ? fleet->lost_blocks : 0;
                cluster_view_report_scrub(core->view, shard, epoch, &tenure->scrub);
            }
        }
    }
}
