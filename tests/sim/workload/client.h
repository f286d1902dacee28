// A user's machine, as NFS makes it behave: it sends each call to some node, and when that node
// dies or is slow it sends the same call, with the same fs_retry, to another. The first may still
// be working on it.
#pragma once

#include "tests/sim/workload/run.h"

struct client {
    struct run *run;
    struct fs_retry retry;
    uint32_t node; // where its last call went
    uint32_t core;
    uint32_t roaming_odds; // of moving on for no reason
    uint64_t patience;     // for a call's first attempt
};

extern const struct fs_caller client_root;

struct client client_create(struct run *run);

// Waits for a permit, and fills in the operation's ticks and its result, which is never in doubt.
void client_perform(struct client *client, struct operation *operation);

// The same, but any other status fails the run.
void client_expect(struct client *client, struct operation *operation, int status);

// Makes and removes a directory in the root, open to all.
struct fs_attributes client_make_top(struct client *client, const char *name);
void client_remove_top(struct client *client, const char *name);

// The same, for a file.
struct fs_handle client_make_file(struct client *client, const char *name);
void client_remove_file(struct client *client, const char *name);
