#include "admin/local/local.h"

#include "admin/local/process.h"
#include "admin/operator/create.h"
#include "admin/operator/probe.h"
#include "admin/output.h"
#include "base/clock.h"

#define SERVE_TIMEOUT (60 * SECOND)

struct launch {
    struct site site;
    bool started[CONFIG_NODES_MAX]; // by this command
    bool absent[CONFIG_NODES_MAX];  // not running, and not waited for
    const struct config_node *only; // the node of `local start`
};

static bool is_gone(void *context, const struct config_node *node, struct error *why)
{
    const struct site *site = context;
    if (process_is_alive(site, node)) {
        return false;
    }
    process_explain_end(site, node, why);
    return true;
}

static struct probe_goal goal_of(struct launch *launch, enum readiness readiness)
{
    return (struct probe_goal){readiness, clock_now() + SERVE_TIMEOUT, is_gone, &launch->site};
}

static size_t count_alive(const struct site *site)
{
    size_t count = 0;
    for (size_t i = 0; i < site->config->node_count; i++) {
        count += process_is_alive(site, &site->config->nodes[i]);
    }
    return count;
}

// Starts the processes that are wanted and not alive, and then runs `job`.
static int launch_and(struct launch *launch, remote_job job, struct error *error)
{
    const struct site *site = &launch->site;
    int status = site_enter_network(site, count_alive(site) == 0, error);
    for (size_t i = 0; i < site->config->node_count && status == 0; i++) {
        const struct config_node *node = &site->config->nodes[i];
        if ((launch->only == NULL || launch->only == node) && !process_is_alive(site, node)) {
            launch->started[i] = true;
            status = process_start(site, node, error);
        }
    }
    if (status == 0) {
        status = remote_run(site->config, site_path(site, SITE_CREDENTIAL_DIRECTORY).text, job,
                            launch, error);
    }
    struct error ignored;
    if (status != 0 && process_kill(site, launch->started, &ignored) == 0 &&
        count_alive(site) == 0) {
        site_remove_network(site, &ignored);
    }
    return status;
}

// ---- All nodes

static int form(const struct remote *remote, struct launch *launch, struct error *error)
{
    struct probe_goal goal = goal_of(launch, READINESS_IDLE);
    for (size_t i = 0; i < remote->config->node_count; i++) {
        struct probe probe = probe_await(remote, &remote->config->nodes[i], &goal);
        if (probe.readiness < READINESS_IDLE) {
            return error_set(error, -EIO, "%s", probe.why.message);
        }
    }
    int status = create_cluster(remote, false, error);
    return status == 0 || status == -EALREADY ? site_mark_created(&launch->site, error) : status;
}

// The cluster may well serve without a node that cannot run.
static int find_absent(const struct remote *remote, struct launch *launch, struct error *error)
{
    const struct config *config = remote->config;
    struct probe_goal goal = goal_of(launch, READINESS_RUNNING);
    size_t count = 0;
    for (size_t i = 0; i < config->node_count; i++) {
        struct probe probe = probe_await(remote, &config->nodes[i], &goal);
        if (probe.readiness < READINESS_RUNNING) {
            output_note("warning: %s", probe.why.message);
            launch->absent[i] = true;
            count++;
        }
    }
    if (count > config->cluster.stripe.parity_pieces) {
        return error_set(error, -EIO, "%zu nodes cannot run, and the cluster survives losing %u",
                         count, config->cluster.stripe.parity_pieces);
    }
    return 0;
}

static int await_all(const struct remote *remote, void *argument, struct error *error)
{
    struct launch *launch = argument;
    int status = site_is_created(&launch->site) ? find_absent(remote, launch, error)
                                                : form(remote, launch, error);
    if (status != 0) {
        return status;
    }
    return probe_await_cluster(remote, launch->absent, goal_of(launch, READINESS_SERVING), error);
}

int local_up(const char *directory, const struct local_shape *shape, struct error *error)
{
    struct launch launch = {0};
    int status = site_open(directory, shape, SITE_EXCLUSIVE, &launch.site, error);
    if (status == 0 && !site_is_created(&launch.site)) {
        status = site_provision(&launch.site, error);
    }
    if (status == 0) {
        status = site_write_environment(&launch.site, error);
    }
    if (status == 0) {
        status = launch_and(&launch, await_all, error);
    }
    site_close(&launch.site);
    return status;
}

int local_down(const char *directory, struct error *error)
{
    struct site site;
    bool all[CONFIG_NODES_MAX];
    memset(all, true, sizeof all);
    int status = site_open(directory, NULL, SITE_EXCLUSIVE, &site, error);
    if (status == 0) {
        status = process_kill(&site, all, error);
    }
    if (status == 0) {
        status = site_remove_network(&site, error);
    }
    site_close(&site);
    return status;
}

// ---- One node

static int open_for_node(const char *directory, uint32_t number, enum site_access sharing,
                         struct site *site, struct error *error)
{
    int status = site_open(directory, NULL, sharing, site, error);
    if (status == 0 && (number == 0 || number > site->config->node_count)) {
        return error_set(error, -ERANGE, "there is no node %u; the nodes are 1 to %zu", number,
                         site->config->node_count);
    }
    return status;
}

int local_kill(const char *directory, uint32_t number, struct error *error)
{
    struct site site;
    int status = open_for_node(directory, number, SITE_SHARED, &site, error);
    if (status == 0) {
        bool marked[CONFIG_NODES_MAX] = {0};
        marked[number - 1] = true;
        status = process_kill(&site, marked, error);
    }
    site_close(&site);
    return status;
}

static int await_one(const struct remote *remote, void *argument, struct error *error)
{
    struct launch *launch = argument;
    struct probe_goal goal = goal_of(launch, READINESS_RUNNING);
    struct probe probe = probe_await(remote, launch->only, &goal);
    if (probe.readiness < READINESS_RUNNING) {
        return error_set(error, -EIO, "%s", probe.why.message);
    }
    // The node is worth keeping from here on, even if the others do not let it serve.
    size_t stopped = remote->config->node_count - count_alive(&launch->site);
    if (stopped <= remote->config->cluster.stripe.parity_pieces) {
        goal.readiness = READINESS_SERVING;
        probe = probe_await(remote, launch->only, &goal);
    }
    if (probe.readiness < READINESS_SERVING) {
        output_note("warning: the cluster does not serve: %s", probe.why.message);
    } else if (stopped == 0) {
        probe_await_healthy(remote, launch->only);
    }
    return 0;
}

int local_start(const char *directory, uint32_t number, struct error *error)
{
    struct launch launch = {0};
    int status = open_for_node(directory, number, SITE_EXCLUSIVE, &launch.site, error);
    if (status == 0) {
        launch.only = &launch.site.config->nodes[number - 1];
        status = launch_and(&launch, await_one, error);
    }
    site_close(&launch.site);
    return status;
}
