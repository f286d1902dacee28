// The three parts of a step of the model: which errors apply, what changes, and what comes back.
#pragma once

#include "tests/sim/model/model.h"

#define REFUSALS_MAX 24

struct refusals {
    bool is_required; // otherwise success is right too
    size_t count;
    int errors[REFUSALS_MAX]; // positive
};

// refusals.c
struct refusals refusals_of(const struct model *model, const struct operation *operation);
bool is_in_group(const struct fs_caller *caller, uint32_t gid);
uint32_t granted_access(const struct model_file *file, const struct fs_caller *caller);

// changes.c: `model` is a private copy, and the operation is not refused.
void apply_change(struct model *model, const struct operation *operation);

// results.c
bool result_matches(const struct model *before, const struct model *after,
                    const struct operation *operation, struct error *why);
