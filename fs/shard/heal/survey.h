// One pass over all of a shard's segments: how well they are protected, and which most need work.
#pragma once

#include "fs/shard/heal/destinations.h"
#include "fs/shard/shard.h"

// A pass keeps only the most urgent tasks, so its memory does not grow with the data.
#define SURVEY_TASKS_MAX 512

// In order of urgency.
enum task_kind {
    TASK_REBUILD,
    TASK_WIDEN,
    TASK_BALANCE,
};

struct task {
    uint64_t segment;
    enum task_kind kind;
    uint64_t rank; // the lowest goes first
};

struct survey {
    struct shard_protection protection; // but for `rebuilt_bytes`
    struct destinations destinations;
    bool is_passing; // it saw something that will mend itself, so look again soon
    size_t task_count;
    struct task tasks[2 * SURVEY_TASKS_MAX];
};

// Also has the store rewrite those of its own segments that are misplaced. Destroy the
// destinations afterwards, whatever it returns.
int survey_segments(struct shard *shard, struct survey *survey);
