#include "fs/shard/check/names.h"

#include "base/memory.h"
#include "fs/shard/check/entries.h"
#include "fs/shard/check/pass.h"

// Enough that a message carries several, even with a thousand shards.
#define GATHERED_MAX 8192
#define MESSAGES_AT_ONCE 16

struct name_pass {
    struct pass pass;
    struct note *gathered;
    size_t count;
};

struct message {
    struct census *census;
    const struct note *notes; // all for one shard
    size_t count;
    int status;
};

static void gather(struct pass *pass, struct operation *operation, struct bytes key,
                   struct wire_reader *value)
{
    struct name_pass *names = CONTAINER_OF(pass, struct name_pass, pass);
    uint32_t shard_count = cluster_view_map(operation->shard->view)->shard_count;
    struct stored_entry entry;

    key_parse_file(key, &entry.directory, &entry.record, &entry.cookie);
    if (entry.record == FILE_ENTRY && entries_decode(operation, key, value, &entry) &&
        inode_shard(entry.inode) < shard_count) {
        names->gathered[names->count++] = (struct note){
            .kind = NOTE_INODE,
            .file = {entry.directory.filesystem, entry.inode},
            .directory = entry.directory.inode,
            .cookie = entry.cookie,
            .value = entry.type,
        };
    }
}

static void send_message(void *argument)
{
    struct message *message = argument;
    struct slice bytes = slice_allocate(message->count * NOTE_BYTES);
    struct wire_writer writer = wire_writer(bytes.data, bytes.size);
    struct payload payload = {0};
    struct shard_call call;

    for (size_t i = 0; i < message->count; i++) {
        note_encode(&writer, &message->notes[i]);
    }
    payload_append(&payload, bytes);
    census_call_begin(&call, CHECK_MESSAGE_NAMES, message->notes[0].file);
    wire_put_u64(&call.arguments, message->census->round);
    call.rpc.payload = &payload;
    message->status = shard_call_end(&call, census_ask(message->census, &call));
    payload_release(&payload);
}

static int by_inode(const void *left, const void *right)
{
    uint64_t a = ((const struct note *)left)->file.inode;
    uint64_t b = ((const struct note *)right)->file.inode;

    return (a > b) - (a < b);
}

// Sends to the next few shards, and moves `*next` past their notes.
static int send_some(const struct name_pass *names, size_t *next)
{
    struct message messages[MESSAGES_AT_ONCE];
    size_t count = 0;
    int status = 0;

    for (; count < MESSAGES_AT_ONCE && *next < names->count; count++) {
        uint32_t shard = inode_shard(names->gathered[*next].file.inode);
        messages[count] = (struct message){names->pass.census, .notes = &names->gathered[*next]};
        for (; *next < names->count && inode_shard(names->gathered[*next].file.inode) == shard;
             ++*next) {
            messages[count].count++;
        }
    }
    fiber_for_each(send_message, messages, count, sizeof messages[0]);
    for (size_t i = 0; i < count && status == 0; i++) {
        status = messages[i].status;
    }
    return status;
}

static int send_gathered(struct pass *pass)
{
    struct name_pass *names = CONTAINER_OF(pass, struct name_pass, pass);
    struct store *store = &pass->census->shard->store;
    int status;

    if (!pass->is_at_end && names->count + PASS_STRIDE_RECORDS <= GATHERED_MAX) {
        return 0;
    }
    // A name that a takeover could undo must not be counted.
    do {
        status = store_settle(store, journal_last_sequence(store->journal), NEVER);
    } while (census_retries(pass->census, &status));

    qsort(names->gathered, names->count, sizeof names->gathered[0], by_inode);
    for (size_t next = 0; next < names->count && status == 0;) {
        status = send_some(names, &next);
    }
    names->count = 0;
    return status;
}

int names_send(struct census *census)
{
    struct name_pass names = {
        .pass = {census, sizeof names, gather, .rest = send_gathered},
        .gathered = memory_zeroed(GATHERED_MAX, sizeof(struct note)),
    };
    int status = pass_over_space(&names.pass, KEYS_FILE);

    free(names.gathered);
    return status;
}

int names_receive(struct census *census, const struct payload *payload)
{
    if (payload->size % NOTE_BYTES != 0 || payload->size > (size_t)GATHERED_MAX * NOTE_BYTES) {
        return -EPROTO;
    }
    if (!census->judges || census->failure != 0 || census->allowed > CHECK_PHASE_NAMES) {
        return 0;
    }
    if (notes_are_full(&census->notes)) {
        event_raise(&census->stirred);
        return SHARD_DELAYED;
    }
    struct slice bytes = payload_flatten(payload, 0, payload->size);
    for (struct wire_reader reader = wire_reader(bytes.data, bytes.size); reader.remaining > 0;) {
        struct note note = note_decode(&reader);
        note.kind = NOTE_INODE;
        notes_add(&census->notes, &note);
    }
    slice_release(&bytes);
    return 0;
}
