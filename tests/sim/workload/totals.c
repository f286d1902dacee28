#include "tests/sim/workload/totals.h"

#include <inttypes.h>
#include <stdio.h>

void totals_add(struct workload_totals *sum, const struct workload_totals *part)
{
    sum->operations += part->operations;
    sum->refusals += part->refusals;
    sum->retries += part->retries;
    sum->replays += part->replays;
    sum->waits_for_space += part->waits_for_space;
    sum->bytes_written += part->bytes_written;
    sum->episodes += part->episodes;
    sum->events += part->events;
    sum->simulated_time += part->simulated_time;
    for (size_t i = 0; i < FEAT_COUNT; i++) {
        sum->feats[i] += part->feats[i];
    }
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        sum->counts[i] += part->counts[i];
    }
}

void totals_print(const struct workload_totals *totals)
{
    printf("%" PRIu64 " operations (%" PRIu64 " refused, %" PRIu64 " retries, %" PRIu64
           " replayed, %" PRIu64 " waits for space), %" PRIu64 " MiB written, %" PRIu64
           " episodes, %" PRIu64 " events, %" PRIu64 " simulated seconds\n",
           totals->operations, totals->refusals, totals->retries, totals->replays,
           totals->waits_for_space, totals->bytes_written / MIB, totals->episodes, totals->events,
           totals->simulated_time / SECOND);
}

static bool print_path(const char *name, uint64_t count)
{
    printf("%12" PRIu64 "  %s\n", count, name);
    return count == 0;
}

size_t totals_print_paths(const struct workload_totals *totals)
{
#define FEAT_NAME(constant, name) [constant] = (name),
    static const char *const feat_names[] = {FEATS(FEAT_NAME)};
    size_t unreached = 0;
    for (enum feat feat = 0; feat < FEAT_COUNT; feat++) {
        unreached += print_path(feat_names[feat], totals->feats[feat]);
    }
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        unreached += print_path(counter_name(counter), totals->counts[counter]);
    }
    return unreached;
}
