#include <sys/sysinfo.h>

#include "admin/api/rest.h"
#include "admin/version.h"
#include "base/memory.h"
#include "boot/drive_watch.h"
#include "boot/life_private.h"
#include "cluster/formation.h"
#include "cluster/member.h"
#include "kernel_glue/reactor.h"
#include "net/address.h"
#include "net/tls/authenticator.h"

#define REMOVAL_WATCH_PERIOD (500 * MILLISECOND)
#define RESTART_DELAY (100 * MILLISECOND) // lets the last replies leave

uint32_t life_core_count(const struct config *config)
{
    if (config->cluster.threads != 0) {
        return config->cluster.threads;
    }
    return min_u64(reactor_processor_count(), REACTOR_CORES_MAX);
}

// By default half of the machine's memory, which leaves the rest to buffers and the kernel.
static uint64_t memory_bytes(const struct config *config)
{
    if (config->cluster.memory_bytes != 0) {
        return config->cluster.memory_bytes;
    }
    struct sysinfo machine;
    ASSERT(sysinfo(&machine) == 0);
    return (uint64_t)machine.totalram * machine.mem_unit / 2;
}

static void set_phase(struct life *life, enum node_phase phase)
{
    life->phase = life->survey.report.phase = phase;
    waitlist_wake_all(&life->phase_changed);
}

// Peers look for the node where the map says, whatever a later config does.
static int check_address(const struct life *life, struct error *error)
{
    struct cluster_map *map = NULL;
    uint32_t id = 0;
    int status = formation_load(life->survey.state, &map, &id, error);
    if (status != 0) {
        return status;
    }
    struct net_address known = map_node(map, id)->address;
    struct net_address given = {life->options.self->address,
                                life->options.config->network.ports.rpc};
    map_free(map);
    if (known.ip != given.ip || known.port != given.port) {
        return error_set(error, -EINVAL,
                         "the cluster knows this node at %s, but the config says %s",
                         net_address_text(known).text, net_address_text(given).text);
    }
    return 0;
}

static int launch(struct life *life, struct error *error)
{
    const struct config *config = life->options.config;
    uint32_t core_count = life->options.core_count;
    int status = check_address(life, error);
    if (status != 0) {
        return status;
    }
    struct network **networks = memory_zeroed(core_count, sizeof *networks);
    for (uint32_t i = 0; i < core_count; i++) {
        networks[i] = life->cores[i].network;
    }
    struct node_options options = {
        .cores = life->options.cores,
        .networks = networks,
        .core_count = core_count,
        .id = life->survey.report.id,
        .drives = life->survey.drives,
        .drive_count = life->survey.drive_count,
        .state = life->survey.state,
        .authenticator = tls_authenticator(&life->tls),
        .failure_timeout = config->cluster.failure_timeout_ms * MILLISECOND,
        .grace_period = config->cluster.rebuild_grace_ms * MILLISECOND,
        .scrub_period = config->cluster.scrub_period_ms * MILLISECOND,
        .memory_bytes = memory_bytes(config),
        .nfs = {.nfs_port = config->network.ports.nfs,
                .mount_port = config->network.ports.mount,
                .portmap_port = config->network.ports.portmap,
                .exports = config->exports,
                .export_count = config->export_count},
    };
    status = node_start(&options, &life->node, error);
    free(networks);
    return status;
}

// Runs on the core, while core 0 waits.
static void take_certificate(void *argument)
{
    struct life_core *core = argument;
    core->admin_tls = core->life->tls;
}

// `weft cluster create` and `weft node add` print the same, for the operator to compare.
static void show_key(const struct life *life)
{
    struct tls_public_key key;
    struct error error;
    char fingerprint[TLS_FINGERPRINT_BYTES];
    if (tls_key_public(&life->tls.key, &key, &error) == 0) {
        tls_public_key_fingerprint(&key, fingerprint);
        console_print(life->options.console, "key %s", fingerprint);
    }
}

void life_restart(void *argument)
{
    const struct life *life = argument;
    fiber_sleep(RESTART_DELAY);
    console_print(life->options.console, "restarting");
    console_flush(life->options.console);
    life->options.restart(life->options.restart_context);
}

// A node cannot stop, so it notes its removal and starts again. It then opens no other port than
// those of health and admin.
static void watch_for_removal(void *argument)
{
    struct life *life = argument;
    while (!member_is_removed(life->node->member)) {
        fiber_sleep(REMOVAL_WATCH_PERIOD);
    }
    struct error error;
    mutex_lock(&life->changing);
    life->survey.identity.stage = IDENTITY_REMOVED;
    int status = identity_store(life->survey.state, &life->survey.identity, &error);
    set_phase(life, NODE_REMOVED);
    mutex_unlock(&life->changing);
    if (status != 0) {
        log_error("%s", error.message);
    } else {
        life_restart(life);
    }
}

