// One NFSv3 connection that keeps a number of calls in flight. Any failure ends the program.
#pragma once

#include <netinet/in.h>
#include <stdatomic.h>

#include "base/random.h"
#include "fs/nfs/v3/protocol.h"

#define LOAD_DEPTH_MAX 256

struct workload {
    enum nfs3_procedure procedure; // CREATE or LOOKUP in a directory, or READ or WRITE in a file
    uint64_t first;                // a stream's calls are numbered from here
    uint64_t count;
    uint64_t stride; // between those numbers, each of which gives a name or a place
    uint32_t depth;
    uint32_t io_bytes;
    uint64_t file_bytes; // reads and writes wrap around here
    bool is_random;
};

// All streams add to it.
struct progress {
    atomic_uint_least64_t calls;
    atomic_uint_least64_t longest; // of the calls answered since someone reset it
    atomic_uint streams_done;
};

struct load_stream {
    const struct workload *workload;
    struct progress *progress;
    struct sockaddr_in server;
    uint8_t handle[NFS3_FHSIZE];
    size_t handle_bytes;
};

// A thread's function. It returns when all calls have succeeded.
void *load_stream_run(void *stream);

uint64_t monotonic_now(void);
