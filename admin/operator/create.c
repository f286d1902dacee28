// Creation has three steps, and each begins only when the one before has succeeded on every node:
//
//   look    each node shows its key, its drives and its state; nothing changes
//   claim   each gets a certificate and the first map, and claims its drives
//   start   each durably notes that it has started, and joins
//
// The nodes' own states therefore say how far an earlier attempt got, and the operator's machine
// keeps nothing. While no node has started, none has voted or stored data, and claiming can be
// repeated. Once one has, all were claimed. A blank node is then one that lost its drives, and
// giving it the first map again would let it vote as if it had never voted; so that is refused,
// and join.c gives it a new id instead.
#include "admin/operator/create.h"

#include "admin/operator/enrol.h"
#include "admin/output.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/sync.h"
#include "cluster/map_codec.h"
#include "config/values.h"

#define CALLS_AT_ONCE 32

struct candidate;

struct creation {
    const struct remote *remote;
    bool show_progress;
    struct tls_key authority_key;
    struct candidate *candidates;
    struct plan_node *hardware;
    size_t count;
    uint8_t cluster_id[MAP_ID_BYTES];
    struct wire_writer map;

    int (*step)(struct candidate *candidate);
    struct semaphore calls;
};

struct candidate {
    struct creation *creation;
    struct applicant applicant;
    struct plan_node *hardware;
    int status;
    struct error error;
};

static void run_step(void *argument)
{
    struct candidate *candidate = argument;
    struct creation *creation = candidate->creation;
    semaphore_acquire(&creation->calls, 1);
    candidate->status = creation->step(candidate);
    semaphore_release(&creation->calls, 1);
}

// Takes the step on a range of nodes, prints the failures, and returns their number.
static size_t take_step(struct creation *creation, int (*step)(struct candidate *), size_t first,
                        size_t count)
{
    struct candidate *candidates = &creation->candidates[first];
    creation->step = step;
    fiber_for_each(run_step, candidates, count, sizeof *candidates);
    size_t failures = 0;
    for (size_t i = 0; i < count; i++) {
        if (candidates[i].status != 0) {
            output_note("%s", candidates[i].error.message);
            failures++;
        }
    }
    return failures;
}

// ---- Looking

static int look(struct candidate *candidate)
{
    return enrol_look(candidate->creation->remote, &candidate->applicant, candidate->hardware,
                      &candidate->error);
}

static const struct candidate *first_in(const struct creation *creation, enum node_phase phase)
{
    for (size_t i = 0; i < creation->count; i++) {
        if (creation->candidates[i].applicant.phase == phase) {
            return &creation->candidates[i];
        }
    }
    return NULL;
}

// Takes over the id of an earlier attempt, or makes one.
static int choose_id(struct creation *creation, struct error *error)
{
    const struct candidate *first = NULL;
    for (const struct candidate *candidate = creation->candidates;
         candidate < creation->candidates + creation->count; candidate++) {
        if (!candidate->applicant.has_cluster) {
            continue;
        }
        first = first != NULL ? first : candidate;
        if (memcmp(first->applicant.cluster_id, candidate->applicant.cluster_id, MAP_ID_BYTES) !=
            0) {
            return error_set(error, -EEXIST,
                             "%s and %s belong to different clusters; nothing was changed",
                             first->applicant.node->name, candidate->applicant.node->name);
        }
    }
    if (first != NULL) {
        memcpy(creation->cluster_id, first->applicant.cluster_id, MAP_ID_BYTES);
    } else {
        random_secret(creation->cluster_id, MAP_ID_BYTES);
    }
    return 0;
}