static void run(struct life *life)
{
    for (struct node_bay *bay = life->bays.items; bay < life->bays.items + life->bays.count;
         bay++) {
        for (uint32_t i = 0; i < life->survey.drive_count; i++) {
            bay->is_held |= life->survey.drives[i].device == bay->device;
        }
        bay->was_lent = bay->is_held;
    }
    life->is_launched = true;
    set_phase(life, NODE_STARTING);
    if (launch(life, &life->survey.report.obstacle) != 0) {
        set_phase(life, NODE_STUCK);
        return;
    }
    life->survey.report.obstacle.message[0] = '\0';
    set_phase(life, NODE_RUNNING);
    fiber_spawn(watch_for_removal, life);
    fiber_spawn(life_watch_bays, life);
}

void life_review(struct life *life)
{
    if (life->is_launched) {
        life_scan(life);
        return;
    }
    struct survey fresh;
    survey_close(&life->survey);
    life_scan(life);
    survey_take(&life->options, &life->bays, &fresh);
    life->survey = fresh;

    if (fresh.report.phase == NODE_CLAIMED) {
        life->tls.key = fresh.identity.key;
        life->tls.certificate = fresh.identity.certificate;
        for (uint32_t i = 0; i < life->options.core_count; i++) {
            core_call(life->options.cores[i], take_certificate, &life->cores[i]);
        }
    }
    if (fresh.identity.stage == IDENTITY_STARTED) {
        run(life);
        return;
    }
    if (life->phase == NODE_STARTING) {
        show_key(life);
    }
    set_phase(life, fresh.identity.stage == IDENTITY_REMOVED ? NODE_REMOVED : fresh.report.phase);
}

static const struct node_report *report(struct admin_node *admin)
{
    struct life *life = life_of(admin);
    mutex_lock(&life->changing);
    life_review(life);
    mutex_unlock(&life->changing);
    for (uint32_t i = 0; i < life->bays.count; i++) {
        struct node_bay *bay = &life->bays.items[i];
        uint32_t id = bay->inspection.label.identity.drive_id;
        bay->trouble = bay->is_held && life->phase == NODE_RUNNING
                           ? drive_watch_trouble(life->node->watch, id)
                           : NULL;
    }
    life->survey.report.bays = life->bays.items;
    life->survey.report.bay_count = life->bays.count;
    return &life->survey.report;
}

static struct cluster_view *view(struct admin_node *admin)
{
    return life_of(admin)->node->cores[0].view;
}

static void open_ports(void *argument)
{
    struct life_core *core = argument;
    const struct life_options *options = &core->life->options;
    take_certificate(core);
    core->network = options->create_network(options->network_context);
    core->status = rest_start(&core->life->admin, options->cores[0], core->network,
                              &core->admin_tls, &core->error);
}

static int prepare(struct life *life, struct error *error)
{
    life->tls.trust = TLS_TRUST_AUTHORITY;
    life->tls.authority = life->options.authority;
    int status = tls_key_generate(&life->tls.key, error);
    if (status == 0) {
        status = tls_certificate_self_sign(&life->tls.key, life->options.self->name,
                                           &life->tls.certificate, error);
    }
    for (uint32_t i = 0; i < life->options.core_count && status == 0; i++) {
        life->cores[i].life = life;
        core_call(life->options.cores[i], open_ports, &life->cores[i]);
        status = life->cores[i].status;
        *error = life->cores[i].error;
    }
    return status;
}

static struct fs_client *client(struct admin_node *admin)
{
    const struct life *life = life_of(admin);
    return life->phase == NODE_RUNNING ? life->node->cores[0].client : NULL;
}

int life_run(const struct life_options *options, struct error *error)
{
    struct life *life = MEMORY_NEW(struct life);
    life->admin = (struct admin_node){
        .config = options->config,
        .self = options->self,
        .client = client,
        .report = report,
        .health = life_health,
        .claim = life_claim,
        .start = life_start,
        .view = view,
        .add_drive = life_add_drive,
        .wipe_drive = life_wipe_drive,
    };
    life->options = *options;
    life->bays.source = options->drives;
    life->cores = memory_zeroed(options->core_count, sizeof *life->cores);
    console_print(options->console, "Weft %s: node %s of cluster %s, at %s, with %u %s",
                  WEFT_VERSION, options->self->name, options->config->cluster.name,
                  net_ip_text(options->self->address).text, options->core_count,
                  options->core_count == 1 ? "thread" : "threads");

    mutex_lock(&life->changing);
    if (bays_scan(&life->bays) == -EBUSY) {
        *error = life->bays.trouble;
        return -EBUSY;
    }
    int status = prepare(life, error);
    if (status != 0) {
        return status;
    }
    fiber_spawn(life_watch, life);
    life_review(life);
    mutex_unlock(&life->changing);
    for (;;) {
        fiber_park(NEVER);
    }
}
