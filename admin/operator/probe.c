#include "admin/operator/probe.h"

#include "admin/output.h"
#include "base/clock.h"
#include "base/fiber.h"

#define CALL_TIMEOUT (5 * SECOND)
#define PAUSE_MIN (2 * MILLISECOND)
#define PAUSE_MAX (200 * MILLISECOND)
#define PROGRESS_PERIOD (3 * SECOND)
#define HEALTHY_PATIENCE_TIMEOUTS 5 // failure time-outs

static enum readiness readiness_of(enum node_phase phase, const char *health)
{
    if (phase != NODE_RUNNING) {
        return phase == NODE_STARTING ? READINESS_STARTING : READINESS_IDLE;
    }
    if (strcmp(health, cluster_health_name(CLUSTER_HEALTHY)) == 0) {
        return READINESS_HEALTHY;
    }
    return strcmp(health, cluster_health_name(CLUSTER_DEGRADED)) == 0 ? READINESS_SERVING
                                                                      : READINESS_RUNNING;
}

static struct probe probe_once(const struct remote *remote, const struct config_node *node)
{
    struct probe probe = {.readiness = READINESS_SILENT};
    struct remote_call call = {
        .operation = OPERATION_HEALTH,
        .proof = REMOTE_PLAIN,
        .timeout = CALL_TIMEOUT,
    };
    if (remote_call(remote, node, &call, &probe.why) == 0) {
        probe.phase = node_phase_named(json_get_text(call.output, "state"));
        probe.readiness = readiness_of(probe.phase, json_get_text(call.output, "health"));
        error_set(&probe.why, -EAGAIN, "waiting for %s", json_get_text(call.output, "waiting_for"));
        remote_blame(node, -EAGAIN, &probe.why);
        yyjson_doc_free(call.reply);
    }
    return probe;
}

struct probe probe_await(const struct remote *remote, const struct config_node *node,
                         const struct probe_goal *goal)
{
    uint64_t begun_at = clock_now();
    uint64_t told_at = begun_at;
    for (;;) {
        struct probe probe = probe_once(remote, node);
        uint64_t now = clock_now();
        if (probe.readiness >= goal->readiness || probe.readiness == READINESS_IDLE ||
            (probe.readiness == READINESS_SILENT && goal->is_gone != NULL &&
             goal->is_gone(goal->context, node, &probe.why)) ||
            now >= goal->deadline) {
            return probe;
        }
        if (now - told_at >= PROGRESS_PERIOD) {
            output_note("%s", probe.why.message);
            told_at = now;
        }
        // The pause adds a few percent to a wait of any length.
        fiber_sleep(min_u64(PAUSE_MIN + (now - begun_at) / 32, PAUSE_MAX));
    }
}

void probe_await_healthy(const struct remote *remote, const struct config_node *node)
{
    uint64_t failure_timeout = remote->config->cluster.failure_timeout_ms * MILLISECOND;
    struct probe_goal goal = {
        .readiness = READINESS_HEALTHY,
        .deadline = clock_now() + HEALTHY_PATIENCE_TIMEOUTS * failure_timeout,
    };
    struct probe probe = probe_await(remote, node, &goal);
    if (probe.readiness < READINESS_HEALTHY) {
        output_note("warning: the cluster is not healthy: %s", probe.why.message);
    }
}

int probe_await_cluster(const struct remote *remote, const bool *skipped, struct probe_goal goal,
                        struct error *error)
{
    const struct config *config = remote->config;
    bool is_whole = true;
    goal.readiness = READINESS_SERVING;
    for (size_t i = 0; i < config->node_count; i++) {
        if (skipped != NULL && skipped[i]) {
            is_whole = false;
            continue;
        }
        struct probe probe = probe_await(remote, &config->nodes[i], &goal);
        if (probe.readiness < READINESS_SERVING) {
            return error_set(error, -ETIMEDOUT, "the cluster does not serve: %s",
                             probe.why.message);
        }
    }
    if (is_whole) {
        probe_await_healthy(remote, &config->nodes[0]);
    }
    return 0;
}
