#include "admin/cli/target.h"
#include "admin/operator/create.h"
#include "admin/operator/probe.h"
#include "admin/output.h"
#include "base/clock.h"
#include "config/values.h"

#define SERVE_TIMEOUT (300 * SECOND)

static int create(const struct remote *remote, void *argument, struct error *error)
{
    const struct config *config = remote->config;
    uint32_t wait_ms = *(const uint32_t *)argument;
    struct probe_goal goal = {
        .readiness = READINESS_IDLE,
        .deadline = clock_now() + wait_ms * MILLISECOND,
    };
    // Those that stay silent are named by the creation's own look.
    for (size_t i = 0; i < config->node_count && clock_now() < goal.deadline; i++) {
        probe_await(remote, &config->nodes[i], &goal);
    }
    int status = create_cluster(remote, true, error);
    if (status == 0) {
        goal.deadline = clock_now() + SERVE_TIMEOUT;
        status = probe_await_cluster(remote, NULL, goal, error);
    }
    if (status == 0) {
        output_line("Cluster %s is created, and its %zu nodes serve.", config->cluster.name,
                    config->node_count);
    }
    return status;
}

static int run_create(const struct cli_call *call, struct error *error)
{
    uint32_t wait_ms = 0;
    const char *wait = cli_value(call, "wait");
    int status = wait != NULL ? config_parse_duration(wait, &wait_ms, error) : 0;
    if (status != 0) {
        return cli_check_value(status, "wait", error);
    }
    return cli_run_on_target(call, create, &wait_ms, error);
}

const struct cli_command command_cluster_create = {
    .name = "cluster create",
    .summary = "Form the cluster from the config's nodes, once",
    .details = "It changes nothing unless every node answers and has only blank drives. It then\n"
               "certifies the nodes, has them claim their drives, and waits until they serve.\n"
               "If it is interrupted, run it again.",
    .options = {CLI_OPTIONS_TARGET,
                {"wait", "TIME", "Wait this long for nodes that are still booting, as in 10min"}},
    .run = run_create,
};
