// Shields the library from messages that it mishandles, and says why at each place.
#include "base/clock.h"
#include "cluster/consensus/private.h"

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
        append->prev_log_term = stored->map->term;
    }
}

// The library asserts that a voter never denies an entry that it has acknowledged, which a late
// rejection seems to do.
static bool admit_result(struct consensus *consensus, uint64_t peer,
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

// Decides whether the library sees the message.
static bool admit(struct consensus *consensus, uint64_t peer, struct message *message)
{
    struct raft_message *raft = &message->raft;
    switch (raft->type) {
    case RAFT_APPEND_ENTRIES:
        return admit_leader(consensus, raft->append_entries.term);
    case RAFT_INSTALL_SNAPSHOT:
        if (!admit_leader(consensus, raft->install_snapshot.term)) {
            return false;
        }
        raft->install_snapshot.conf = seats_configuration(map_voters(message->snapshot));
        raft->install_snapshot.conf_index = message->snapshot->version;
        return true;
    case RAFT_APPEND_ENTRIES_RESULT:
        return admit_result(consensus, peer, &raft->append_entries_result);
    case RAFT_REQUEST_VOTE:
        raft->request_vote.candidate_id = peer;
        // The library never forgets a leader while it does not know itself for a voter, so a new
        // voter whose leader died too soon would refuse every successor.
        raft->request_vote.disrupt_leader |=
            !seats_has(&consensus->raft, consensus->stored->seat) &&
            clock_now() - consensus->last_led_at >= consensus->options.periods.election;
        return true;
    case RAFT_TIMEOUT_NOW:
        return raft->timeout_now.term == consensus->stored->term;
    case RAFT_REQUEST_VOTE_RESULT:
        // In other states the library would take a late pre-vote's term for a real one.
        return raft_state(&consensus->raft) == RAFT_CANDIDATE;
    default:
        return false;
    }
}

static void deliver(struct consensus *consensus, uint64_t peer, struct raft_message message,
                    const struct cluster_map *snapshot)
{
    char address[ADDRESS_BYTES];
    message.server_id = peer;
    message.server_address = seats_address(peer, address);
    engine_run(consensus, (struct raft_event){.type = RAFT_RECEIVE, .receive = {&message}},
               snapshot);
}

static bool has_voters(const struct raft_entry *entry)
{
    struct voter_list voters;
    return map_change_has_voters(entry->buf.base, entry->buf.len, &voters);
}

// Delivers the first entries of `rest`, up to one that changes the voters or that one alone, and
// takes them off it. The library would note a configuration under the index of the message's first
// entry. Returns whether it may take more.
static bool deliver_part(struct consensus *consensus, uint64_t peer,
                         struct raft_append_entries *rest)
{
    skip_applied_entries(consensus->stored, rest);
    struct raft_message message = {.type = RAFT_APPEND_ENTRIES, .append_entries = *rest};
    struct raft_entry *entries = rest->entries;
    unsigned count = min_u64(rest->n_entries, 1);
    while (count < rest->n_entries && !has_voters(&entries[0]) && !has_voters(&entries[count])) {
        count++;
    }
    message.append_entries.n_entries = count;
    if (count == 0) {
        deliver(consensus, peer, message, NULL);
        return false;
    }
    void *batch = raft_malloc(1); // the library expects to own one
    for (unsigned i = 0; i < count; i++) {
        entries[i].batch = batch;
    }
    consensus->voters_change = entries[0].buf;
    bool is_converted = seats_convert_entry(&entries[0]);
    deliver(consensus, peer, message, NULL);
    if (is_converted) {
        raft_free(entries[0].buf.base);
    }
    rest->prev_log_index += count;
    rest->prev_log_term = entries[count - 1].term;
    rest->entries += count;
    rest->n_entries -= count;
    return rest->n_entries > 0 && consensus->stored->seat != 0 &&
           raft_last_index(&consensus->raft) >= rest->prev_log_index;
}

void engine_receive(struct consensus *consensus, uint64_t peer, struct message *message)
{
    if (consensus->stored->seat == 0 || !admit(consensus, peer, message)) {
        return;
    }
    if (message->raft.type != RAFT_APPEND_ENTRIES) {
        deliver(consensus, peer, message->raft, message->snapshot);
        return;
    }
    while (deliver_part(consensus, peer, &message->raft.append_entries)) {
    }
}

void engine_hear_term(struct consensus *consensus, uint64_t peer, uint64_t term)
{
    if (term > consensus->stored->term && raft_state(&consensus->raft) == RAFT_LEADER) {
        struct message message = {.raft.type = RAFT_APPEND_ENTRIES_RESULT};
        message.raft.append_entries_result.term = term;
        engine_receive(consensus, peer, &message);
    }
}