static int look_at_all(struct creation *creation, struct error *error)
{
    size_t failures = take_step(creation, look, 0, creation->count);
    const struct candidate *running = first_in(creation, NODE_RUNNING);
    if (failures > 0) {
        return error_set(error, -EAGAIN, "%s%zu of %zu nodes cannot take part; nothing was changed",
                         running != NULL ? "a cluster already exists, and " : "", failures,
                         creation->count);
    }
    int status = choose_id(creation, error);
    if (status != 0 || running == NULL) {
        return status;
    }
    const struct candidate *blank = first_in(creation, NODE_UNCLAIMED);
    if (blank != NULL) {
        return error_set(error, -EEXIST,
                         "a cluster already exists on %s, and %s is not part of it or has lost its "
                         "drives; nothing was changed, and `weft node add` can take it in",
                         running->applicant.node->name, blank->applicant.node->name);
    }
    if (first_in(creation, NODE_CLAIMED) == NULL) {
        return error_set(error, -EALREADY, "the cluster already exists; nothing was changed");
    }
    return 0;
}

// ---- Claiming and starting

static int claim(struct candidate *candidate)
{
    const struct creation *creation = candidate->creation;
    struct enrolment enrolment = {
        .authority_key = &creation->authority_key,
        .cluster_id = creation->cluster_id,
        .id = 1 + (candidate - creation->candidates),
        .map = creation->map.start,
        .map_bytes = creation->map.size,
    };
    return enrol_claim(creation->remote, &candidate->applicant, &enrolment, &candidate->error);
}

static int start(struct candidate *candidate)
{
    const struct creation *creation = candidate->creation;
    return enrol_start(creation->remote, &candidate->applicant, creation->cluster_id,
                       &candidate->error);
}

static int cut_short(struct error *error)
{
    return error_set(error, -EIO, "creation was cut short; run the same command again to resume");
}

static void show_plan(const struct creation *creation, const struct cluster_map *map)
{
    for (size_t i = 0; i < creation->count; i++) {
        enrol_show(&creation->candidates[i].applicant, &creation->hardware[i]);
    }
    output_note("Claiming %u drives, with stripe %u+%u and chunks of %s", map->drive_count,
                map->data_pieces, map->parity_pieces,
                config_size_text((uint64_t)map->chunk_blocks * BLOCK_BYTES).text);
}

static int claim_all(struct creation *creation, struct error *error)
{
    struct cluster_map *map = NULL;
    int status = plan_map(creation->remote->config, creation->hardware, creation->cluster_id,
                          &creation->authority_key, &map, error);
    if (status != 0) {
        return status;
    }
    if (creation->show_progress) {
        show_plan(creation, map);
    }
    size_t size = map_encoded_size(map);
    creation->map = wire_writer(memory_allocate(size), size);
    map_encode(map, &creation->map);
    map_free(map);

    // The first node goes alone, so that of two operators at once only one gets any further.
    if (take_step(creation, claim, 0, 1) > 0 ||
        take_step(creation, claim, 1, creation->count - 1) > 0) {
        return cut_short(error);
    }
    return 0;
}

static int create(struct creation *creation, struct error *error)
{
    int status = credential_load_authority_key(creation->remote->credential_directory.text,
                                               &creation->authority_key, error);
    if (status == 0) {
        status = look_at_all(creation, error);
    }
    if (status == 0 && first_in(creation, NODE_RUNNING) == NULL) {
        status = claim_all(creation, error);
    }
    if (status != 0) {
        return status;
    }
    if (creation->show_progress) {
        output_note("Starting %zu nodes", creation->count);
    }
    return take_step(creation, start, 0, creation->count) > 0 ? cut_short(error) : 0;
}

int create_cluster(const struct remote *remote, bool show_progress, struct error *error)
{
    size_t count = remote->config->node_count;
    struct creation creation = {
        .remote = remote,
        .show_progress = show_progress,
        .candidates = memory_zeroed(count, sizeof(struct candidate)),
        .hardware = memory_zeroed(count, sizeof(struct plan_node)),
        .count = count,
        .calls = {.available = CALLS_AT_ONCE},
    };
    for (size_t i = 0; i < count; i++) {
        creation.candidates[i].creation = &creation;
        creation.candidates[i].applicant.node = &remote->config->nodes[i];
        creation.candidates[i].hardware = &creation.hardware[i];
    }
    int status = create(&creation, error);
    free(creation.map.start);
    free(creation.hardware);
    free(creation.candidates);
    return status;
}
