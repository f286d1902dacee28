#include "fs/shard/names/leases.h"

#include "base/clock.h"
#include "base/memory.h"
#include "fs/shard/operation.h"

#define LEASES_MAX 16384
#define HOLDERS_MAX 16

struct holder {
    uint32_t node;
    uint32_t core;
};

struct lease {
    struct table_link indexed;
    struct list_link link;
    uint64_t ends_at; // for all of its holders
    bool is_recalled; // so it gets no more holders
    size_t holder_count;
    struct holder holders[HOLDERS_MAX];
};

struct recall {
    struct operation *operation;
    struct fs_handle file;
    struct holder holder;
    uint64_t ends_at;
};

// The holder counts from before it asked, and the quarter covers clocks whose rates differ.
static uint64_t lease_end(void)
{
    return clock_now() + SHARD_CACHE_LEASE * 5 / 4;
}

// Inode numbers differ between file systems, but for the few fixed ones.
static uint64_t key_of(struct fs_handle file)
{
    return file.inode ^ hash_mix(file.filesystem);
}

void leases_init(struct leases *leases, uint32_t epoch)
{
    *leases = (struct leases){.inherited_until = epoch > 1 ? lease_end() : 0};
}

static void forget_ended(struct leases *leases, uint64_t now)
{
    LIST_FOR_EACH_SAFE (link, &leases->by_age) {
        struct lease *lease = CONTAINER_OF(link, struct lease, link);
        if (lease->ends_at > now) {
            break;
        }
        table_remove(&leases->index, &lease->indexed);
        list_remove(&leases->by_age, link);
        free(lease);
    }
}

void leases_destroy(struct leases *leases)
{
    forget_ended(leases, NEVER);
    table_destroy(&leases->index);
}

static struct lease *find(const struct leases *leases, struct fs_handle file)
{
    struct table_link *link = table_find(&leases->index, key_of(file));
    return link != NULL ? CONTAINER_OF(link, struct lease, indexed) : NULL;
}

static bool has_changed_lately(const struct fs_attributes *attributes)
{
    uint64_t changed =
        (uint64_t)attributes->changed.seconds * SECOND + attributes->changed.nanoseconds;
    return clock_wall() < changed + SHARD_CACHE_LEASE / 2;
}

static bool add_holder(struct lease *lease, struct holder holder)
{
    for (size_t i = 0; i < lease->holder_count; i++) {
        if (lease->holders[i].node == holder.node && lease->holders[i].core == holder.core) {
            return true;
        }
    }
    if (lease->holder_count == HOLDERS_MAX) {
        return false;
    }
    lease->holders[lease->holder_count++] = holder;
    return true;
}

bool leases_grant(struct operation *operation, uint32_t core,
                  const struct fs_attributes *attributes)
{
    struct leases *leases = &operation->shard->leases;

    forget_ended(leases, clock_now());
    if (leases->by_age.count == LEASES_MAX || has_changed_lately(attributes)) {
        return false;
    }
    struct lease *lease = find(leases, operation->file);
    if (lease == NULL) {
        lease = MEMORY_NEW(struct lease);
        table_insert(&leases->index, &lease->indexed, key_of(operation->file));
        list_append(&leases->by_age, &lease->link);
    }
    if (lease->is_recalled || !add_holder(lease, (struct holder){operation->rpc->peer, core})) {
        return false;
    }
    lease->ends_at = lease_end();
    list_remove(&leases->by_age, &lease->link);
    list_append(&leases->by_age, &lease->link);
    return true;
}

static void wait_until(struct shard *shard, uint64_t time)
{
    store_pause(&shard->store, time - min_u64(time, clock_now()));
}

static void recall_from(void *argument)
{
    const struct recall *recall = argument;
    struct shard *shard = recall->operation->shard;
    uint8_t storage[16];
    struct wire_writer arguments = wire_writer(storage, sizeof storage);
    struct rpc_call call = {
        .node = recall->holder.node,
        .method = CLIENT_RECALL,
        .timeout = SHARD_CACHE_LEASE,
        .arguments = &arguments,
    };

    wire_put_u32(&arguments, recall->holder.core);
    codec_put_handle(&arguments, recall->file);
    if (rpc_call(shard->rpc, &call) != 0) {
        wait_until(shard, recall->ends_at);
    }
    rpc_call_release(&call);
}

static int recall_all(struct operation *operation, uint64_t inode)
{
    struct shard *shard = operation->shard;
    struct fs_handle file = operation_handle(operation, inode);
    struct lease *lease = find(&shard->leases, file);
    struct recall recalls[HOLDERS_MAX];

    if (lease == NULL || clock_now() < shard->leases.inherited_until) {
        wait_until(shard, shard->leases.inherited_until);
        return 0;
    }
    uint64_t ends_at = lease->ends_at;
    lease->is_recalled = true;
    for (size_t i = 0; i < lease->holder_count; i++) {
        recalls[i] = (struct recall){operation, file, lease->holders[i], ends_at};
    }
    fiber_for_each(recall_from, recalls, lease->holder_count, sizeof recalls[0]);

    // It may have ended meanwhile, and another taken its place.
    lease = find(&shard->leases, file);
    if (lease != NULL && lease->ends_at == ends_at) {
        lease->holder_count = 0;
    }
    return 0;
}

void leases_check_change(struct operation *operation, uint64_t inode)
{
    struct leases *leases = &operation->shard->leases;
    const struct lease *lease = find(leases, operation_handle(operation, inode));

    if (leases->inherited_until != 0 && clock_now() >= leases->inherited_until) {
        leases->inherited_until = 0;
    }
    if (leases->inherited_until != 0 ||
        (lease != NULL && lease->holder_count > 0 && clock_now() < lease->ends_at)) {
        operation_block(operation, recall_all, inode);
    }
}
