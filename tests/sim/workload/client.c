#include "tests/sim/workload/client.h"

#include <inttypes.h>

#include "base/memory.h"
#include "fs/shard/protocol.h"
#include "tests/sim/workload/call.h"
#include "tests/sim/workload/plant.h"

// How long an operation may take while the cluster has no excuse.
#define SERVICE_PATIENCE (60 * SECOND)

// One sending of an operation. The client may give up on it, and then it frees itself.
struct attempt {
    struct run *run;
    struct operation operation;
    struct fs_retry retry;
    uint32_t node;
    uint32_t core;
    bool has_ended;
    bool is_abandoned;
    struct waitlist ended;
};

struct known_inode {
    struct table_link link;
    uint64_t change; // the highest that an operation has returned
};

const struct fs_caller client_root = {0};

static void move_on(struct client *client)
{
    struct run *run = client->run;
    bool goes_to_shelter = run->shelter != 0 && run_one_in(run, 2);
    client->node = goes_to_shelter ? run->shelter : rack_pick_node(run->rack);
    client->core = run_below(run, run->shape->core_count);
}

struct client client_create(struct run *run)
{
    static const uint32_t roaming_odds[] = {1, 3, 30, 1000};
    uint64_t timeout = run->shape->failure_timeout;
    const uint64_t patiences[] = {timeout / 1000, timeout / 10, timeout, 3 * timeout, 8 * timeout};
    struct client client = {.run = run, .retry.session = ++run->sessions};
    client.retry.slot = run_below(run, 3);
    client.roaming_odds = RUN_PICK(run, roaming_odds);
    client.patience = RUN_PICK(run, patiences);
    move_on(&client);
    return client;
}

static void call_on_node(struct node_core *core, void *argument)
{
    struct attempt *attempt = argument;
    attempt->operation.result = call_operation(core->client, attempt->run->root.filesystem,
                                               &attempt->operation, attempt->retry);
}

static void make_attempt(void *argument)
{
    struct attempt *attempt = argument;
    if (!rack_call(attempt->run->rack, attempt->node, attempt->core, call_on_node, attempt)) {
        attempt->operation.result.status = -ETIMEDOUT;
    }
    attempt->has_ended = true;
    waitlist_wake_all(&attempt->ended);
    if (attempt->is_abandoned) {
        result_release(&attempt->operation.result);
        free(attempt);
    }
}

// Returns -ETIMEDOUT whenever the outcome is unknown.
static struct result send_once(struct client *client, const struct operation *operation,
                               struct fs_retry retry, uint64_t deadline)
{
    struct attempt *attempt = MEMORY_NEW(struct attempt);
    *attempt = (struct attempt){.run = client->run, .operation = *operation, .retry = retry};
    attempt->node = client->node;
    attempt->core = client->core;
    plant_in_call(client->run->options->plant, &attempt->operation, &attempt->retry);
    fiber_spawn(make_attempt, attempt);
    waitlist_wait_until(&attempt->ended, deadline);
    if (!attempt->has_ended) {
        attempt->is_abandoned = true;
        return (struct result){.status = -ETIMEDOUT};
    }
    struct result result = attempt->operation.result;
    free(attempt);
    return result;
}

static void fail_if_overdue(struct client *client, const struct operation *operation,
                            uint64_t start, int status)
{
    uint64_t since = max_u64(start, client->run->must_serve_since);
    if (since != NEVER && clock_now() - since > SERVICE_PATIENCE) {
        struct cluster_status seen = {0};
        for (int tries = 0; tries < 10 && seen.leader == 0; tries++) {
            rack_status(client->run->rack, rack_pick_node(client->run->rack), &seen);
        }
        sim_fail("the cluster should serve, but for a minute this has had only \"%s\": %s; it is "
                 "waiting for %s",
                 strerror(-status), operation_describe(operation).text, seen.waiting_for);
    }
}

static bool is_large_write(const struct run *run, const struct operation *operation)
{
    size_t row_bytes = run->shape->data_pieces * BLOCK_BYTES;
    return operation->kind == OPERATION_WRITE &&
           operation->size >= max_u64(SHARD_SMALL_WRITE_BYTES, row_bytes);
}

static struct result send_until_answered(struct client *client, const struct operation *operation)
{
    struct run *run = client->run;
    uint64_t timeout = run->shape->failure_timeout;
    uint64_t start = clock_now();
    uint64_t patience = client->patience;
    for (bool is_first = true;; is_first = false) {
        bool is_sheltered = is_first && client->node == run->shelter;
        struct result result =
            is_sheltered ? send_once(client, operation, (struct fs_retry){0}, NEVER)
                         : send_once(client, operation, client->retry, clock_now() + patience);
        if (result.status != -ETIMEDOUT && result.status != -ENOSPC) {
            return result;
        }
        if (result.status == -ENOSPC) {
            // Freed space takes a while to come back. A shard remembers its refusal, so ask anew.
            // But a large write is refused before it gets there, while an earlier attempt may not
            // be.
            client->retry.sequence += !is_large_write(run, operation);
            run->totals->waits_for_space++;
            fiber_sleep(timeout / 4);
        } else if (is_sheltered) {
            sim_fail("node%u timed out, though the faults could be tolerated: %s", client->node,
                     operation_describe(operation).text);
        } else if (rack_node(run->rack, client->node) == NULL) {
            fiber_sleep(min_u64(patience, timeout / 20));
        } else {
            run->totals->retries++;
            patience = min_u64(4 * patience, 8 * timeout);
        }
        fail_if_overdue(client, operation, start, result.status);
        move_on(client);
    }
}

