// One core's view of the cluster: all that the data path needs from it. Only
// cluster_view_wait() blocks.
#pragma once

#include "cluster/map.h"
#include "nvme/chunk_store.h"

struct cluster_view;

// The newest map that this core has, never NULL. The pointer holds until the fiber next blocks.
// Before the node has reached the leader, it is the last map that the node stored.
const struct cluster_map *cluster_view_map(const struct cluster_view *view);

// Waits for a newer map, or for a lapsed lease to return. Returns false at the monotonic deadline.
bool cluster_view_wait(struct cluster_view *view, uint64_t deadline);

uint32_t cluster_view_node(const struct cluster_view *view);

// How long a node may stay silent before it counts as failed. Other time-outs derive from it.
uint64_t cluster_view_failure_timeout(const struct cluster_view *view);

// The epoch at which the map gives the shard to this core in this incarnation of the node, or 0.
// It is 0 for a shard that is being released.
uint32_t cluster_view_assignment(const struct cluster_view *view, uint32_t shard);

// Whether the node holds its lease at this instant. While it does, no shard that
// cluster_view_assignment() gives this core has a newer owner. Check both after reading state and
// before answering from it.
bool cluster_view_has_lease(const struct cluster_view *view);

// A drive's space, as its node last reported it: a hint, at most about a second old. A drive that
// has not reported counts as empty.
struct chunk_usage cluster_view_usage(const struct cluster_view *view, uint32_t drive);

// Tells the operator, through the leader, how a shard of this core is doing at `epoch`.
// `waiting_for` is NULL once it serves, and otherwise says what it lacks.
void cluster_view_report_shard(struct cluster_view *view, uint32_t shard, uint32_t epoch,
                               const char *waiting_for);

// How well a shard's segments are protected, by a survey of all of them: data, tree and journal.
// Sizes count the pieces' bytes on drives.
struct shard_protection {
    uint64_t map_version; // when the survey began; drives that went down later are not in it
    // How many more failure domains its worst segment can lose. Negative if one cannot be read.
    // Only pieces on drives for which map_drive_is_sound() held in that map count.
    int32_t failures_tolerated;
    uint64_t leaving_drives[4]; // bit (id % 256) is set for each leaving drive that it refers to

    uint64_t rebuild_bytes;  // on leaving drives or in the wrong domain, and now being moved
    uint64_t stranded_bytes; // the same, but with no domain or no space to go to
    uint64_t balance_bytes;  // still to be widened, or moved to emptier drives
    uint64_t rebuilt_bytes;  // done so far in this epoch, of all three kinds
};

// How far a shard has got in a round of scrubbing. The counts survive takeovers.
struct shard_scrub {
    uint64_t round;
    bool finished;
    uint64_t total_bytes;
    uint64_t checked_bytes;
    uint64_t repaired_blocks;
    uint64_t lost_blocks; // damaged beyond repair
};

// These reach the leader as cluster_view_report_shard() does, and may be called often.
void cluster_view_report_protection(struct cluster_view *view, uint32_t shard, uint32_t epoch,
                                    const struct shard_protection *protection);
void cluster_view_report_scrub(struct cluster_view *view, uint32_t shard, uint32_t epoch,
                               const struct shard_scrub *scrub);
