// What only the leader can say of the cluster's state. status.c draws the conclusions.
#pragma once

#include "cluster/probe/probe.h"
#include "cluster/status.h"

#define FINDINGS_TEXT_BYTES 320

struct member;

struct findings {
    bool *heard; // lately, of node `id` at `id - 1`
    uint32_t shards_serving;
    uint32_t failures_tolerated;
    bool is_readable;
    char shard_text[FINDINGS_TEXT_BYTES];      // on one shard that does not serve
    char protection_text[FINDINGS_TEXT_BYTES]; // on why fewer than m failures are tolerated
    char link_text[PROBE_TEXT_BYTES];
    struct cluster_rebuild rebuild;
    struct cluster_scrub scrub;
};

// Call it during a reign. The findings go with the committed map.
struct slice findings_encode(const struct member *member);

// The caller frees `heard` whether or not this succeeds.
bool findings_decode(struct wire_reader *reader, const struct cluster_map *map,
                     struct findings *findings);
