// Holds the cluster to what it says of itself.
#pragma once

#include "tests/sim/workload/victims.h"

typedef bool (*oracle_condition)(const struct cluster_status *status, const void *argument);

// Asks until a leader's status meets the condition, and returns its `failures_tolerated`. Fails the
// run, naming `what` it waited for, after two simulated minutes.
uint32_t oracle_await(struct run *run, const char *what, oracle_condition condition,
                      const void *argument);

// At once cuts the power of as many domains as `claim`, reads everything, and mends. It picks no
// domain in `hurt`, since those have less to lose.
void oracle_test_claim(struct run *run, uint32_t claim, struct victims hurt);

// Runs a whole round of scrubbing, which must find nothing beyond repair.
void oracle_scrub(struct run *run);

// `weft fs check` must find nothing. All nodes must be up.
void oracle_check_namespace(struct run *run);
