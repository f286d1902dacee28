#include "base/memory.h"
#include "base/sync.h"
#include "boot/node_private.h"
#include "cluster/formation.h"
#include "cluster/member.h"
#include "ec/chunk_service.h"
#include "fs/client/client.h"
#include "fs/nfs/server.h"
#include "fs/shard/host.h"
#include "net/address.h"
#include "nvme/node_state.h"

// In 32nds of a core's memory. The last one is left for the program and its HTTP ports.
#define MEMORY_PARTS 32
#define SHARD_PARTS 16
#define NFS_PARTS 7
#define RPC_PARTS 6
#define IDLE_BUFFER_PARTS 2

struct start;

// A step of the start, for one core.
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

// The map that the node last stored may be older than a drive.
static bool is_ahead_of_map(const struct start *start, const struct drive *drive)
{
    return map_drive(start->map, drive->label.identity.drive_id) == NULL &&
           memcmp(drive->label.identity.cluster_id, start->map->id, MAP_ID_BYTES) == 0;
}

static void open_stores(struct start *start)
{
    struct node *node = start->node;
    node->watch = drive_watch_create(&(struct drive_watch_options){
        .cores = start->options->cores,
        .core_count = start->options->core_count,
        .state = node->state,
        .failure_timeout = start->options->failure_timeout,
    });
    for (uint32_t i = 0; i < start->options->drive_count; i++) {
        struct drive drive = start->options->drives[i];
        if (is_ahead_of_map(start, &drive)) {
            continue;
        }
        if (!node_map_has_drive(start->map, &drive)) {
            log_info("drive %s is left out: it is not in the cluster", drive.device->name);
        } else if (node_adopt_drive(node, start->map, &drive) == 0 &&
                   drive_watch_add(node->watch, &drive) == 0) {
            node->drives[node->drive_count++] =
                (struct node_drive){.id = drive.label.identity.drive_id, .drive = drive};
        }
    }
    drive_watch_settle(node->watch);
}

static int open_member(struct start *start, struct error *error)
{
    const struct node_options *options = start->options;
    struct node *node = start->node;
    struct member_drive *drives = memory_zeroed(options->drive_count, sizeof *drives);
    uint32_t count = 0;
    for (uint32_t i = 0; i < node->drive_count; i++) {
        drives[count].id = node->drives[i].id;
        drives[count].store = drive_watch_find(node->watch, drives[count].id);
        count += drives[count].store != NULL;
    }
    struct member_options member = {
        .state = node->state,
        .drives = drives,
        .drive_count = count,
        .cores = options->cores,
        .core_count = options->core_count,
        .failure_timeout = options->failure_timeout,
        .grace_period = options->grace_period,
        .scrub_period = options->scrub_period,
    };
    int status = member_open(&member, &node->member, error);
    free(drives);
    return status;
}

static struct chunk_store *find_store(void *context, uint32_t drive)
{
    const struct node *node = context;
    return drive_watch_find(node->watch, drive);
}

static struct net_address rpc_address(const struct start *start)
{
    return map_node(start->map, start->node->id)->address;
}

// With less than the least that a node can have, queues could not hold a few of the largest calls.
static uint64_t queue_memory(const struct node_options *options, uint64_t parts)
{
    uint64_t core_bytes = max_u64(options->memory_bytes / options->core_count, CONFIG_MEMORY_MIN);
    return core_bytes / MEMORY_PARTS * parts;
}

static int start_services(struct start *start, uint32_t index, struct error *error)
{
    const struct node_options *options = start->options;
    struct node *node = start->node;
    struct node_core *core = &node->cores[index];
    core->core = options->cores[index];
    core->network = options->networks[index];
    core->view = member_view(node->member, index);
    buffer_pool_limit(queue_memory(options, IDLE_BUFFER_PARTS));
    core->rpc = rpc_create(&(struct rpc_options){
        .network = core->network,
        .node = node->id,
        .address = rpc_address(start),
        .authenticator = options->authenticator,
        .resolve = member_resolve,
        .resolve_context = core->view,
        .connect_timeout = 2 * cluster_view_failure_timeout(core->view),
        .memory_bytes = queue_memory(options, RPC_PARTS),
    });
    member_attach(core->view, core->rpc);
    chunk_service_start(core->rpc, find_store, node);
    core->ec = ec_create(core->rpc, core->view);
    shard_host_start(node->shard_hosts, core->rpc, core->view, core->ec,
                     options->memory_bytes / options->core_count / MEMORY_PARTS * SHARD_PARTS);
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
        .memory_bytes = queue_memory(start->options, NFS_PARTS),
        .nfs_port = nfs->nfs_port,
        .mount_port = nfs->mount_port,
        .portmap_port = nfs->portmap_port,
        .exports = nfs->exports,
        .export_count = nfs->export_count,
    };
    return nfs_server_start(&server, error);
}

// Returns NULL if all of the drives are guests.
static struct node_state *open_state(const struct node_options *options)
{
    uint32_t id = options->id != 0 ? options->id : options->drives[0].label.identity.node_id;
    struct drive *own = memory_zeroed(options->drive_count, sizeof *own);
    uint32_t count = 0;
    for (uint32_t i = 0; i < options->drive_count; i++) {
        if (options->drives[i].label.identity.node_id == id) {
            own[count++] = options->drives[i];
        }
    }
    struct node_state *state = count > 0 ? node_state_open(own, count) : NULL;
    free(own);
    return state;
}

int node_start(const struct node_options *options, struct node **node, struct error *error)
{
    ASSERT(options->drive_count <= NODE_DRIVES_MAX);
    struct node_state *state = options->state != NULL ? options->state : open_state(options);
    if (state == NULL) {
        return error_set(error, -ENOENT, "all of its drives belong to other nodes");
    }
    *node = MEMORY_NEW(struct node);
    **node = (struct node){
        .state = state,
        .shard_hosts = shard_hosts_create(options->core_count),
        .clients = fs_clients_create(options->core_count),
        .cores = memory_zeroed(options->core_count, sizeof(struct node_core)),
        .core_count = options->core_count,
        .drives = memory_zeroed(NODE_DRIVES_MAX, sizeof(struct node_drive)),
    };
    struct start start = {.options = options, .node = *node};
    int status = formation_load(start.node->state, &start.map, &start.node->id, error);
    if (status == 0) {
        open_stores(&start);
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
        drive_watch_start(start.node->watch, start.node->member);
    }
    for (uint32_t i = 0; i < options->drive_count && status == 0; i++) {
        if (is_ahead_of_map(&start, &options->drives[i])) {
            node_attach_drive_later(start.node, &options->drives[i]);
        }
    }
    map_free(start.map);
    return status;
}
