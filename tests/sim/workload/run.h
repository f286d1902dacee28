// What the parts of a run share. All of it lives on the driver's core.
#pragma once

#include "base/sync.h"
#include "base/table.h"
#include "tests/sim/model/operation.h"
#include "tests/sim/workload/workload.h"

// The faults set the pace: clients need a permit for each operation, so that the run's operations
// gather around the moments at which things break and heal.
struct run {
    struct sim *sim;
    struct random *random;
    struct rack *rack;
    const struct rack_shape *shape;
    struct workload_options *options;
    struct workload_totals *totals;
    struct fs_handle root;
    struct tenants *tenants;
    struct harms *harms;
    bool is_long; // it has more episodes, and larger writes

    uint64_t permits;
    struct waitlist permit_given;
    uint64_t operations_running;
    struct waitlist operation_ended;
    uint32_t undrained_episodes;
    bool is_stopping; // clients finish what they have begun
    bool is_ending;   // and they will not be resumed

    // Since when the cluster has had no excuse not to serve, or NEVER.
    uint64_t must_serve_since;
    // A node that no fault touches, or 0. Clients there leave retries to their fs_client.
    uint32_t shelter;

    uint64_t ticks;
    uint64_t sessions;
    struct table inodes; // all that were ever made
};

static inline uint64_t run_below(struct run *run, uint64_t limit)
{
    return random_below(run->random, limit);
}

static inline uint64_t run_between(struct run *run, uint64_t least, uint64_t most)
{
    return least + run_below(run, most - least + 1);
}

static inline bool run_one_in(struct run *run, uint64_t odds)
{
    return run_below(run, odds) == 0;
}

// Up to `most`, with each order of magnitude as likely as another.
static inline uint64_t run_any_scale(struct run *run, uint64_t most)
{
    uint64_t bits = 64 - __builtin_clzll(most | 1);
    return run_below(run, (most >> run_below(run, bits)) + 1);
}

#define RUN_PICK(run, array) ((array)[run_below(run, ARRAY_LENGTH(array))])

// Returns an index with a chance in proportion to its weight. Some weight must not be 0.
static inline size_t run_pick_weighted(struct run *run, const uint32_t *weights, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += weights[i];
    }
    size_t index = 0;
    for (uint64_t draw = run_below(run, sum); draw >= weights[index]; index++) {
        draw -= weights[index];
    }
    return index;
}

// Gives a run a taste of its own, which leaves some things out and overdoes others.
static inline void run_pick_weights(struct run *run, uint32_t *weights, size_t count)
{
    static const uint32_t choices[] = {0, 1, 1, 4};
    for (size_t i = 0; i < count; i++) {
        weights[i] = RUN_PICK(run, choices);
    }
}

static inline void run_note(struct run *run, enum feat feat)
{
    run->totals->feats[feat]++;
}

// The stripe needs k+m, and the voters and journals 2m+1.
static inline uint32_t run_fewest_domains(const struct rack_shape *shape)
{
    return max_u64(shape->data_pieces, shape->parity_pieces + 1) + shape->parity_pieces;
}
