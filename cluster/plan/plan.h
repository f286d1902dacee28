// The leader's decisions. Each edits a copy of the committed map, from that map and the facts
// alone. None blocks or remembers, so a new leader carries on where the last one stopped.
#pragma once

#include "base/error.h"
#include "cluster/changes.h"
#include "cluster/heartbeat.h"

struct node_facts {
    // Its last in this reign, if the map shows that incarnation up. Otherwise NULL.
    const struct heartbeat *heartbeat;
    bool fresh; // it was heard from lately
    struct shard_scrub scrub;
};

struct shard_facts {
    bool serving;            // at its current epoch
    uint32_t surveyed_epoch; // in which `protection` was reported; 0 if it was not in this reign
    struct shard_protection protection;
    struct shard_scrub scrub;
};

// What the leader knows beyond the map. Node and drive `id` are at `id - 1`.
struct facts {
    struct node_facts *nodes;
    struct shard_facts *shards;
    const struct chunk_usage *usage;
    uint32_t leader;
    uint64_t wall;
    uint64_t grace_period;
    uint64_t scrub_period;
    // Time enough for shards to survey a failure, and for their reports to arrive.
    uint64_t survey_period;
    bool reign_is_young; // younger than that
    bool offer_is_stale; // a seat that was offered should have been taken by now
};

// ---- drives.c

// Sets where each drive is, and its state.
void plan_drives(struct cluster_map *map, const struct facts *facts);

// Removes the drives and nodes that the operator wants out, once nothing refers to them.
void plan_removals(struct cluster_map *map, const struct facts *facts);

// Records in each drive what `after`, as the next version, does to it. Every change needs this.
void plan_stamp_drives(const struct cluster_map *before, struct cluster_map *after);

// Starts or continues a grace period, and returns how much of it has passed.
uint64_t plan_time_away(uint64_t *since, const struct facts *facts);

// The domains that can take new pieces.
uint32_t plan_working_domains(const struct cluster_map *map);

// ---- journals.c

// Handovers stall a shard for a moment, so planned ones go a few at a time.
static inline uint32_t plan_moves_max(const struct cluster_map *map)
{
    return max_u64(2, map->shard_count / 16);
}

static inline bool plan_is_moving(const struct map_shard *shard)
{
    return shard->releasing || shard->next_journal_set_size > 0;
}

uint32_t plan_count_moving(const struct cluster_map *map);

// Makes the next set the set, for shards that serve from it.
void plan_finish_journal_moves(struct cluster_map *map, const struct facts *facts);

// Gives a better set to shards that have just been handed over, and has others that need one
// released. It follows placement_plan().
void plan_journal_moves(const struct cluster_map *before, struct cluster_map *map,
                        const struct facts *facts);

// ---- homes.c

// Evens out the shards' homes over the nodes in service. placement_plan() then moves the shards.
void plan_homes(struct cluster_map *map, const struct facts *facts);

// ---- voters.c

// Takes at most one step towards 2m+1 working voters in distinct domains. Returns 0 or, if the step
// is to remove the leader, the voter that should lead instead.
uint32_t plan_voters(struct cluster_map *map, const struct facts *facts);

// How many domains can fail and leave a quorum of voters that were heard from lately.
int32_t plan_spare_voters(const struct cluster_map *map, const struct facts *facts);

// ---- tolerance.c

// How many more domains the data and the journal sets can lose. It is never more than is true.
struct tolerance {
    int32_t domains;
    bool is_readable; // nothing is known to be out of reach
    bool is_known;    // no shard that was impaired has yet to report
    uint32_t worst_shard;
};

// With `doubts_the_silent`, a node counts as down as soon as it is not fresh.
struct tolerance plan_tolerance(const struct cluster_map *map, const struct facts *facts,
                                bool doubts_the_silent);

// Records which shards are impaired, so that a new leader does not take them for whole.
void plan_impairments(struct cluster_map *map, const struct facts *facts);

// ---- scrub.c

struct cluster_scrub;

void plan_scrub_progress(const struct cluster_map *map, const struct facts *facts,
                         struct cluster_scrub *progress);
void plan_start_scrub(struct cluster_map *map, const struct facts *facts, bool urgent);

// Ends a round that all have finished, and begins one that is due.
void plan_scrub(struct cluster_map *map, const struct facts *facts);

// ---- edits.c

// Makes an operator's change, which `request` names, or refuses it as cluster_change() says. After
// a refusal the map is of no further use.
int plan_edit(struct cluster_map *map, const struct facts *facts,
              const struct cluster_change *change, uint64_t request, struct error *error);

// ---- room.c

// Refuses a change after which the rest could not hold the stripe, the voters or the data.
int plan_check_room(const struct cluster_map *before, const struct cluster_map *after,
                    const struct facts *facts, struct error *error);
