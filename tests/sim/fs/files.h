// Short ways for a scenario to use files, on a node's core. Unexpected errors fail the test.
#pragma once

#include "fs/client/client.h"
#include "tests/sim/rack.h"

extern const struct fs_caller files_superuser;

struct fs_handle files_root(struct node_core *core);
struct fs_handle files_create(struct node_core *core, struct fs_handle directory, const char *name,
                              enum fs_type type);
void files_unlink(struct node_core *core, struct fs_handle directory, const char *name);
void files_truncate(struct node_core *core, struct fs_handle file, uint64_t size);

// A file, and a copy of what it must hold.
struct twin {
    struct fs_handle file;
    uint8_t *bytes;
    uint64_t size;
};

// Creates an empty file in the root, which may grow to `capacity`.
void twin_create(struct node_core *core, struct twin *twin, const char *name, uint64_t capacity);

// Writes random bytes, and returns the status. A write that fails must have changed nothing.
int twin_write(struct node_core *core, struct twin *twin, uint64_t offset, size_t size);

// Writes all of [0, size).
void twin_fill(struct node_core *core, struct twin *twin, uint64_t size);
void twin_truncate(struct node_core *core, struct twin *twin, uint64_t size);

// A rack_function that compares the whole file with the twin that is its argument.
void twin_check(struct node_core *core, void *argument);