static struct known_inode *find_inode(struct run *run, uint64_t inode)
{
    struct table_link *link = table_find(&run->inodes, inode);
    return link != NULL ? CONTAINER_OF(link, struct known_inode, link) : NULL;
}

static void note_new_inode(struct run *run, const struct operation *operation)
{
    uint64_t inode = operation->result.attributes.inode;
    if (inode == 0 || find_inode(run, inode) != NULL) {
        sim_fail("an inode's number was used before: %s", operation_describe(operation).text);
    }
    table_insert(&run->inodes, &MEMORY_NEW(struct known_inode)->link, inode);
}

// An inode's change counter never falls, and rises with each change.
static void check_counter(struct known_inode *known, uint64_t at_start,
                          const struct operation *operation)
{
    const struct result *result = &operation->result;
    if (result->is_replayed && result->attributes.links == 0) {
        return; // the file has gone since
    }
    bool may_do_nothing = operation->kind == OPERATION_RENAME ||
                          (operation->kind == OPERATION_WRITE && operation->size == 0) ||
                          operation->settings.which == FS_SET_SIZE;
    bool must_rise = operation_is_change(operation) && !may_do_nothing && !result->is_replayed;
    if (result->attributes.change < at_start + must_rise) {
        sim_fail("the change counter is %" PRIu64 ", and was %" PRIu64 " before: %s",
                 result->attributes.change, at_start, operation_describe(operation).text);
    }
    known->change = max_u64(known->change, result->attributes.change);
}

void client_perform(struct client *client, struct operation *operation)
{
    struct run *run = client->run;
    while (run->permits == 0) {
        waitlist_wait(&run->permit_given);
    }
    run->permits--;
    run->operations_running++;
    if (run_one_in(run, client->roaming_odds)) {
        move_on(client);
    }
    struct known_inode *subject =
        find_inode(run, operation->directory != 0 ? operation->directory : operation->file);
    uint64_t counter_at_start = subject != NULL ? subject->change : 0;

    client->retry.sequence++;
    operation->started = ++run->ticks;
    operation->result = send_until_answered(client, operation);
    operation->ended = ++run->ticks;
    plant_in_result(run->options->plant, operation);
    log_debug("session %" PRIu64 " via node%u/%u: %s", client->retry.session, client->node,
              client->core, operation_describe(operation).text);

    const struct result *result = &operation->result;
    if (result->status == 0 && operation->kind == OPERATION_CREATE) {
        note_new_inode(run, operation);
    } else if (result->status == 0 && subject && result->attributes.inode == subject->link.key) {
        check_counter(subject, counter_at_start, operation);
    }
    run->totals->operations++;
    run->totals->refusals += result->status != 0;
    run->totals->replays += result->is_replayed;
    if (result->status == 0 && operation->kind == OPERATION_WRITE) {
        run->totals->bytes_written += operation->size;
    }
    run->operations_running--;
    waitlist_wake_all(&run->operation_ended);
    sim_progress(run->sim);
}

void client_expect(struct client *client, struct operation *operation, int status)
{
    client_perform(client, operation);
    if (operation->result.status != status) {
        sim_fail("%s: expected: %s", operation_describe(operation).text,
                 status != 0 ? strerror(-status) : "success");
    }
}

struct fs_attributes client_make_top(struct client *client, const char *name)
{
    struct operation operation = {
        .kind = OPERATION_CREATE,
        .caller = &client_root,
        .directory = client->run->root.inode,
        .name = name,
        .creation = {.type = FS_TYPE_DIRECTORY, .settings = {.which = FS_SET_MODE, .mode = 0777}},
    };
    client_expect(client, &operation, 0);
    return operation.result.attributes;
}

void client_remove_top(struct client *client, const char *name)
{
    struct operation operation = {
        .kind = OPERATION_REMOVE_DIRECTORY,
        .caller = &client_root,
        .directory = client->run->root.inode,
        .name = name,
    };
    client_expect(client, &operation, 0);
}

struct fs_handle client_make_file(struct client *client, const char *name)
{
    struct fs_handle root = client->run->root;
    struct operation operation = {OPERATION_CREATE, .caller = &client_root, .name = name};
    operation.directory = root.inode;
    operation.creation.type = FS_TYPE_FILE;
    client_expect(client, &operation, 0);
    return (struct fs_handle){root.filesystem, operation.result.attributes.inode};
}

void client_remove_file(struct client *client, const char *name)
{
    struct operation operation = {OPERATION_UNLINK, .caller = &client_root, .name = name};
    operation.directory = client->run->root.inode;
    client_expect(client, &operation, 0);
}
