#include "admin/operator/inquiry.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/sync.h"

#define ANSWER_TIMEOUT (10 * SECOND)
#define NEXT_NODE_DELAY (200 * MILLISECOND)
#define STRAGGLER_PATIENCE (2 * SECOND) // for a better answer, once there is one
#define ELECTION_PATIENCE_TIMEOUTS 3

// From the worst to the best.
enum worth {
    WORTH_NOTHING,
    WORTH_NOT_RUNNING,
    WORTH_CUT_OFF,
    WORTH_CURRENT,
};

struct inquiry {
    const struct remote *remote;
    size_t users; // the caller, and the calls that have not ended
    size_t begun;
    size_t ended;
    struct waitlist progress;
    enum worth worth;
    yyjson_doc *best;
    int status;
    struct error error;
};

static void release(struct inquiry *inquiry)
{
    if (--inquiry->users == 0) {
        yyjson_doc_free(inquiry->best);
        free(inquiry);
    }
}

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
    if (status == 0 && strcmp(json_get_text(call.output, "node"), node->name) != 0) {
        yyjson_doc_free(call.reply);
        status = error_set(&error, -EPROTO, "%s answers under another name", node->name);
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
    release(inquiry);
}

static void await_answers(struct inquiry *inquiry)
{
    size_t count = inquiry->remote->config->node_count;
    for (size_t i = 0; i < count && inquiry->worth != WORTH_CURRENT; i++) {
        inquiry->users++;
        fiber_spawn(ask_next, inquiry);
        // The delay shrinks, so that a large cluster that is down does not take minutes to say so.
        waitlist_wait_until(&inquiry->progress, clock_now() + NEXT_NODE_DELAY / (1 + i));
    }
    uint64_t deadline = NEVER;
    while (inquiry->worth != WORTH_CURRENT && inquiry->ended < count && clock_now() < deadline) {
        if (inquiry->best != NULL && deadline == NEVER) {
            deadline = clock_now() + STRAGGLER_PATIENCE;
        }
        waitlist_wait_until(&inquiry->progress, deadline);
    }
}

int inquiry_status(const struct remote *remote, yyjson_doc **status, struct error *error)
{
    struct inquiry *inquiry = MEMORY_NEW(struct inquiry);
    *inquiry = (struct inquiry){.remote = remote, .users = 1};
    await_answers(inquiry);
    *status = inquiry->best;
    inquiry->best = NULL;
    int result = 0;
    if (*status == NULL) {
        result = error_set(error, inquiry->status, "none of the %zu nodes gave the status; %s",
                           remote->config->node_count, inquiry->error.message);
    }
    release(inquiry);
    return result;
}

int inquiry_current(const struct remote *remote, yyjson_doc **status, struct error *error)
{
    uint64_t failure_timeout = remote->config->cluster.failure_timeout_ms * MILLISECOND;
    uint64_t deadline = clock_now() + ELECTION_PATIENCE_TIMEOUTS * failure_timeout;
    for (;;) {
        int result = inquiry_status(remote, status, error);
        yyjson_val *answer = yyjson_doc_get_root(*status);
        enum worth worth = worth_of(answer);
        if (result != 0 || worth == WORTH_CURRENT) {
            return result;
        }
        error_set(error, -EAGAIN, "%s; %s is waiting for %s",
                  worth == WORTH_CUT_OFF ? "the cluster has no leader" : "no node is running",
                  json_get_text(answer, "node"), json_get_text(answer, "waiting_for"));
        yyjson_doc_free(*status);
        *status = NULL;
        if (worth != WORTH_CUT_OFF || clock_now() >= deadline) {
            return -EAGAIN;
        }
        fiber_sleep(failure_timeout / 4);
    }
}

const struct config_node *inquiry_speaker(const struct remote *remote, yyjson_val *status)
{
    return config_node_named(remote->config, json_get_text(status, "node"));
}

int inquiry_change(const struct remote *remote, enum operation_id operation, struct json input,
                   const char *key, uint32_t *number, struct error *error)
{
    yyjson_doc *answer = NULL;
    int status = inquiry_current(remote, &answer, error);
    if (status != 0) {
        json_destroy(input);
        return status;
    }
    struct remote_call call = {.operation = operation};
    status = remote_change(remote, inquiry_speaker(remote, yyjson_doc_get_root(answer)), &call,
                           input, error);
    *number = json_get_number(call.output, key);
    yyjson_doc_free(call.reply);
    yyjson_doc_free(answer);
    return status;
}

yyjson_val *inquiry_node(yyjson_val *status, uint32_t id)
{
    JSON_FOR_EACH (node, yyjson_obj_get(status, "nodes")) {
        if (json_get_number(node, "id") == id) {
            return node;
        }
    }
    return NULL;
}

// The newest, since one that is being replaced shares its name with its successor.
yyjson_val *inquiry_node_named(yyjson_val *status, const char *name)
{
    yyjson_val *found = NULL;
    JSON_FOR_EACH (node, yyjson_obj_get(status, "nodes")) {
        found = strcmp(json_get_text(node, "name"), name) == 0 ? node : found;
    }
    return found;
}

yyjson_val *inquiry_drive(yyjson_val *status, uint32_t id, yyjson_val **node)
{
    JSON_FOR_EACH (holder, yyjson_obj_get(status, "nodes")) {
        JSON_FOR_EACH (drive, yyjson_obj_get(holder, "drives")) {
            if (json_get_number(drive, "id") != id) {
                continue;
            }
            if (node != NULL) {
                *node = holder;
            }
            return drive;
        }
    }
    return NULL;
}
