// What the shards and nodes have told this leader of their surveys and scrubs.
//
// A heartbeat carries only the reports that the leader lacks, so they are kept here for the reign.
#pragma once

#include "cluster/plan/plan.h"
#include "cluster/status.h"

struct ledger_sample {
    uint64_t at;
    uint64_t done_bytes;
};

struct ledger {
    struct shard_facts *shards; // but for `serving`
    uint64_t pending_bytes;     // to be moved, over all shards
    uint64_t done_bytes;        // since there were last none pending
    struct ledger_sample older; // the rate is taken from here to now
    struct ledger_sample newer;
};

struct ledger ledger_create(const struct cluster_map *map);
void ledger_release(struct ledger *ledger);

// Ignores a report that is not from the shard's owner at its epoch.
void ledger_file(struct ledger *ledger, const struct cluster_map *map, uint32_t node,
                 const struct heartbeat_report *report);

// Fills in the sizes, the rate and the times that follow from them.
void ledger_sum_up(const struct ledger *ledger, const struct cluster_map *map,
                   struct cluster_rebuild *rebuild);
