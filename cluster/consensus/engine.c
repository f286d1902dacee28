#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "cluster/consensus/private.h"

// Applied entries that stay in memory, to spare a voter that lags a little the whole map.
#define TRAILING_ENTRIES 8

// A voter that has just started has no leader to wait for, and pre-vote keeps it from disturbing
// one that exists. So at first it stands this many times sooner.
#define EAGERNESS 6

// Two voters that stand at once can split the vote, so a first candidacy is given up this many
// times sooner. Later ones get the full time, which slow drives may need.
#define IMPATIENCE 3

// A voter that cannot save stays mute until it can.
void engine_save(struct consensus *consensus)
{
    int status;
    while ((status = stored_save(consensus->stored)) != 0 && consensus->stored->seat != 0) {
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
        struct raft_buffer change =
            entry->type == RAFT_CHANGE ? consensus->voters_change : entry->buf;
        stored_put_entry(consensus->stored, update->entries.index + i, entry->term, change.base,
                         entry->type == RAFT_BARRIER ? 0 : change.len);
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
        log_error("this node gives up its vote, since Raft failed: %s", raft_strerror(status));
        stored->seat = 0;
        return;
    }

    stored->term = raft_current_term(&consensus->raft);
    stored->voted_for = raft_voted_for(&consensus->raft);
    if (update.flags & RAFT_UPDATE_ENTRIES) {
        keep_entries(consensus, &update);
    }
    if (update.flags & RAFT_UPDATE_SNAPSHOT) {
        stored_replace_map(stored, map_copy(snapshot));
    }
    if (update.flags & (RAFT_UPDATE_CURRENT_TERM | RAFT_UPDATE_VOTED_FOR | RAFT_UPDATE_ENTRIES |
                        RAFT_UPDATE_SNAPSHOT)) {
        engine_save(consensus);
    }
    if (stored->seat == 0) {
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

static void apply_next_entry(struct consensus *consensus)
{
    struct stored *stored = consensus->stored;
    uint64_t index = stored->map->version + 1;
    const struct stored_entry *entry = stored_entry(stored, index);
    struct wire_reader change = wire_reader(entry->change.data, entry->change.size);
    struct cluster_map *map = map_apply_change(stored->map, &change);
    if (map == NULL) {
        log_error("this node gives up its vote, since change %llu of the map is not valid",
                  (unsigned long long)index);
        stored->seat = 0;
        return;
    }
    map_free(stored->map);
    stored->map = map;
    stored->map->version = index;
    stored->map->term = entry->term;

    struct voter_list voters;
    if (map_change_has_voters(entry->change.data, entry->change.size, &voters)) {
        struct raft_event event = {.type = RAFT_CONFIGURATION};
        event.configuration.index = index;
        event.configuration.conf = seats_configuration(voters);
        step(consensus, event, NULL);
    }
}

// Each committed map is at once the snapshot.
static void apply_committed(struct consensus *consensus)
{
    struct stored *stored = consensus->stored;
    uint64_t committed = raft_commit_index(&consensus->raft);
    if (stored->seat == 0 || committed <= stored->map->version) {
        return;
    }
    while (stored->map->version < committed && stored->seat != 0) {
        apply_next_entry(consensus);
    }
    if (stored->seat == 0) {
        return;
    }
    struct raft_event event = {.type = RAFT_SNAPSHOT};
    event.snapshot.metadata = seats_metadata(stored->map);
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
    consensus->voters_change = entry.buf;
    bool has_voters = seats_convert_entry(&entry);
    step(consensus, (struct raft_event){.type = RAFT_SUBMIT, .submit = {&entry, 1}}, NULL);
    if (has_voters) {
        raft_free(entry.buf.base);
    }
}

// A new leader knows what is committed only once an entry of its own term is.
static bool needs_first_entry(struct consensus *consensus)
{
    const struct stored *stored = consensus->stored;
    if (stored->seat == 0 || raft_state(&consensus->raft) != RAFT_LEADER) {
        return false;
    }
    uint64_t last = raft_last_index(&consensus->raft);
    return (last > stored->map->version ? stored_entry(stored, last)->term : stored->map->term) !=
           stored->term;
}

void engine_announce(struct consensus *consensus)
{
    const struct stored *stored = consensus->stored;
    raft_id leader = 0;
    const char *address;
    if (stored->seat != 0 && !consensus->cannot_save) {
        raft_leader(&consensus->raft, &leader, &address);
    }
    consensus->leader = seat_node(leader);
    bool reigns = leader != 0 && leader == stored->seat && stored->map->term == stored->term;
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

static void hurry_first_candidacy(struct consensus *consensus)
{
    const struct periods *periods = &consensus->options.periods;
    uint64_t now = clock_now();
    if (raft_state(&consensus->raft) != RAFT_CANDIDATE) {
        return;
    }
    if (consensus->stood_at == 0 || now - consensus->stood_at > 2 * periods->failure) {
        consensus->eager_until = now + periods->election;
        raft_set_election_timeout(&consensus->raft, periods->election / IMPATIENCE / MILLISECOND);
    }
    consensus->stood_at = now;
}

void engine_run(struct consensus *consensus, struct raft_event event,
                const struct cluster_map *snapshot)
{
    uint64_t term = consensus->stored->term;
    step(consensus, event, snapshot);
    end_eagerness_if_due(consensus, consensus->stored->term != term);
    if (consensus->stored->term != term) {
        hurry_first_candidacy(consensus);
    }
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
    if (consensus->raft_is_open) {
        raft_close(raft, NULL);
    }
    consensus->raft_is_open = true;
    int status = raft_init(raft, NULL, NULL, stored->seat, seats_address(stored->seat, address));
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
        entries[i] = (struct raft_entry){
            .term = stored->entries[i].term,
            .type = RAFT_COMMAND,
            .buf = {stored->entries[i].change.data, stored->entries[i].change.size},
        };
        seats_convert_entry(&entries[i]);
    }
    struct raft_snapshot_metadata metadata = seats_metadata(stored->map);
    struct raft_event event = {.type = RAFT_START};
    event.start.term = stored->term;
    event.start.voted_for = stored->voted_for;
    event.start.metadata = &metadata;
    event.start.start_index = stored->first_index;
    event.start.entries = entries;
    event.start.n_entries = stored->entry_count;
    engine_run(consensus, event, NULL);
    for (unsigned i = 0; i < event.start.n_entries; i++) {
        if (entries[i].type == RAFT_CHANGE) {
            raft_free(entries[i].buf.base);
        }
    }
    free(entries);
}

void engine_hand_over(struct consensus *consensus, uint64_t seat)
{
    engine_run(consensus, (struct raft_event){.type = RAFT_TRANSFER, .transfer = {seat}}, NULL);
}

void engine_timeout(struct consensus *consensus)
{
    if (consensus->stored->seat != 0) {
        engine_run(consensus, (struct raft_event){.type = RAFT_TIMEOUT}, NULL);
    }
}

void engine_submit(struct consensus *consensus, struct slice change)
{
    submit(consensus, change);
    apply_committed(consensus);
    engine_announce(consensus);
}
