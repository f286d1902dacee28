#include "cluster/stored.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "cluster/encoding.h"
#include "nvme/node_state.h"

#define STORED_VERSION 1
#define ENTRY_BYTES_MIN 12

struct stored stored_first(struct node_state *state, const struct cluster_map *map, uint32_t node)
{
    struct stored stored = {.state = state, .node = node};
    // A later seat may have voted already, in a state that this one replaces.
    stored.seat = map->version == 1 ? map_node(map, node)->seat : 0;
    random_secret(&stored.state_id, sizeof stored.state_id);
    stored.state_id |= 1;
    stored_replace_map(&stored, map_copy(map));
    return stored;
}

static void encode(const void *subject, struct wire_writer *writer)
{
    const struct stored *stored = subject;
    wire_put_u32(writer, STORED_VERSION);
    wire_put_u32(writer, stored->node);
    wire_put_u64(writer, stored->state_id);
    wire_put_u64(writer, stored->incarnation);
    wire_put_u64(writer, stored->seat);
    wire_put_u64(writer, stored->term);
    wire_put_u64(writer, stored->voted_for);
    map_encode(stored->map, writer);

    uint32_t applied = stored->map->version + 1 - stored->first_index;
    wire_put_u32(writer, stored->entry_count - applied);
    for (uint32_t i = applied; i < stored->entry_count; i++) {
        const struct stored_entry *entry = &stored->entries[i];
        wire_put_u64(writer, entry->term);
        wire_put_blob(writer, entry->change.data, entry->change.size);
    }
}

static bool decode(struct wire_reader *reader, struct stored *stored)
{
    if (wire_get_u32(reader) != STORED_VERSION) {
        return false;
    }
    stored->node = wire_get_u32(reader);
    stored->state_id = wire_get_u64(reader);
    stored->incarnation = wire_get_u64(reader);
    stored->seat = wire_get_u64(reader);
    stored->term = wire_get_u64(reader);
    stored->voted_for = wire_get_u64(reader);
    struct cluster_map *map = map_decode(reader);
    if (map == NULL) {
        return false;
    }
    stored_replace_map(stored, map);
    uint64_t term = map->term;

    uint32_t count = encoding_get_count(reader, UINT32_MAX, ENTRY_BYTES_MIN);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t next_term = wire_get_u64(reader);
        struct wire_reader change = wire_get_blob(reader);
        if (reader->failed || next_term < term) {
            return false;
        }
        term = next_term;
        stored_put_entry(stored, stored->first_index + i, term, change.next, change.remaining);
    }
    return encoding_is_complete(reader) && map_node(map, stored->node) != NULL &&
           (stored->seat == 0 || seat_node(stored->seat) == stored->node) && map->term > 0 &&
           term <= stored->term;
}

int stored_load(struct node_state *state, struct stored *stored, struct error *error)
{
    *stored = (struct stored){.state = state};
    struct slice bytes = {0};
    int status = node_state_read(state, NODE_RECORD_RAFT, &bytes);
    if (status == -ENOENT) {
        return error_set(error, -ENOENT, "this node belongs to no cluster yet");
    }
    if (status != 0) {
        return error_set(error, -EIO, "no drive holds a readable copy of this node's cluster map");
    }
    struct wire_reader reader = wire_reader(bytes.data, bytes.size);
    bool valid = decode(&reader, stored);
    slice_release(&bytes);
    if (!valid) {
        stored_release(stored);
        return error_set(error, -EIO,
                         "this node's cluster map is damaged, or from a newer version of Weft");
    }
    return 0;
}

int stored_save(const struct stored *stored)
{
    struct slice bytes = encoding_run(encode, stored);
    int status = node_state_write(stored->state, NODE_RECORD_RAFT, bytes.data, bytes.size);
    slice_release(&bytes);
    return status;
}

static void keep_entries(struct stored *stored, uint32_t count)
{
    while (stored->entry_count > count) {
        slice_release(&stored->entries[--stored->entry_count].change);
    }
}

void stored_release(struct stored *stored)
{
    keep_entries(stored, 0);
    free(stored->entries);
    map_free(stored->map);
    *stored = (struct stored){0};
}

const struct stored_entry *stored_entry(const struct stored *stored, uint64_t index)
{
    ASSERT(index >= stored->first_index && index - stored->first_index < stored->entry_count);
    return &stored->entries[index - stored->first_index];
}

void stored_put_entry(struct stored *stored, uint64_t index, uint64_t term, const void *change,
                      size_t size)
{
    ASSERT(index > stored->map->version && index - stored->first_index <= stored->entry_count);
    keep_entries(stored, index - stored->first_index);
    stored->entries =
        memory_resize(stored->entries, stored->entry_count + 1, sizeof *stored->entries);
    stored->entries[stored->entry_count++] = (struct stored_entry){
        .term = term,
        .change = size > 0 ? slice_copy(change, size) : (struct slice){0},
    };
}

void stored_drop_entries_before(struct stored *stored, uint64_t index)
{
    if (index <= stored->first_index) {
        return;
    }
    uint32_t dropped = index - stored->first_index;
    ASSERT(dropped <= stored->entry_count);
    for (uint32_t i = 0; i < dropped; i++) {
        slice_release(&stored->entries[i].change);
    }
    stored->first_index = index;
    stored->entry_count -= dropped;
    memmove(stored->entries, stored->entries + dropped,
            stored->entry_count * sizeof *stored->entries);
}

void stored_replace_map(struct stored *stored, struct cluster_map *map)
{
    keep_entries(stored, 0);
    map_free(stored->map);
    stored->map = map;
    if (stored->term < map->term) {
        stored->term = map->term;
        stored->voted_for = 0;
    }
    stored->first_index = map->version + 1;
}

uint64_t incarnation_after(uint64_t incarnation)
{
    return ((incarnation >> 32) + 1) << 32 | (uint32_t)random_next(random_of_core());
}

void stored_hear_witness(struct stored *stored, struct witness witness)
{
    bool overtaken = witness.incarnation != stored->incarnation &&
                     !incarnation_follows(stored->incarnation, witness.incarnation);
    bool wiped = witness.state_id != 0 && witness.state_id != stored->state_id;
    if (overtaken) {
        stored->incarnation = incarnation_after(witness.incarnation);
    }
    if ((overtaken || wiped || witness.abstains) && stored->seat != 0) {
        log_warning("this node has lost state that it once stored, and gives up its vote");
        stored->seat = 0;
    }
}
