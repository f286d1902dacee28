#include <sys/sysinfo.h>

#include "admin/api/rest.h"
#include "admin/version.h"
#include "base/memory.h"
#include "boot/life_private.h"
#include "cluster/formation.h"
#include "kernel_glue/reactor.h"
#include "net/address.h"
#include "net/tls/authenticator.h"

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

// `weft cluster create` prints the same, for the operator to compare.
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

void life_review(struct life *life)
{
    struct survey before = life->survey;
    struct survey fresh;
    survey_take(&life->options, &fresh);
    life->survey = fresh;
    life_show_drives(life, &before);
    survey_release(&before);

    if (fresh.report.phase == NODE_CLAIMED) {
        life->tls.key = fresh.identity.key;
        life->tls.certificate = fresh.identity.certificate;
        for (uint32_t i = 0; i < life->options.core_count; i++) {
            core_call(life->options.cores[i], take_certificate, &life->cores[i]);
        }
    }
    if (fresh.report.phase != NODE_CLAIMED || !fresh.identity.started) {
        if (life->phase == NODE_STARTING) {
            show_key(life);
        }
        set_phase(life, fresh.report.phase);
        return;
    }
    life->is_launched = true;
    set_phase(life, NODE_STARTING);
    set_phase(life, launch(life, &life->survey.report.obstacle) == 0 ? NODE_RUNNING : NODE_STUCK);
    if (life->phase == NODE_RUNNING) {
        life->survey.report.obstacle.message[0] = '\0';
    }
}

static const struct node_report *report(struct admin_node *admin)
{
    struct life *life = life_of(admin);
    mutex_lock(&life->changing);
    if (!life->is_launched) {
        life_review(life);
    }
    mutex_unlock(&life->changing);
    return &life->survey.report;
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
    };
    life->options = *options;
    life->cores = memory_zeroed(options->core_count, sizeof *life->cores);
    console_print(options->console, "Weft %s: node %s of cluster %s, at %s, with %u %s",
                  WEFT_VERSION, options->self->name, options->config->cluster.name,
                  net_ip_text(options->self->address).text, options->core_count,
                  options->core_count == 1 ? "thread" : "threads");

    mutex_lock(&life->changing);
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
