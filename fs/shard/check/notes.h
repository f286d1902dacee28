// What a check must remember about every inode and name, in order, and in bounded memory.
//
// Notes go into a tree of their own, which has no journal and is in no manifest. It reaches the
// drives only once it outgrows a memtable, and a takeover sweeps it away.
#pragma once

#include "fs/shard/store/store.h"
#include "fs/shard/types.h"

enum note_kind {
    NOTE_PENDING, // a record of work under way: its key's space and numbers, and its checksum
    NOTE_INODE,   // with directory 0, an inode and its `change`; otherwise a name and its type
    NOTE_KIND_END,
};

#define NOTE_BYTES 37

// They sort by all but the value, and one that is added twice is there once.
struct note {
    enum note_kind kind;
    struct fs_handle file;
    uint64_t directory;
    uint64_t cookie;
    uint64_t value;
};

void note_encode(struct wire_writer *writer, const struct note *note);
struct note note_decode(struct wire_reader *reader);

struct notes {
    struct store *store;
    struct tree tree;
};

void notes_init(struct notes *notes, struct store *store);

// Frees their chunks too. Nobody else may still be using them.
void notes_destroy(struct notes *notes);

// It never blocks. Add no more than a batch while they are full.
void notes_add(struct notes *notes, const struct note *note);
bool notes_are_full(const struct notes *notes);

// Writes the memtable to the drives. One call at a time; after a failure it can be called again.
int notes_spill(struct notes *notes);

#define NOTES_PER_READ 64

// Zero it, and set `kind`.
struct notes_cursor {
    enum note_kind kind;
    struct key next;
    size_t count;
    struct note notes[NOTES_PER_READ];
};

// Reads the next batch of that kind, and returns its count: 0 at the end, or an error.
int notes_read(struct notes *notes, struct notes_cursor *cursor);
