#include "fs/shard/host.h"

#include "base/clock.h"
#include "base/memory.h"
#include "fs/shard/check/service.h"
#include "fs/shard/data/io.h"
#include "fs/shard/names/births.h"
#include "fs/shard/names/changes.h"
#include "fs/shard/names/coordinator.h"
#include "fs/shard/names/links.h"
#include "fs/shard/names/participant.h"
#include "fs/shard/names/queries.h"

// Of a core's memory, half caches pages. A shard's two memtables can each reach twice their share,
// and a core has two shards while it stands in for another.
#define CACHE_SHARE 2
#define MEMTABLE_SHARE 16
#define MEMTABLE_BYTES_MIN (16 * KIB)
#define MEMTABLE_BYTES_MAX (16 * MIB)

typedef int (*shard_handler)(struct operation *operation);

static const struct {
    enum shard_method method;
    shard_handler handler;
} handlers[] = {
    {SHARD_GET_ATTRIBUTES, serve_get_attributes},
    {SHARD_SET_ATTRIBUTES, serve_set_attributes},
    {SHARD_LOOKUP, serve_lookup},
    {SHARD_LIST, serve_list},
    {SHARD_READ_LINK, serve_read_link},
    {SHARD_CREATE, serve_create},
    {SHARD_LINK, serve_link},
    {SHARD_REMOVE, serve_remove},
    {SHARD_RENAME, serve_rename},
    {SHARD_LAYOUT, serve_layout},
    {SHARD_WRITE, serve_write},
    {SHARD_RESERVE, serve_reserve},
    {SHARD_COMMIT, serve_commit},
    {SHARD_PEEK, serve_peek},
    {SHARD_PREPARE, serve_prepare},
    {SHARD_RESOLVE, serve_resolve},
    {SHARD_ASK, serve_ask},
    {SHARD_BORROW, serve_borrow},
    {SHARD_DELIVER, serve_deliver},
    {SHARD_FETCH, serve_fetch},
    {SHARD_REPAIR, serve_repair},
    {SHARD_CHECK, serve_check},
};

struct route {
    struct host *host;
    shard_handler handler;
    bool is_from_client;
};

struct host {
    struct shard_hosts *hosts;
    struct core *core;
    struct cluster_view *view;
    struct shard_options options; // for all of its shards
    struct table shards;
    struct route routes[ARRAY_LENGTH(handlers)];
};

struct hosted {
    struct table_link link;
    struct shard *shard;
};

struct shard_hosts {
    uint32_t count;
    struct host *hosts[];
};

struct request {
    struct host *host; // of the shard's core
    shard_handler handler;
    struct operation operation;
    int status;
};

static struct hosted *find_hosted(const struct host *host, uint32_t id)
{
    struct table_link *link = table_find(&host->shards, id);
    return link != NULL ? CONTAINER_OF(link, struct hosted, link) : NULL;
}

static int serve_in_shard(struct request *request, struct shard *shard)
{
    struct operation *operation = &request->operation;

    operation->shard = shard;
    operation->deadline = clock_now() + SHARD_PATIENCE * shard->failure_timeout;
    while (!shard->serving) {
        if (shard->store.stopped || !waitlist_wait_until(&shard->unblocked, operation->deadline)) {
            return SHARD_ELSEWHERE;
        }
    }
    int status = request->handler(operation);
    return shard_status_is_transient(status) ? SHARD_DELAYED : operation_settle(operation, status);
}

static void serve_on_core(void *argument)
{
    struct request *request = argument;
    struct hosted *hosted = find_hosted(request->host, inode_shard(request->operation.file.inode));

    request->status = SHARD_ELSEWHERE;
    if (hosted != NULL) {
        struct shard *shard = hosted->shard;
        fiber_group_enter(&shard->users);
        request->status = serve_in_shard(request, shard);
        fiber_group_leave(&shard->users);
    }
}

static int route_request(void *context, struct rpc_request *rpc)
{
    const struct route *route = context;
    const struct cluster_map *map = cluster_view_map(route->host->view);
    const struct shard_hosts *hosts = route->host->hosts;
    struct request request = {.handler = route->handler, .operation.rpc = rpc};

    request.operation.waits_for_space = wire_get_u8(&rpc->arguments) != 0;
    request.operation.file = codec_get_handle(&rpc->arguments);
    codec_get_caller(&rpc->arguments, &request.operation.caller);

    uint32_t id = inode_shard(request.operation.file.inode);
    if (rpc->arguments.failed) {
        return -EPROTO;
    }
    if (id >= map->shard_count) {
        return SHARD_ELSEWHERE;
    }
    if (route->is_from_client) {
        ec_note_client(route->host->options.ec);
    }
    request.host = hosts->hosts[map->shards[id].core % hosts->count];
    core_call(request.host->core, serve_on_core, &request);
    return request.status;
}

static void follow_assignment(struct host *host, uint32_t id)
{
    uint32_t epoch = cluster_view_assignment(host->view, id);
    struct hosted *hosted = find_hosted(host, id);

    if (hosted != NULL) {
        if (hosted->shard->store.owner.epoch == epoch) {
            shard_note_map(hosted->shard);
            return;
        }
        shard_stop(hosted->shard);
        table_remove(&host->shards, &hosted->link);
        free(hosted);
    }
    if (epoch != 0) {
        struct shard_options options = host->options;
        options.id = id;
        options.epoch = epoch;
        hosted = MEMORY_NEW(struct hosted);
        hosted->shard = shard_start(&options);
        table_insert(&host->shards, &hosted->link, id);
    }
}

static void follow_map(void *argument)
{
    struct host *host = argument;

    for (;;) {
        for (uint32_t id = 0; id < cluster_view_map(host->view)->shard_count; id++) {
            follow_assignment(host, id);
        }
        cluster_view_wait(host->view, NEVER);
    }
}

static void report_damage(void *argument)
{
    const struct host *host = argument;

    for (;;) {
        scrubber_request_repair(host->options.rpc, host->view,
                                chunk_await_damaged(host->options.ec));
    }
}

struct shard_hosts *shard_hosts_create(uint32_t core_count)
{
    struct shard_hosts *hosts =
        memory_zeroed(1, sizeof *hosts + core_count * sizeof(struct host *));
    hosts->count = core_count;
    return hosts;
}

void shard_host_start(struct shard_hosts *hosts, struct rpc *rpc, struct cluster_view *view,
                      struct ec *ec, uint64_t memory_bytes)
{
    struct host *host = MEMORY_NEW(struct host);

    host->hosts = hosts;
    host->core = core_current();
    host->view = view;
    host->options = (struct shard_options){
        .rpc = rpc,
        .ec = ec,
        .cache = page_cache_create(memory_bytes / CACHE_SHARE),
        .memtable_bytes =
            min_u64(max_u64(memory_bytes / MEMTABLE_SHARE, MEMTABLE_BYTES_MIN), MEMTABLE_BYTES_MAX),
    };
    hosts->hosts[core_index(host->core)] = host;

    for (size_t i = 0; i < ARRAY_LENGTH(handlers); i++) {
        host->routes[i] =
            (struct route){host, handlers[i].handler, (int)handlers[i].method >= RPC_SERVICE_FILES};
        rpc_register(rpc, handlers[i].method, route_request, &host->routes[i]);
    }
    fiber_spawn(follow_map, host);
    fiber_spawn(report_damage, host);
}

struct shard *shard_host_find(const struct shard_hosts *hosts, uint32_t id)
{
    struct hosted *hosted = find_hosted(hosts->hosts[core_index(core_current())], id);

    return hosted != NULL ? hosted->shard : NULL;
}
