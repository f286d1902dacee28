#include "admin/local/local.h"

#include "admin/local/process.h"
#include "admin/operator/create.h"
#include "admin/operator/drives.h"
#include "admin/operator/join.h"
#include "admin/operator/probe.h"
#include "admin/output.h"
#include "base/clock.h"
#include "nvme/file_device.h"

#define SERVE_TIMEOUT (60 * SECOND)

struct launch {
    struct site site;
    bool started[CONFIG_NODES_MAX]; // by this command
    bool absent[CONFIG_NODES_MAX];  // not running, and not waited for
    const struct config_node *only; // the node of `local start` or `local add-node`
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

static int run_job(const struct site *site, remote_job job, void *argument, struct error *error)
{
    return remote_run(site->config, site_path(site, SITE_CREDENTIAL_DIRECTORY).text, job, argument,
                      error);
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
        status = run_job(site, job, launch, error);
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

// Such a node has started as well as it can, and must keep running for the commands that it awaits.
static bool awaits_addition(const struct probe *probe)
{
    return probe->readiness == READINESS_IDLE && probe->phase != NODE_STUCK;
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
            count += probe.readiness != READINESS_IDLE || probe.phase != NODE_REMOVED;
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
    if (awaits_addition(&probe)) {
        output_note("warning: %s", probe.why.message);
        return 0;
    }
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

// ---- Growing

static int check_running(const struct site *site, struct error *error)
{
    if (!site_is_created(site) || count_alive(site) == 0) {
        return error_set(error, -ESRCH, "the cluster in %s is not up", site->directory);
    }
    return site_enter_network(site, false, error);
}

static uint64_t drive_bytes(const struct site *site, const struct local_growth *growth)
{
    return growth->drive_bytes != 0 ? growth->drive_bytes : site->config->cluster.drive_bytes;
}

static int join(const struct remote *remote, void *argument, struct error *error)
{
    const struct launch *launch = argument;
    uint32_t id = 0;
    int status = join_node(remote, launch->only, &id, error);
    if (status != 0) {
        output_note("%s runs, and waits for `weft node add %s`", launch->only->name,
                    launch->only->name);
    }
    return status;
}

static int await_blank(const struct remote *remote, void *argument, struct error *error)
{
    struct launch *launch = argument;
    struct probe_goal goal = goal_of(launch, READINESS_IDLE);
    struct probe probe = probe_await(remote, launch->only, &goal);
    return probe.readiness < READINESS_IDLE ? error_set(error, -EIO, "%s", probe.why.message) : 0;
}

static int add_node(struct launch *launch, const struct local_growth *growth, struct error *error)
{
    const struct site *site = &launch->site;
    launch->only = &site->config->nodes[site->config->node_count - 1];
    int status = site_provision_node(site, launch->only, drive_bytes(site, growth), error);
    if (status == 0) {
        status = site_write_environment(site, error);
    }
    if (status == 0) {
        status = site_plug_in(site, launch->only, error);
    }
    if (status == 0) {
        status = launch_and(launch, await_blank, error);
    }
    return status != 0 || growth->stays_blank ? status : run_job(site, join, launch, error);
}

int local_add_node(const char *directory, const struct local_growth *growth, uint32_t *added,
                   struct error *error)
{
    struct launch launch = {0};
    int status = site_open(directory, NULL, SITE_EXCLUSIVE, &launch.site, error);
    if (status == 0) {
        status = check_running(&launch.site, error);
    }
    if (status == 0) {
        status = site_append_node(&launch.site, error);
    }
    if (status == 0) {
        *added = launch.site.config->node_count;
        status = add_node(&launch, growth, error);
    }
    site_close(&launch.site);
    return status;
}

struct new_drive {
    uint32_t node; // counted from 1
    struct file_path path;
};

static int claim(const struct remote *remote, void *argument, struct error *error)
{
    const struct new_drive *drive = argument;
    const struct config_node *node = &remote->config->nodes[drive->node - 1];
    uint32_t id = 0;
    int status = drives_add(remote, node, drive->path.text, 0, &id, error);
    if (status != 0) {
        output_note("The drive is made, and waits for `weft drive add %s %s`", node->name,
                    drive->path.text);
    }
    return status;
}

static int add_drive(struct site *site, uint32_t number, const struct local_growth *growth,
                     uint32_t *added, struct error *error)
{
    const struct config_node *node = &site->config->nodes[number - 1];
    *added = node->drives.count + 1;
    struct new_drive drive = {number, file_path("%s/drive%u.img", node->name, *added)};
    struct file_path file = site_path(site, drive.path.text);
    int status = file_exists(file.text)
                     ? 0
                     : file_device_create(file.text, drive_bytes(site, growth), error);
    if (status == 0) {
        status = site_append_drive(site, node, drive.path.text, error);
    }
    return status != 0 || growth->stays_blank ? status : run_job(site, claim, &drive, error);
}

int local_add_drive(const char *directory, uint32_t number, const struct local_growth *growth,
                    uint32_t *added, struct error *error)
{
    struct site site;
    int status = open_for_node(directory, number, SITE_EXCLUSIVE, &site, error);
    if (status == 0) {
        status = check_running(&site, error);
    }
    if (status == 0) {
        status = add_drive(&site, number, growth, added, error);
    }
    site_close(&site);
    return status;
}
