#include "fs/nfs/onc/budget.h"

struct onc_budget onc_budget(uint64_t per_core, uint64_t per_connection)
{
    return (struct onc_budget){
        .per_core = per_core,
        .per_connection = per_connection,
        .free = {.available = per_core},
    };
}

bool onc_budget_is_exhausted(const struct onc_budget *budget)
{
    return !list_is_empty(&budget->free.waiters);
}

static bool may_grow(const struct onc_share *share, uint64_t amount)
{
    const struct onc_budget *budget = share->budget;

    return !share->one_at_a_time && share->held + amount <= budget->per_connection &&
           budget->free.available >= budget->per_core / 2 + amount;
}

void onc_share_take(struct onc_share *share, uint64_t amount)
{
    if (amount == 0) {
        return;
    }
    ASSERT(amount <= share->budget->per_core / 2);
    while (share->held > 0 && !may_grow(share, amount)) {
        waitlist_wait(&share->shrunk);
    }
    semaphore_acquire(&share->budget->free, amount);
    share->held += amount;
}

void onc_share_return(struct onc_share *share, uint64_t amount)
{
    if (amount == 0) {
        return;
    }
    ASSERT(amount <= share->held);
    share->held -= amount;
    semaphore_release(&share->budget->free, amount);
    waitlist_wake_all(&share->shrunk);
}

void onc_share_wait_empty(struct onc_share *share)
{
    while (share->held > 0) {
        waitlist_wait(&share->shrunk);
    }
}
