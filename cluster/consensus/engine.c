#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "cluster/consensus/private.h"

// Applied entries that stay in memory, to spare a voter that lags a little the whole map.
#define TRAILING_ENTRIES 8

// The voters are those of the first map.
#define CONFIGURATION_INDEX 1

// A voter that has just started has no leader to wait for, and pre-vote keeps it from disturbing
// one that exists. So at first it stands this many times sooner.
#define EAGERNESS 6

#define ADDRESS_BYTES 16

// The library wants a distinct address for each server, but messages are routed by id.
static const char *address_of(uint32_t node, char address[ADDRESS_BYTES])
{
    snprintf(address, ADDRESS_BYTES, "%u", node);
    return address;
}

static struct raft_snapshot_metadata metadata_of(const struct cluster_map *map, uint64_t term)
{
    struct raft_snapshot_metadata metadata = {
        .index = map->version,
        .term = term,
        .configuration_index = CONFIGURATION_INDEX,
    };
    raft_configuration_init(&metadata.configuration);
    for (uint32_t id = 1; id <= map->node_count; id++) {
        if (map->nodes[id - 1].voter) {
            char address[ADDRESS_BYTES];
            int status = raft_configuration_add(&metadata.configuration, id,
                                                address_of(id, address), RAFT_VOTER);
            ASSERT(status == 0);
        }
    }
    return metadata;
}

// A voter that cannot save stays mute until it can.
static void save(struct consensus *consensus)
{
    int status;
    while ((status = stored_save(consensus->stored)) != 0 && !consensus->stored->abstains) {
        if (!consensus->cannot_save) {
            log_error("cannot store this node's vote and log: %s", strerror(-status));
        }
        consensus->cannot_save = true;
        engine_announce(consensus);
        fiber_sleep(consensus->options.periods.beat);
    }
    consensus->cannot_save = false;
}

static void send_messages(struct consensus *consensus, const struct raft_update *update)
{
    for (unsigned i = 0; i < update->messages.n; i++) {
        const struct raft_message *message = &update->messages.batch[i];
        exchange_send(consensus, message->server_id, message_encode(message, consensus->stored));
    }
}

static void keep_entries(struct consensus *consensus, const struct raft_update *update)
{
    for (unsigned i = 0; i < update->entries.n; i++) {
        const struct raft_entry *entry = &update->entries.batch[i];
        size_t size = entry->type == RAFT_COMMAND ? entry->buf.len : 0;
        stored_put_entry(consensus->stored, update->entries.index + i, entry->term, entry->buf.base,
                         size);
    }
    raft_free(update->entries.batch[0].batch);
}

// Gives the library one event. What it changes is durable before its messages leave.
static void step(struct consensus *consensus, struct raft_event event,
                 const struct cluster_map *snapshot)
{
    struct stored *stored = consensus->stored;
    struct raft_update update;
    event.time = clock_now() / MILLISECOND;
    int status = raft_step(&consensus->raft, &event, &update);
    if (status != 0) {
        log_error("this node will not vote again, since Raft failed: %s", raft_strerror(status));
        stored->abstains = true;
        return;
    }

    stored->term = raft_current_term(&consensus->raft);
    stored->voted_for = raft_voted_for(&consensus->raft);
    if (update.flags & RAFT_UPDATE_ENTRIES) {
        keep_entries(consensus, &update);
    }
    if (update.flags & RAFT_UPDATE_SNAPSHOT) {
        stored_replace_map(stored, map_copy(snapshot), update.snapshot.metadata.term);
    }
    if (update.flags & (RAFT_UPDATE_CURRENT_TERM | RAFT_UPDATE_VOTED_FOR | RAFT_UPDATE_ENTRIES |
                        RAFT_UPDATE_SNAPSHOT)) {
        save(consensus);
    }
    if (stored->abstains) {
        return;
    }
    send_messages(consensus, &update);

    if (update.flags & RAFT_UPDATE_ENTRIES) {
        struct raft_event done = {.type = RAFT_PERSISTED_ENTRIES};
        done.persisted_entries.index = update.entries.index + update.entries.n - 1;
        step(consensus, done, NULL);
    } else if (update.flags & RAFT_UPDATE_SNAPSHOT) {
        struct raft_event done = {.type = RAFT_PERSISTED_SNAPSHOT};
        done.persisted_snapshot.metadata = update.snapshot.metadata;
        done.persisted_snapshot.last = true;
        step(consensus, done, NULL);
    }
}

static void apply_next_entry(struct stored *stored)
{
    uint64_t index = stored->map->version + 1;
    const struct stored_entry *entry = stored_entry(stored, index);
    struct wire_reader change = wire_reader(entry->change.data, entry->change.size);
    struct cluster_map *map = map_apply_change(stored->map, &change);
    if (map == NULL) {
        log_error("this node will not vote again, since change %llu of the map is not valid",
                  (unsigned long long)index);
        stored->abstains = true;
        return;
    }
    map_free(stored->map);
    stored->map = map;
    stored->map->version = index;
    stored->map->term = entry->term;
    stored->map_term = entry->term;
}

