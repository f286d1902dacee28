#include "fs/shard/check/notes.h"

#include <stdlib.h>

#include "fs/shard/tree/reader.h"

// The encoding is the key in the tree, followed by the value.
#define VALUE_BYTES sizeof(uint64_t)
#define KEY_BYTES (NOTE_BYTES - VALUE_BYTES)

void note_encode(struct wire_writer *writer, const struct note *note)
{
    wire_put_u8(writer, (uint8_t)note->kind);
    wire_put_be32(writer, note->file.filesystem);
    wire_put_be64(writer, note->file.inode);
    wire_put_be64(writer, note->directory);
    wire_put_be64(writer, note->cookie);
    wire_put_u64(writer, note->value);
}

static struct note decode(struct wire_reader *key, struct wire_reader *value)
{
    struct note note;

    note.kind = wire_get_u8(key);
    note.file.filesystem = wire_get_be32(key);
    note.file.inode = wire_get_be64(key);
    note.directory = wire_get_be64(key);
    note.cookie = wire_get_be64(key);
    note.value = wire_get_u64(value);
    return note;
}

struct note note_decode(struct wire_reader *reader)
{
    return decode(reader, reader);
}

void notes_init(struct notes *notes, struct store *store)
{
    notes->store = store;
    tree_init(&notes->tree, &store->owner, store->options.cache);
}

void notes_destroy(struct notes *notes)
{
    for (size_t i = 0; i < notes->tree.run_count && !notes->store->stopped; i++) {
        blob_free(&notes->store->owner, &notes->tree.runs[i]->blob);
    }
    tree_destroy(&notes->tree);
}

void notes_add(struct notes *notes, const struct note *note)
{
    struct memtable *memtable = notes->tree.active;
    uint8_t bytes[NOTE_BYTES];
    struct wire_writer writer = wire_writer(bytes, sizeof bytes);

    note_encode(&writer, note);
    struct record record = {{bytes, KEY_BYTES}, .value = {bytes + KEY_BYTES, VALUE_BYTES}};
    struct memtable_entry *entry = memtable_ensure(memtable, record.key);
    free(memtable_exchange(memtable, entry, memtable_value_of(&record, 1)).data);
}

bool notes_are_full(const struct notes *notes)
{
    return memtable_bytes(notes->tree.active) >= notes->store->options.memtable_bytes;
}

int notes_spill(struct notes *notes)
{
    struct tree *tree = &notes->tree;
    int status;

    // Merging first leaves room for the new run.
    while ((status = tree_merge(tree)) > 0) {
        tree_free_retired(tree, tree->retired.count);
    }
    if (status == 0 && tree->frozen == NULL) {
        tree_freeze(tree);
    }
    return status != 0 ? status : tree_flush(tree);
}

static void read_some(struct tree_reader *reader, struct notes_cursor *cursor, struct key *next)
{
    uint8_t bounds[] = {(uint8_t)cursor->kind, (uint8_t)(cursor->kind + 1)};
    struct bytes first =
        cursor->next.size > 0 ? key_bytes(&cursor->next) : (struct bytes){bounds, 1};
    struct tree_scan scan;
    struct record record;

    *next = cursor->next;
    cursor->count = 0;
    tree_scan_begin(&scan, reader, first, (struct bytes){bounds + 1, 1});
    while (cursor->count < NOTES_PER_READ && tree_scan_next(&scan, &record)) {
        struct wire_reader key = wire_reader(record.key.data, record.key.size);
        struct wire_reader value = wire_reader(record.value.data, record.value.size);
        cursor->notes[cursor->count++] = decode(&key, &value);
        key_after(next, record.key);
    }
}

int notes_read(struct notes *notes, struct notes_cursor *cursor)
{
    struct tree_reader reader = {.tree = &notes->tree};
    struct key next;
    int status = 0;

    do {
        read_some(&reader, cursor, &next);
    } while (tree_reader_has_missed(&reader) && (status = tree_reader_load(&reader)) == 0);
    tree_reader_unpin(&reader, false);
    if (status != 0) {
        return status;
    }
    cursor->next = next;
    return (int)cursor->count;
}
