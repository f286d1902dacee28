#include "boot/node.h"

#include "base/memory.h"
#include "base/sync.h"
#include "cluster/formation.h"
#include "cluster/member.h"
#include "ec/chunk_service.h"
#include "fs/client/client.h"
#include "fs/nfs/server.h"
#include "fs/shard/host.h"
#include "net/address.h"
#include "nvme/node_state.h"

struct start;

// A step of the start, for one drive or one core.
typedef int (*start_step)(struct start *start, uint32_t index, struct error *error);

struct start {
    const struct node_options *options;
    struct node *node;
    struct cluster_map *map; // as last stored
};

struct task {
    struct start *start;
    start_step step;
    uint32_t index;
    int status;
    struct error error;
};

static void run_task(void *argument)
{
    struct task *task = argument;
    task->status = task->step(task->start, task->index, &task->error);
}

static void send_task(void *argument)
{
    struct task *task = argument;
    const struct node_options *options = task->start->options;
    core_call(options->cores[task->index % options->core_count], run_task, task);
}

// Runs a step for `count` indexes at once, dealt over the cores, and returns the first failure.
static int spread(struct start *start, start_step step, uint32_t count, struct error *error)
{
    struct task *tasks = memory_zeroed(count, sizeof *tasks);
    for (uint32_t i = 0; i < count; i++) {
        tasks[i] = (struct task){.start = start, .step = step, .index = i};
    }
    fiber_for_each(send_task, tasks, count, sizeof *tasks);
    int status = 0;
    for (uint32_t i = 0; i < count && status == 0; i++) {
        status = tasks[i].status;
        if (status != 0) {
            *error = tasks[i].error;
        }
    }
    free(tasks);
    return status;
}

static bool map_has_drive(const struct start *start, const struct drive_identity *identity)
{
    const struct map_drive *drive = map_drive(start->map, identity->drive_id);
    return drive != NULL && drive->node == start->node->id &&
           memcmp(drive->uuid, identity->uuid, MAP_ID_BYTES) == 0;
}

// A drive that fails leaves its place empty, and the node goes on without it.
static int open_store(struct start *start, uint32_t index, struct error *error)
{
    const struct drive *drive = &start->options->drives[index];
    struct chunk_store *store = NULL;
    if (!map_has_drive(start, &drive->label.identity)) {
        log_warning("drive %s is left out: the map does not give it to this node",
                    drive->device->name);
    } else if (chunk_store_open(drive, &store, error) != 0) {
        log_error("drive %s is left out: %s", drive->device->name, error->message);
    } else {
        start->node->drives[index] = (struct node_drive){drive->label.identity.drive_id, store};
    }
    return 0;
}

static int open_member(struct start *start, struct error *error)
{
    const struct node_options *options = start->options;
    struct node *node = start->node;
    struct member_drive *drives = memory_zeroed(options->drive_count, sizeof *drives);
    for (uint32_t i = 0; i < options->drive_count; i++) {
        struct node_drive drive = node->drives[i];
        if (drive.store != NULL) {
            drives[node->drive_count] = (struct member_drive){drive.id, drive.store};
            node->drives[node->drive_count++] = drive;
        }
    }
    struct member_options member = {
        .state = node->state,
        .drives = drives,
        .drive_count = node->drive_count,
        .cores = options->cores,
        .core_count = options->core_count,
        .failure_timeout = options->failure_timeout,
    };
    int status = member_open(&member, &node->member, error);
    free(drives);
    return status;
}

static struct chunk_store *find_store(void *context, uint32_t drive)
{
    const struct node *node = context;
    for (uint32_t i = 0; i < node->drive_count; i++) {
        if (node->drives[i].id == drive) {
            return node->drives[i].store;
        }
    }
    return NULL;
}

static struct net_address rpc_address(const struct start *start)
{
    return map_node(start->map, start->node->id)->address;
}

static int start_services(struct start *start, uint32_t index, struct error *error)
{
    const struct node_options *options = start->options;
    struct node *node = start->node;
    struct node_core *core = &node->cores[index];
    core->core = options->cores[index];
    core->network = options->networks[index];
    core->view = member_view(node->member, index);
    core->rpc = rpc_create(&(struct rpc_options){
        .network = core->network,
        .node = node->id,
        .address = rpc_address(start),
        .authenticator = options->authenticator,
        .resolve = member_resolve,
        .resolve_context = core->view,
        .connect_timeout = 2 * cluster_view_failure_timeout(core->view),
    });
    member_attach(core->view, core->rpc);
    chunk_service_start(core->rpc, find_store, node);
    core->ec = ec_create(core->rpc, core->view);
    shard_host_start(node->shard_hosts, core->rpc, core->view, core->ec,
                     options->memory_bytes / 2 / options->core_count);
    core->client = fs_client_create(node->clients, core->rpc, core->view, core->ec);
    return 0;
}

static int open_ports(struct start *start, uint32_t index, struct error *error)
{
    const struct node_core *core = &start->node->cores[index];
    int status = rpc_listen(core->rpc);
    if (status != 0) {
        return error_set_errno(error, status, "cannot listen for peers on %s",
                               net_address_text(rpc_address(start)).text);
    }
    const struct node_nfs_options *nfs = &start->options->nfs;
    if (nfs->nfs_port == 0) {
        return 0;
    }
    struct nfs_server_options server = {
        .network = core->network,
        .client = core->client,
        .view = core->view,
        .ip = rpc_address(start).ip,
        .nfs_port = nfs->nfs_port,
        .mount_port = nfs->mount_port,
        .portmap_port = nfs->portmap_port,
        .exports = nfs->exports,
        .export_count = nfs->export_count,
    };
    return nfs_server_start(&server, error);
}

int node_start(const struct node_options *options, struct node **node, struct error *error)
{
    *node = MEMORY_NEW(struct node);
    **node = (struct node){
        .state = options->state != NULL ? options->state
                                        : node_state_open(options->drives, options->drive_count),
        .shard_hosts = shard_hosts_create(options->core_count),
        .clients = fs_clients_create(options->core_count),
        .cores = memory_zeroed(options->core_count, sizeof(struct node_core)),
        .core_count = options->core_count,
        .drives = memory_zeroed(options->drive_count, sizeof(struct node_drive)),
    };
    struct start start = {.options = options, .node = *node};
    int status = formation_load(start.node->state, &start.map, &start.node->id, error);
    if (status == 0) {
        status = spread(&start, open_store, options->drive_count, error);
    }
    if (status == 0) {
        status = open_member(&start, error);
    }
    if (status == 0) {
        status = spread(&start, start_services, options->core_count, error);
    }
    // A request may be passed on to any core, so none listens until all have their handlers.
    if (status == 0) {
        status = spread(&start, open_ports, options->core_count, error);
    }
    if (status == 0) {
        member_start(start.node->member);
    }
    map_free(start.map);
    return status;
}
