// A simulated cluster with a few files, for the modes that need real shards behind their parser.
//
// Building one takes as long as a thousand inputs, so it serves many, and is replaced when they
// have worn it out. A finding may therefore depend on the inputs before it.
#pragma once

#include "fs/client/client.h"
#include "tests/fuzz/fuzz.h"
#include "tests/sim/rack.h"

#define FUZZ_NODES 5

enum fuzz_file {
    FUZZ_ROOT,
    FUZZ_DIRECTORY,
    FUZZ_LARGE_FILE, // partly in stripes and partly inline
    FUZZ_TINY_FILE,
    FUZZ_SYMLINK,
    FUZZ_FILE_COUNT,
};

struct fuzz_cluster {
    struct rack *rack;
    uint32_t generation; // counts from 1, and tells a mode when to set up again
    struct fs_handle files[FUZZ_FILE_COUNT];
};

// Call it once for each input. It builds a new cluster if need be.
struct fuzz_cluster *fuzz_cluster(void);

// Has the next input get a new cluster.
void fuzz_cluster_discard(void);

// Whether the simulator has hardly any room for more, so that the process should end.
bool fuzz_cluster_is_last(void);

// Waits for background work to die down. Work that never does is a finding.
void fuzz_cluster_settle(void);

// Runs a function on the only core of a node.
void fuzz_cluster_call(uint32_t node, rack_function function, void *argument);

// The operations of a client, each of which works on the cluster's files or on names of its own,
// and leaves the files in place. Between them they send every kind of request to a shard.
#define FUZZ_ERRANDS 8

// Returns the first failure. Call it on a node.
int fuzz_errand(struct node_core *core, uint32_t errand);
