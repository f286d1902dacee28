// Every period of this folder, derived from the failure time-out. docs/cluster.md argues them.
#pragma once

#include "base/common.h"

struct periods {
    uint64_t failure;  // a node that is silent for this long is down
    uint64_t lease;    // a lease lasts this long from its request
    uint64_t election; // a voter that hears no leader stands after one to two of these
    uint64_t beat;     // between the leader's rounds, and so between heartbeats
    uint64_t retry;    // between attempts to find the leader
};

static inline struct periods periods_of(uint64_t failure_timeout)
{
    return (struct periods){
        .failure = failure_timeout,
        .lease = failure_timeout / 2,
        .election = failure_timeout / 3,
        .beat = failure_timeout / 10,
        .retry = failure_timeout / 40,
    };
}

// How long after a revocation a lease may still seem to hold, on a clock that is up to a tenth
// slower than ours.
static inline uint64_t periods_revocation_wait(uint32_t lease_ms)
{
    return lease_ms * MILLISECOND + lease_ms * MILLISECOND / 10;
}
