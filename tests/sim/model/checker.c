#include "tests/sim/model/checker.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/table.h"

struct search {
    const struct round *round;
    size_t next[ROUND_CLIENTS_MAX];
    size_t depth;
    struct checker outcomes;

    // Each pair of a model and a set of finished operations is explored once.
    struct table seen;
    struct table_link **links;
    size_t link_count;

    struct error *why; // NULL unless a failure is being explained
    size_t deepest;
};

void round_clear(struct round *round)
{
    for (size_t client = 0; client < ROUND_CLIENTS_MAX; client++) {
        for (size_t i = 0; i < round->counts[client]; i++) {
            result_release(&round->operations[client][i].result);
        }
        round->counts[client] = 0;
    }
}

static void add_model(struct checker *checker, struct model *model)
{
    checker->models = memory_grow(checker->models, checker->model_count, sizeof *checker->models);
    checker->models[checker->model_count++] = model;
}

struct checker checker_create(const struct fs_attributes *top)
{
    struct checker checker = {0};
    add_model(&checker, model_create(top));
    return checker;
}

void checker_settle(struct checker *checker)
{
    while (checker->model_count > 1) {
        model_release(checker->models[--checker->model_count]);
    }
}

static bool is_first_visit(struct search *search, const struct model *model)
{
    uint64_t key = model_hash(model);
    for (size_t client = 0; client < ROUND_CLIENTS_MAX; client++) {
        key = hash_mix(key + search->next[client]);
    }
    if (table_find(&search->seen, key) != NULL) {
        return false;
    }
    search->links = memory_grow(search->links, search->link_count, sizeof *search->links);
    search->links[search->link_count] = MEMORY_NEW(struct table_link);
    table_insert(&search->seen, search->links[search->link_count++], key);
    return true;
}

static const struct operation *next_of(const struct search *search, size_t client)
{
    size_t index = search->next[client];
    return index < search->round->counts[client] ? &search->round->operations[client][index] : NULL;
}

static void explore(struct search *search, struct model *model);

// Returns whether the client's next operation fits here.
static bool try_next(struct search *search, struct model *model, size_t client)
{
    const struct operation *operation = next_of(search, client);
    bool explains = search->why != NULL && search->depth >= search->deepest;
    struct model *after = model_step(model, operation, explains ? search->why : NULL);
    if (after == NULL) {
        if (explains) {
            search->deepest = search->depth;
            error_prefix(search->why, -EINVAL, "%s", operation_describe(operation).text);
        }
        return false;
    }
    search->next[client]++;
    search->depth++;
    explore(search, after);
    search->depth--;
    search->next[client]--;
    model_release(after);
    return true;
}

static void explore(struct search *search, struct model *model)
{
    if (!is_first_visit(search, model)) {
        return;
    }
    uint64_t first_end = UINT64_MAX;
    for (size_t client = 0; client < ROUND_CLIENTS_MAX; client++) {
        const struct operation *operation = next_of(search, client);
        first_end = operation != NULL ? min_u64(first_end, operation->ended) : first_end;
    }
    if (first_end == UINT64_MAX) {
        add_model(&search->outcomes, model_share(model));
        return;
    }

    // An operation that changes nothing loses nothing by going as soon as it fits.
    size_t changers[ROUND_CLIENTS_MAX];
    size_t changer_count = 0;
    for (size_t client = 0; client < ROUND_CLIENTS_MAX; client++) {
        const struct operation *operation = next_of(search, client);
        if (operation == NULL || operation->started > first_end) {
            continue;
        }
        if (operation_is_change(operation) && operation->result.status == 0) {
            changers[changer_count++] = client;
        } else if (try_next(search, model, client)) {
            return;
        }
    }
    for (size_t i = 0; i < changer_count; i++) {
        try_next(search, model, changers[i]);
    }
}

static struct checker find_outcomes(const struct checker *checker, const struct round *round,
                                    struct error *why)
{
    struct search search = {.round = round, .why = why};
    for (size_t i = 0; i < checker->model_count; i++) {
        explore(&search, checker->models[i]);
    }
    for (size_t i = 0; i < search.link_count; i++) {
        free(search.links[i]);
    }
    free(search.links);
    table_destroy(&search.seen);
    return search.outcomes;
}

static void log_round(const struct round *round)
{
    for (size_t client = 0; client < ROUND_CLIENTS_MAX; client++) {
        for (size_t i = 0; i < round->counts[client]; i++) {
            const struct operation *operation = &round->operations[client][i];
            log_info("client %zu, ticks %" PRIu64 " to %" PRIu64 ": %s", client, operation->started,
                     operation->ended, operation_describe(operation).text);
        }
    }
}

bool checker_accept(struct checker *checker, const struct round *round, struct error *why)
{
    struct checker outcomes = find_outcomes(checker, round, NULL);
    if (outcomes.model_count == 0) {
        free(find_outcomes(checker, round, why).models);
        log_round(round);
        return false;
    }
    checker_settle(checker);
    model_release(checker->models[0]);
    free(checker->models);
    *checker = outcomes;
    return true;
}
