#include "cluster/consensus/message.h"

#include "cluster/encoding.h"

// The library heeds a result's `pre_vote` only from this version on.
#define VOTE_RESULT_VERSION 2
#define ENTRY_BYTES_MIN 12

// Far above any real term or index, and far below overflow.
#define NUMBER_LIMIT ((uint64_t)1 << 60)

struct outgoing {
    const struct raft_message *message;
    const struct stored *stored;
};

static void put_append(struct wire_writer *writer, const struct raft_append_entries *append,
                       const struct stored *stored)
{
    wire_put_u64(writer, append->term);
    wire_put_u64(writer, append->prev_log_index);
    wire_put_u64(writer, append->prev_log_term);
    wire_put_u64(writer, append->leader_commit);
    wire_put_u32(writer, append->n_entries);
    for (unsigned i = 0; i < append->n_entries; i++) {
        const struct stored_entry *entry = stored_entry(stored, append->prev_log_index + 1 + i);
        wire_put_u64(writer, entry->term);
        wire_put_blob(writer, entry->change.data, entry->change.size);
    }
}

static void encode(const void *subject, struct wire_writer *writer)
{
    const struct raft_message *message = ((const struct outgoing *)subject)->message;
    const struct stored *stored = ((const struct outgoing *)subject)->stored;
    wire_put_u8(writer, message->type);
    switch (message->type) {
    case RAFT_APPEND_ENTRIES:
        put_append(writer, &message->append_entries, stored);
        break;
    case RAFT_APPEND_ENTRIES_RESULT:
        wire_put_u64(writer, message->append_entries_result.term);
        wire_put_u64(writer, message->append_entries_result.rejected);
        wire_put_u64(writer, message->append_entries_result.last_log_index);
        break;
    case RAFT_REQUEST_VOTE:
        wire_put_u64(writer, message->request_vote.term);
        wire_put_u64(writer, message->request_vote.last_log_index);
        wire_put_u64(writer, message->request_vote.last_log_term);
        wire_put_u8(writer, message->request_vote.pre_vote);
        wire_put_u8(writer, message->request_vote.disrupt_leader);
        break;
    case RAFT_REQUEST_VOTE_RESULT:
        // The library echoes a pre-vote's term even when its own is higher. A candidate with the
        // best log but an old term would then be refused for ever, without learning why.
        wire_put_u64(writer, max_u64(message->request_vote_result.term, stored->term));
        wire_put_u8(writer, message->request_vote_result.vote_granted);
        wire_put_u8(writer, message->request_vote_result.pre_vote);
        break;
    case RAFT_INSTALL_SNAPSHOT:
        ASSERT(message->install_snapshot.last_index == stored->map->version);
        wire_put_u64(writer, message->install_snapshot.term);
        map_encode(stored->map, writer);
        break;
    case RAFT_TIMEOUT_NOW:
        wire_put_u64(writer, message->timeout_now.term);
        wire_put_u64(writer, message->timeout_now.last_log_index);
        wire_put_u64(writer, message->timeout_now.last_log_term);
        break;
    }
}

struct slice message_encode(const struct raft_message *message, const struct stored *stored)
{
    return encoding_run(encode, &(struct outgoing){message, stored});
}

static uint64_t get_between(struct wire_reader *reader, uint64_t lowest, uint64_t highest)
{
    uint64_t value = wire_get_u64(reader);
    reader->failed |= value < lowest || value > highest;
    return value;
}

static void get_append(struct wire_reader *reader, uint64_t term, struct message *message)
{
    struct raft_append_entries *append = &message->raft.append_entries;
    append->term = term;
    append->prev_log_index = get_between(reader, 1, NUMBER_LIMIT);
    append->prev_log_term = get_between(reader, 1, term);
    append->leader_commit = get_between(reader, 1, NUMBER_LIMIT);
    append->n_entries = encoding_get_count(reader, MESSAGE_ENTRIES_MAX, ENTRY_BYTES_MIN);
    append->entries = message->entries;
    uint64_t entry_term = append->prev_log_term;
    for (unsigned i = 0; i < append->n_entries; i++) {
        entry_term = get_between(reader, entry_term, term);
        struct wire_reader change = wire_get_blob(reader);
        message->entries[i] = (struct raft_entry){
            .term = entry_term,
            .type = RAFT_COMMAND,
            .buf = {.base = (void *)change.next, .len = change.remaining},
        };
    }
}

static void get_snapshot(struct wire_reader *reader, uint64_t term, struct message *message)
{
    struct raft_install_snapshot *install = &message->raft.install_snapshot;
    install->term = term;
    message->snapshot = map_decode(reader);
    if (message->snapshot != NULL) {
        install->last_index = message->snapshot->version;
        install->last_term = message->snapshot->term;
        reader->failed |= install->last_term == 0 || install->last_term > term;
    }
}

bool message_decode(struct wire_reader *reader, struct message *message)
{
    struct raft_message *raft = &message->raft;
    memset(raft, 0, sizeof *raft);
    message->snapshot = NULL;
    raft->type = wire_get_u8(reader);
    uint64_t term = get_between(reader, 1, NUMBER_LIMIT);
    switch (raft->type) {
    case RAFT_APPEND_ENTRIES:
        get_append(reader, term, message);
        break;
    case RAFT_APPEND_ENTRIES_RESULT:
        raft->append_entries_result.term = term;
        raft->append_entries_result.rejected = get_between(reader, 0, NUMBER_LIMIT);
        raft->append_entries_result.last_log_index = get_between(reader, 0, NUMBER_LIMIT);
        break;
    case RAFT_REQUEST_VOTE:
        raft->request_vote.term = term;
        raft->request_vote.last_log_index = get_between(reader, 1, NUMBER_LIMIT);
        raft->request_vote.last_log_term = get_between(reader, 1, term);
        raft->request_vote.pre_vote = encoding_get_bool(reader);
        raft->request_vote.disrupt_leader = encoding_get_bool(reader);
        break;
    case RAFT_REQUEST_VOTE_RESULT:
        raft->request_vote_result.version = VOTE_RESULT_VERSION;
        raft->request_vote_result.term = term;
        raft->request_vote_result.vote_granted = encoding_get_bool(reader);
        raft->request_vote_result.pre_vote = encoding_get_bool(reader);
        break;
    case RAFT_INSTALL_SNAPSHOT:
        get_snapshot(reader, term, message);
        break;
    case RAFT_TIMEOUT_NOW:
        raft->timeout_now.term = term;
        raft->timeout_now.last_log_index = get_between(reader, 1, NUMBER_LIMIT);
        raft->timeout_now.last_log_term = get_between(reader, 1, term);
        break;
    default:
        reader->failed = true;
    }
    return !reader->failed;
}
