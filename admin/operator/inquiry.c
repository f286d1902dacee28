#include "admin/operator/inquiry.h"

#include "base/clock.h"
#include "base/sync.h"

#define ANSWER_TIMEOUT (10 * SECOND)
#define NEXT_NODE_DELAY (200 * MILLISECOND)
#define STRAGGLER_PATIENCE (2 * SECOND) // for a better answer, once there is one

// From the worst to the best.
enum worth {
    WORTH_NOTHING,
    WORTH_NOT_RUNNING,
    WORTH_CUT_OFF,
    WORTH_CURRENT,
};

struct inquiry {
    const struct remote *remote;
    size_t begun;
    size_t ended;
    struct waitlist progress;
    enum worth worth;
    yyjson_doc *best;
    int status;
    struct error error;
};

static enum worth worth_of(yyjson_val *answer)
{
    if (node_phase_named(json_get_text(answer, "state")) != NODE_RUNNING) {
        return WORTH_NOT_RUNNING;
    }
    return json_get_text(answer, "leader")[0] != '\0' ? WORTH_CURRENT : WORTH_CUT_OFF;
}

// A node that is in no cluster has no certificate. Its word is taken for that and nothing else.
static int ask_uncertified(const struct inquiry *inquiry, const struct config_node *node,
                           struct remote_call *call)
{
    struct error ignored;
    call->proof = REMOTE_ANY_KEY;
    if (remote_call(inquiry->remote, node, call, &ignored) != 0) {
        return -EKEYREJECTED;
    }
    if (worth_of(call->output) != WORTH_NOT_RUNNING ||
        strcmp(json_get_text(call->output, "health"), cluster_health_name(CLUSTER_UNAVAILABLE)) !=
            0) {
        yyjson_doc_free(call->reply);
        return -EKEYREJECTED;
    }
    return 0;
}

static void ask_next(void *argument)
{
    struct inquiry *inquiry = argument;
    const struct config *config = inquiry->remote->config;
    const struct config_node *node = &config->nodes[inquiry->begun++];
    struct remote_call call = {
        .operation = OPERATION_STATUS,
        .timeout = ANSWER_TIMEOUT + 2 * MILLISECOND * config->cluster.failure_timeout_ms,
    };
    struct error error;
    int status = remote_call(inquiry->remote, node, &call, &error);
    if (status == -EKEYREJECTED) {
        status = ask_uncertified(inquiry, node, &call);
    }
    if (status == 0 && worth_of(call.output) > inquiry->worth) {
        yyjson_doc_free(inquiry->best);
        inquiry->best = call.reply;
        inquiry->worth = worth_of(call.output);
    } else if (status == 0) {
        yyjson_doc_free(call.reply);
    } else if (inquiry->status == 0 || (status == -EKEYREJECTED && inquiry->status != status)) {
        inquiry->status = status;
        inquiry->error = error;
    }
    inquiry->ended++;
    waitlist_wake_all(&inquiry->progress);
}

int inquiry_status(const struct remote *remote, yyjson_doc **status, struct error *error)
{
    struct inquiry inquiry = {.remote = remote};
    size_t count = remote->config->node_count;
    for (size_t i = 0; i < count && inquiry.worth != WORTH_CURRENT; i++) {
        fiber_spawn(ask_next, &inquiry);
        // The delay shrinks, so that a large cluster that is down does not take minutes to say so.
        waitlist_wait_until(&inquiry.progress, clock_now() + NEXT_NODE_DELAY / (1 + i));
    }
    uint64_t deadline = NEVER;
    while (inquiry.worth != WORTH_CURRENT && inquiry.ended < count && clock_now() < deadline) {
        if (inquiry.best != NULL && deadline == NEVER) {
            deadline = clock_now() + STRAGGLER_PATIENCE;
        }
        waitlist_wait_until(&inquiry.progress, deadline);
    }
    *status = inquiry.best;
    if (inquiry.best == NULL) {
        return error_set(error, inquiry.status, "none of the %zu nodes gave the status; %s", count,
                         inquiry.error.message);
    }
    return 0;
}
