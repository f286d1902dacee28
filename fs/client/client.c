// The client itself, and the retries that every operation shares.
#include "base/clock.h"
#include "base/core.h"
#include "base/counters.h"
#include "base/memory.h"
#include "base/random.h"
#include "fs/client/client_private.h"

// Shards remember outcomes for longer than this.
#define PATIENCE (60 * SECOND)

#define PAUSE_FIRST MILLISECOND
#define PAUSES_PER_FAILURE_TIMEOUT 10

// Space comes back in the background. A cluster counts as full only once it has had none for this
// many failure time-outs.
#define FULL_GRACE 4

struct fs_clients {
    uint32_t count;
    struct fs_client *clients[];
};

struct recall {
    struct fs_client *client;
    struct fs_handle file;
};

static void recall_on_core(void *argument)
{
    const struct recall *recall = argument;
    attribute_cache_recall(&recall->client->attributes, recall->file);
}

static int serve_recall(void *context, struct rpc_request *request)
{
    const struct fs_clients *clients = context;
    uint32_t core = wire_get_u32(&request->arguments);
    struct recall recall = {.file = codec_get_handle(&request->arguments)};

    if (request->arguments.failed || core >= clients->count) {
        return -EPROTO;
    }
    recall.client = clients->clients[core];
    core_call(recall.client->core, recall_on_core, &recall);
    return 0;
}

struct fs_clients *fs_clients_create(uint32_t core_count)
{
    struct fs_clients *clients =
        memory_zeroed(1, sizeof *clients + core_count * sizeof(struct fs_client *));
    clients->count = core_count;
    return clients;
}

struct fs_client *fs_client_create(struct fs_clients *clients, struct rpc *rpc,
                                   struct cluster_view *view, struct ec *ec)
{
    struct fs_client *client = MEMORY_NEW(struct fs_client);

    client->core = core_current();
    clients->clients[core_index(client->core)] = client;
    rpc_register(rpc, CLIENT_RECALL, serve_recall, clients);
    client->rpc = rpc;
    client->view = view;
    client->ec = ec;
    random_secret(&client->session, sizeof client->session);
    client->session |= 1;
    return client;
}

int fs_root(struct fs_client *client, const char *filesystem, struct fs_handle *root)
{
    const struct map_filesystem *found =
        map_filesystem_named(cluster_view_map(client->view), filesystem);
    if (found == NULL) {
        return -ENOENT;
    }
    *root = (struct fs_handle){found->id, FS_ROOT_INODE};
    return 0;
}

struct fs_space fs_space(struct fs_client *client)
{
    struct ec_space space = ec_space(client->ec);
    return (struct fs_space){space.total_bytes, space.free_bytes};
}

void effort_begin(struct effort *effort, struct fs_client *client, const struct fs_caller *caller)
{
    ec_note_client(client->ec);
    *effort = (struct effort){.client = client, .deadline = clock_now() + PATIENCE};
    if (caller != NULL) {
        effort->caller = *caller;
    }
}

void effort_begin_change(struct effort *effort, struct fs_client *client,
                         const struct fs_caller *caller)
{
    effort_begin(effort, client, caller);
    if (caller->retry.session != 0) {
        return;
    }
    if (client->free_slot_count == 0) {
        client->free_slots = memory_grow(client->free_slots, client->slot_count, sizeof(uint64_t));
        client->free_slots[client->free_slot_count++] = client->slot_count++;
    }
    effort->holds_slot = true;
    effort->caller.retry = (struct fs_retry){
        .session = client->session,
        .slot = client->free_slots[--client->free_slot_count],
        .sequence = ++client->sequence,
    };
}

int effort_end(struct effort *effort, int status)
{
    struct fs_client *client = effort->client;

    if (effort->holds_slot) {
        client->free_slots[client->free_slot_count++] = effort->caller.retry.slot;
    }
    return status;
}

int effort_pause(struct effort *effort)
{
    struct cluster_view *view = effort->client->view;
    uint64_t longest = cluster_view_failure_timeout(view) / PAUSES_PER_FAILURE_TIMEOUT;

    effort->pause = min_u64(max_u64(2 * effort->pause, PAUSE_FIRST), longest);
    if (cluster_view_wait(view, clock_now() + effort->pause)) {
        effort->pause = 0;
    }
    // The node may have been paused in that wait, until the shard forgot the first attempt.
    return clock_now() >= effort->deadline ? -ETIMEDOUT : 0;
}

static bool may_wait_for_space(const struct fs_client *client)
{
    uint64_t grace = FULL_GRACE * cluster_view_failure_timeout(client->view);
    return client->full_since == 0 || clock_now() < client->full_since + grace;
}

void client_note_space_freed(struct fs_client *client)
{
    client->full_since = 0;
}

int effort_call(struct effort *effort, struct shard_call *call)
{
    struct fs_client *client = effort->client;
    enum shard_method method = call->rpc.method;

    for (;;) {
        call->waits_for_space = may_wait_for_space(client);
        int status = shard_call_send(call, client->rpc, client->view);

        if (status == 0 && (method == SHARD_RESERVE || method == SHARD_WRITE)) {
            client->full_since = 0;
        } else if (status == -ENOSPC && client->full_since == 0) {
            client->full_since = clock_now();
        }
        if (!shard_status_is_transient(status) && !(status == -ENOSPC && call->waits_for_space)) {
            counter_add(COUNTER_FULL_REFUSALS, status == -ENOSPC);
            return status;
        }
        status = effort_pause(effort);
        if (status != 0) {
            return status;
        }
    }
}

int effort_change(struct effort *effort, struct shard_call *call, struct fs_change *change)
{
    int status = effort_call(effort, call);
    if (status == 0) {
        codec_get_change(&call->rpc.results, change);
    }
    return shard_call_end(call, status);
}
