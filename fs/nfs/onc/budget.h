// Shares a core's fibers and memory among its connections.
//
// A connection that holds nothing waits its turn for any part of the core's budget. One that wants
// more must stay within its own limit, and leave half of the core's budget free. So a few greedy or
// stalled connections cannot keep the others from being served.
#pragma once

#include "base/sync.h"

struct onc_budget {
    uint64_t per_core;
    uint64_t per_connection;
    uint64_t available;
    struct list waiting; // of shares, in order of arrival
};

// One connection's part of a budget. Only one fiber takes from it.
struct onc_share {
    struct onc_budget *budget;
    bool one_at_a_time;
    uint64_t held;
    uint64_t wanted; // while it is in the budget's list
    struct list_link link;
    bool is_cancelled;
    struct waitlist changed;
};

struct onc_budget onc_budget(uint64_t per_core, uint64_t per_connection);

// Whether a connection that holds nothing has to wait.
bool onc_budget_is_exhausted(const struct onc_budget *budget);

// Blocks until `amount`, which is at most half of the core's budget, is granted. Returns false,
// with nothing taken, once the share is cancelled.
bool onc_share_take(struct onc_share *share, uint64_t amount);

// For a connection that has been dropped, so that it keeps no place in the queue.
void onc_share_cancel(struct onc_share *share);

void onc_share_return(struct onc_share *share, uint64_t amount);
void onc_share_wait_empty(struct onc_share *share);
