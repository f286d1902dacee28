// Makes up operations for one arena. Most make sense, and some are mistakes.
#pragma once

#include "tests/sim/model/model.h"
#include "tests/sim/workload/run.h"

#define GENERATOR_FILES_MAX 28
#define GENERATOR_HANDLES_MAX 256

struct handle {
    uint64_t inode;
    enum fs_type type;
};

// Each generator has a taste of its own, which leaves some things out and overdoes others.
struct generator {
    struct run *run;
    uint32_t weights[OPERATION_KIND_COUNT];
    uint32_t file_limit;
    uint32_t name_count;
    uint32_t directory_odds;
    uint32_t mistake_odds;
    uint64_t span_bytes; // where most reads and writes start
    size_t least_bytes;  // of a write
    size_t most_bytes;
    bool is_aligned;
    bool is_sparse;
    bool has_users;

    // What clients have heard of, some of it gone by now.
    struct handle handles[GENERATOR_HANDLES_MAX];
    size_t handle_count;
    uint64_t last_cookie;
    uint64_t last_moved; // by the last rename that was made up, or 0
    uint64_t last_moved_into;
};

void generator_pick_taste(struct generator *generator, struct run *run);

// Mostly writes that are just large enough to bypass the journal, and reads.
void generator_make_bulky(struct generator *generator);

// Large writes and little else, to go through the drives' space.
void generator_make_flood(struct generator *generator);

// `model` is how things probably stood when the round began.
struct operation generator_next(struct generator *generator, const struct model *model);

void generator_learn(struct generator *generator, const struct operation *operation);