// Each committed map is at once the snapshot.
static void apply_committed(struct consensus *consensus)
{
    struct stored *stored = consensus->stored;
    uint64_t committed = raft_commit_index(&consensus->raft);
    if (committed <= stored->map->version) {
        return;
    }
    while (stored->map->version < committed && !stored->abstains) {
        apply_next_entry(stored);
    }
    if (stored->abstains) {
        return;
    }
    struct raft_event event = {.type = RAFT_SNAPSHOT};
    event.snapshot.metadata = metadata_of(stored->map, stored->map_term);
    event.snapshot.trailing = TRAILING_ENTRIES;
    step(consensus, event, NULL);
    if (committed > TRAILING_ENTRIES) {
        stored_drop_entries_before(stored, committed - TRAILING_ENTRIES + 1);
    }
    // The next round spreads the news, and releases the heartbeats that wait for it.
    consensus->round_is_urgent = true;
}

static void submit(struct consensus *consensus, struct slice change)
{
    struct raft_entry entry = {
        .term = consensus->stored->term,
        .type = RAFT_COMMAND,
        .buf = {.base = change.data, .len = change.size},
        .batch = raft_malloc(1), // the library insists on one
    };
    step(consensus, (struct raft_event){.type = RAFT_SUBMIT, .submit = {&entry, 1}}, NULL);
}

// A new leader knows what is committed only once an entry of its own term is.
static bool needs_first_entry(struct consensus *consensus)
{
    const struct stored *stored = consensus->stored;
    if (stored->abstains || raft_state(&consensus->raft) != RAFT_LEADER) {
        return false;
    }
    uint64_t last = raft_last_index(&consensus->raft);
    return (last > stored->map->version ? stored_entry(stored, last)->term : stored->map_term) !=
           stored->term;
}

void engine_announce(struct consensus *consensus)
{
    const struct stored *stored = consensus->stored;
    raft_id leader = 0;
    const char *address;
    if (!stored->abstains && !consensus->cannot_save) {
        raft_leader(&consensus->raft, &leader, &address);
    }
    consensus->leader = leader;
    bool reigns = leader == stored->node && stored->map_term == stored->term;
    if (consensus->reign != 0 && !reigns) {
        consensus->last_led_at = clock_now();
    }
    consensus->reign = reigns ? stored->term : 0;
    waitlist_wake_all(&consensus->progress);
    waitlist_wake_all(&consensus->timer);
    consensus->options.changed(consensus->options.context);
}

static void end_eagerness_if_due(struct consensus *consensus, bool term_changed)
{
    raft_id leader;
    const char *address;
    raft_leader(&consensus->raft, &leader, &address);
    if (consensus->eager_until != 0 &&
        (leader != 0 || term_changed || clock_now() >= consensus->eager_until)) {
        consensus->eager_until = 0;
        raft_set_election_timeout(&consensus->raft,
                                  consensus->options.periods.election / MILLISECOND);
    }
}

static void run(struct consensus *consensus, struct raft_event event,
                const struct cluster_map *snapshot)
{
    uint64_t term = consensus->stored->term;
    step(consensus, event, snapshot);
    end_eagerness_if_due(consensus, consensus->stored->term != term);
    if (needs_first_entry(consensus)) {
        submit(consensus, (struct slice){0});
    }
    apply_committed(consensus);
    engine_announce(consensus);
}

void engine_start(struct consensus *consensus)
{
    const struct stored *stored = consensus->stored;
    const struct periods *periods = &consensus->options.periods;
    struct raft *raft = &consensus->raft;
    char address[ADDRESS_BYTES];
    int status = raft_init(raft, NULL, NULL, stored->node, address_of(stored->node, address));
    ASSERT(status == 0);
    raft_seed(raft, (unsigned)random_next(random_of_core()));
    raft_set_pre_vote(raft, true);
    raft_set_max_inflight_entries(raft, MESSAGE_ENTRIES_MAX);
    raft_set_install_snapshot_timeout(raft, periods->failure / MILLISECOND);
    raft_set_election_timeout(raft, periods->election / EAGERNESS / MILLISECOND);
    consensus->eager_until = clock_now() + periods->failure / 2;
    // With no heartbeat period of its own, a leader writes to all voters at every time-out that we
    // give it. So rounds stay in step, and one can be had on demand.
    raft_set_heartbeat_timeout(raft, 0);

    struct raft_entry *entries = memory_zeroed(stored->entry_count, sizeof *entries);
    for (uint32_t i = 0; i < stored->entry_count; i++) {
        entries[i] = (struct raft_entry){.term = stored->entries[i].term, .type = RAFT_COMMAND};
    }
    struct raft_snapshot_metadata metadata = metadata_of(stored->map, stored->map_term);
    struct raft_event event = {.type = RAFT_START};
    event.start.term = stored->term;
    event.start.voted_for = stored->voted_for;
    event.start.metadata = &metadata;
    event.start.start_index = stored->first_index;
    event.start.entries = entries;
    event.start.n_entries = stored->entry_count;
    run(consensus, event, NULL);
    free(entries);
}

