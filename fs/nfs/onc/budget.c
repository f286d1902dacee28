#include "fs/nfs/onc/budget.h"

struct onc_budget onc_budget(uint64_t per_core, uint64_t per_connection)
{
    return (struct onc_budget){
        .per_core = per_core,
        .per_connection = per_connection,
        .available = per_core,
    };
}

bool onc_budget_is_exhausted(const struct onc_budget *budget)
{
    return !list_is_empty(&budget->waiting);
}

static void grant_waiting(struct onc_budget *budget)
{
    while (!list_is_empty(&budget->waiting)) {
        struct onc_share *share = CONTAINER_OF(budget->waiting.first, struct onc_share, link);
        if (share->wanted > budget->available) {
            return;
        }
        list_remove(&budget->waiting, &share->link);
        budget->available -= share->wanted;
        share->held += share->wanted;
        share->wanted = 0;
        waitlist_wake_all(&share->changed);
    }
}

static bool may_grow(const struct onc_share *share, uint64_t amount)
{
    const struct onc_budget *budget = share->budget;

    return !share->one_at_a_time && share->held + amount <= budget->per_connection &&
           budget->available >= budget->per_core / 2 + amount;
}

bool onc_share_take(struct onc_share *share, uint64_t amount)
{
    struct onc_budget *budget = share->budget;

    ASSERT(amount <= budget->per_core / 2);
    while (amount > 0 && !share->is_cancelled && share->held > 0 && !may_grow(share, amount)) {
        waitlist_wait(&share->changed);
    }
    if (amount == 0 || share->is_cancelled) {
        return !share->is_cancelled;
    }

    share->wanted = amount;
    list_append(&budget->waiting, &share->link);
    grant_waiting(budget);
    while (share->wanted > 0 && !share->is_cancelled) {
        waitlist_wait(&share->changed);
    }
    if (share->wanted == 0) {
        return true;
    }
    list_remove(&budget->waiting, &share->link);
    share->wanted = 0;
    grant_waiting(budget);
    return false;
}

void onc_share_cancel(struct onc_share *share)
{
    share->is_cancelled = true;
    waitlist_wake_all(&share->changed);
}

void onc_share_return(struct onc_share *share, uint64_t amount)
{
    if (amount == 0) {
        return;
    }
    ASSERT(amount <= share->held);
    share->held -= amount;
    share->budget->available += amount;
    grant_waiting(share->budget);
    waitlist_wake_all(&share->changed);
}

void onc_share_wait_empty(struct onc_share *share)
{
    while (share->held > 0) {
        waitlist_wait(&share->changed);
    }
}
