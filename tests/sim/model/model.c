#include "tests/sim/model/model.h"

#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "tests/sim/model/rules.h"

struct model *model_create(const struct fs_attributes *top)
{
    struct model *model = MEMORY_NEW(struct model);
    model->references = 1;
    model->files[model->file_count++] = (struct model_file){
        .inode = top->inode,
        .type = FS_TYPE_DIRECTORY,
        .mode = top->mode,
        .uid = top->uid,
        .gid = top->gid,
        .links = 2,
        .parent = top->parent,
    };
    return model;
}

struct model *model_share(struct model *model)
{
    model->references++;
    return model;
}

void model_release(struct model *model)
{
    if (--model->references == 0) {
        for (size_t i = 0; i < model->file_count; i++) {
            content_release(model->files[i].content);
        }
        free(model);
    }
}

static struct model *copy(const struct model *model)
{
    struct model *new = memory_allocate(sizeof *new);
    new->references = 1;
    new->file_count = model->file_count;
    new->entry_count = model->entry_count;
    memcpy(new->entries, model->entries, model->entry_count * sizeof *model->entries);
    for (size_t i = 0; i < model->file_count; i++) {
        new->files[i] = model->files[i];
        content_share(new->files[i].content);
    }
    return new;
}

uint64_t model_hash(const struct model *model)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < model->entry_count; i++) {
        sum += model->entries[i].hash;
    }
    for (size_t i = 0; i < model->file_count; i++) {
        const struct model_file *file = &model->files[i];
        uint64_t hash = hash_mix(file->inode + content_hash(file->content));
        hash = hash_mix(hash + 2 * file->size + file->has_shrunk);
        hash = hash_mix(hash + ((uint64_t)file->uid << 32) + file->gid);
        hash = hash_mix(hash + ((uint64_t)file->mode << 32) + file->age);
        sum += hash_mix(hash + file->modified.seconds * SECOND + file->modified.nanoseconds);
    }
    return sum;
}

const struct model_file *model_file(const struct model *model, uint64_t inode)
{
    for (size_t i = 0; i < model->file_count; i++) {
        if (model->files[i].inode == inode) {
            return &model->files[i];
        }
    }
    return NULL;
}

const struct model_file *model_lookup(const struct model *model, uint64_t directory,
                                      const char *name)
{
    for (size_t i = 0; i < model->entry_count; i++) {
        const struct model_entry *entry = &model->entries[i];
        if (entry->directory == directory && strcmp(entry->name, name) == 0) {
            return model_file(model, entry->inode);
        }
    }
    return NULL;
}

static bool status_matches(const struct refusals *refusals, int status)
{
    for (size_t i = 0; i < refusals->count; i++) {
        if (status == -refusals->errors[i]) {
            return true;
        }
    }
    return status == 0 && !refusals->is_required;
}

struct model *model_step(struct model *model, const struct operation *operation, struct error *why)
{
    struct refusals refusals = refusals_of(model, operation);
    if (!status_matches(&refusals, operation->result.status)) {
        if (why != NULL) {
            error_set(why, -EINVAL, "expected: %s",
                      refusals.is_required ? strerror(refusals.errors[0]) : "success");
        }
        return NULL;
    }
    if (operation->result.status != 0) {
        return model_share(model);
    }

    struct model *next = operation_is_change(operation) ? copy(model) : model_share(model);
    if (operation_is_change(operation)) {
        apply_change(next, operation);
    }
    if (!result_matches(model, next, operation, why)) {
        model_release(next);
        return NULL;
    }
    return next;
}