void engine_timeout(struct consensus *consensus)
{
    if (!consensus->stored->abstains) {
        run(consensus, (struct raft_event){.type = RAFT_TIMEOUT}, NULL);
    }
}

void engine_submit(struct consensus *consensus, struct slice change)
{
    submit(consensus, change);
    apply_committed(consensus);
    engine_announce(consensus);
}

// The library rejects entries that precede its snapshot, and can move its commit index backwards
// on a short message. Committed entries match the leader's, so the message can start after them.
static void skip_applied_entries(const struct stored *stored, struct raft_append_entries *append)
{
    if (append->prev_log_index < stored->map->version) {
        unsigned skipped =
            min_u64(append->n_entries, stored->map->version - append->prev_log_index);
        append->entries += skipped;
        append->n_entries -= skipped;
        append->prev_log_index = stored->map->version;
        append->prev_log_term = stored->map_term;
    }
}

// The library asserts that a voter never denies an entry that it has acknowledged, which a late
// rejection seems to do.
static bool admit_result(struct consensus *consensus, uint32_t peer,
                         struct raft_append_entries_result *result)
{
    raft_index matched = 0;
    if (result->rejected == 0 || raft_match_index(&consensus->raft, peer, &matched) != 0) {
        return true;
    }
    result->last_log_index = max_u64(result->last_log_index, matched);
    return result->rejected > matched;
}

// The library's answer to a deposed leader has fields that are not set, so it never sees one. The
// term on our reply tells that leader instead.
static bool admit_leader(struct consensus *consensus, uint64_t term)
{
    uint64_t own_term = consensus->stored->term;
    if (term < own_term || (term == own_term && raft_state(&consensus->raft) == RAFT_LEADER)) {
        return false;
    }
    consensus->last_led_at = clock_now();
    return true;
}

// Decides whether the library sees the message, and gives it the memory that it expects to own.
static bool admit(struct consensus *consensus, uint32_t peer, struct message *message)
{
    struct raft_message *raft = &message->raft;
    switch (raft->type) {
    case RAFT_APPEND_ENTRIES: {
        if (!admit_leader(consensus, raft->append_entries.term)) {
            return false;
        }
        skip_applied_entries(consensus->stored, &raft->append_entries);
        void *batch = raft->append_entries.n_entries > 0 ? raft_malloc(1) : NULL;
        for (unsigned i = 0; i < raft->append_entries.n_entries; i++) {
            raft->append_entries.entries[i].batch = batch;
        }
        return true;
    }
    case RAFT_INSTALL_SNAPSHOT:
        if (!admit_leader(consensus, raft->install_snapshot.term)) {
            return false;
        }
        raft->install_snapshot.conf = metadata_of(message->snapshot, 0).configuration;
        raft->install_snapshot.conf_index = CONFIGURATION_INDEX;
        return true;
    case RAFT_APPEND_ENTRIES_RESULT:
        return admit_result(consensus, peer, &raft->append_entries_result);
    case RAFT_REQUEST_VOTE:
        raft->request_vote.candidate_id = peer;
        return true;
    case RAFT_REQUEST_VOTE_RESULT:
        // In other states the library would take a late pre-vote's term for a real one.
        return raft_state(&consensus->raft) == RAFT_CANDIDATE;
    default:
        return false;
    }
}

void engine_receive(struct consensus *consensus, uint32_t peer, struct message *message)
{
    if (consensus->stored->abstains || !admit(consensus, peer, message)) {
        return;
    }
    char address[ADDRESS_BYTES];
    struct raft_message addressed = message->raft;
    addressed.server_id = peer;
    addressed.server_address = address_of(peer, address);
    run(consensus, (struct raft_event){.type = RAFT_RECEIVE, .receive = {&addressed}},
        message->snapshot);
}

void engine_hear_term(struct consensus *consensus, uint32_t peer, uint64_t term)
{
    if (term > consensus->stored->term && raft_state(&consensus->raft) == RAFT_LEADER) {
        struct message message = {.raft.type = RAFT_APPEND_ENTRIES_RESULT};
        message.raft.append_entries_result.term = term;
        engine_receive(consensus, peer, &message);
    }
}
