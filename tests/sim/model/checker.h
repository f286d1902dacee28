// Checks that concurrent operations are linearizable: that they could have happened one at a time,
// each at some instant between its start and its end, with the results that they had.
//
// Operations come in short rounds that do not overlap. The checker tries every order of a round,
// and keeps every model that the round can have left, for later results to choose among.
#pragma once

#include "tests/sim/model/model.h"

#define ROUND_CLIENTS_MAX 4
#define ROUND_OPERATIONS_MAX 8 // of each client

// A client's operations happen in the order in which they stand.
struct round {
    struct operation operations[ROUND_CLIENTS_MAX][ROUND_OPERATIONS_MAX];
    size_t counts[ROUND_CLIENTS_MAX];
};

// Releases the results, and leaves the round empty.
void round_clear(struct round *round);

struct checker {
    struct model **models; // never empty
    size_t model_count;
};

struct checker checker_create(const struct fs_attributes *top);

// Returns false if no order explains the round. It then logs the round, says where the order that
// got furthest failed, and leaves the models as they were.
bool checker_accept(struct checker *checker, const struct round *round, struct error *why);

// Keeps one model. Call it after everything has been read, when those left cannot be told apart.
void checker_settle(struct checker *checker);
