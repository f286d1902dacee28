// A small tree of files that does one operation at a time: the standard that Weft is held to.
//
// It follows POSIX, and Linux where POSIX leaves a choice. Where several errors apply, any of them
// is right. It takes from a result only what it cannot know: the number of a new inode.
#pragma once

#include "base/error.h"
#include "tests/sim/model/content.h"
#include "tests/sim/model/operation.h"

#define MODEL_FILES_MAX 48
#define MODEL_ENTRIES_MAX 64

// Times that tests set lie before this second, and every machine's clock after it.
#define MODEL_RECENT_SECONDS 1000000000

enum model_age {
    MODEL_AGE_RECENT,
    MODEL_AGE_AS_SET,
    MODEL_AGE_EITHER, // after a truncation that left the size as it was
};

struct model_file {
    uint64_t inode;
    enum fs_type type;
    uint32_t mode;
    uint32_t uid;
    uint32_t gid;
    uint32_t links;
    uint32_t device_major;
    uint32_t device_minor;
    enum model_age age;
    struct fs_time modified; // as it was last set, and zero while it is recent
    uint64_t size;
    bool has_shrunk; // and not grown since, so what was cut off may still count as used
    uint64_t parent;
    const char *target;
    struct content *content;
};

struct model_entry {
    uint64_t directory;
    const char *name;
    uint64_t inode;
    uint64_t hash;
};

// Once shared, a model never changes. The top directory is files[0].
struct model {
    size_t references;
    size_t file_count;
    size_t entry_count;
    struct model_file files[MODEL_FILES_MAX];
    struct model_entry entries[MODEL_ENTRIES_MAX];
};

// `top` is an empty directory that has just been made.
struct model *model_create(const struct fs_attributes *top);
struct model *model_share(struct model *model);
void model_release(struct model *model);

// Models that hold the same have the same hash, however they came to.
uint64_t model_hash(const struct model *model);

// These return NULL for what is not there.
const struct model_file *model_file(const struct model *model, uint64_t inode);
const struct model_file *model_lookup(const struct model *model, uint64_t directory,
                                      const char *name);

// Returns a reference to what follows `model` if the operation, with its result, could come next.
// Otherwise returns NULL, and says why not, unless `why` is NULL.
struct model *model_step(struct model *model, const struct operation *operation, struct error *why);
