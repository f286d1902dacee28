#include "fs/shard/names/plan.h"

#include "fs/shard/names/permissions.h"

void plan_add(struct plan *plan, struct step step, const char *name)
{
    ASSERT(plan->step_count < PLAN_STEPS_MAX && strlen(name) <= FS_NAME_MAX);
    memcpy(step.name, name, strlen(name) + 1);
    plan->steps[plan->step_count++] = step;
}

void plan_encode(struct wire_writer *writer, const struct plan *plan, uint32_t shard)
{
    wire_put_u64(writer, plan->id);
    wire_put_u32(writer, plan->coordinator);
    wire_put_u32(writer, plan->filesystem);
    codec_put_caller(writer, &plan->caller);
    for (size_t i = 0; i < plan->step_count; i++) {
        const struct step *step = &plan->steps[i];
        if (inode_shard(step->inode) == shard) {
            wire_put_u8(writer, (uint8_t)step->kind);
            wire_put_u64(writer, step->inode);
            wire_put_u64(writer, step->expected);
            wire_put_u64(writer, step->value);
            wire_put_u8(writer, (uint8_t)step->type);
            wire_put_u8(writer, step->needs_owner);
            wire_put_string(writer, step->name);
        }
    }
}

void plan_decode(struct wire_reader *reader, struct plan *plan)
{
    plan->id = wire_get_u64(reader);
    plan->coordinator = wire_get_u32(reader);
    plan->filesystem = wire_get_u32(reader);
    codec_get_caller(reader, &plan->caller);

    plan->step_count = 0;
    while (reader->remaining > 0 && plan->step_count < PLAN_STEPS_MAX) {
        struct step *step = &plan->steps[plan->step_count++];
        step->kind = wire_get_u8(reader);
        step->inode = wire_get_u64(reader);
        step->expected = wire_get_u64(reader);
        step->value = wire_get_u64(reader);
        step->type = wire_get_u8(reader);
        step->needs_owner = wire_get_u8(reader) != 0;
        wire_get_string(reader, step->name, sizeof step->name);
    }
    reader->failed |= reader->remaining > 0 || plan->id == 0;
}

static int set_entry(struct operation *operation, const struct fs_caller *caller,
                     const struct step *step, struct inode *directory)
{
    const struct fs_attributes *attributes = &directory->attributes;

    if (attributes->type != FS_TYPE_DIRECTORY) {
        return -ENOTDIR;
    }
    struct entry entry = directory_find(operation, directory, step->name);
    if (entry.inode != step->expected ||
        (entry.inode != 0 && step->needs_owner != permissions_need_ownership(caller, attributes))) {
        return SHARD_CONFLICT;
    }
    int status = permissions_check(caller, attributes, FS_ACCESS_WRITE | FS_ACCESS_EXECUTE);
    if (status != 0) {
        return status;
    }
    if (entry.inode != 0) {
        directory_remove(operation, directory, step->name, &entry);
    }
    return step->value != 0
               ? directory_add(operation, directory, step->name, step->value, step->type)
               : 0;
}

static int drop_link(struct operation *operation, struct inode *inode)
{
    if (inode->entry_count > 0) {
        return -ENOTEMPTY;
    }
    if (inode->attributes.type == FS_TYPE_DIRECTORY || inode->attributes.links <= 1) {
        inode_destroy(operation, inode);
    } else {
        inode->attributes.links--;
        inode_touch(inode);
        inode_store(operation, inode);
    }
    return 0;
}

// For the steps that change only the inode's own record.
static int adjust(const struct fs_caller *caller, const struct step *step,
                  struct fs_attributes *attributes)
{
    switch (step->kind) {
    case STEP_ADD_LINK:
        return ++attributes->links > FS_LINK_MAX ? -EMLINK : 0;
    case STEP_RENAME:
        if (step->value == 0) {
            return 0;
        }
        attributes->parent = step->value;
        return permissions_check(caller, attributes, FS_ACCESS_WRITE); // for its ".."
    case STEP_COUNT_MOVE:
        return attributes->change == step->expected ? 0 : SHARD_CONFLICT;
    default:
        return -EPROTO;
    }
}

static int apply_step(struct operation *operation, const struct fs_caller *caller,
                      const struct step *step)
{
    struct inode inode;

    int status = inode_load(operation, step->inode, &inode);
    if (status != 0) {
        return status == -ESTALE ? SHARD_CONFLICT : status;
    }
    if (step->kind == STEP_SET_ENTRY) {
        return set_entry(operation, caller, step, &inode);
    }
    if (step->needs_owner && !permissions_is_owner(caller, &inode.attributes)) {
        return -EPERM;
    }
    if (step->kind == STEP_DROP_LINK) {
        return drop_link(operation, &inode);
    }
    status = adjust(caller, step, &inode.attributes);
    inode_touch(&inode);
    inode_store(operation, &inode);
    return status;
}

int plan_apply(struct operation *operation, const struct plan *plan)
{
    int status = 0;

    for (size_t i = 0; i < plan->step_count && status == 0; i++) {
        if (inode_shard(plan->steps[i].inode) == operation->shard->id) {
            status = apply_step(operation, &plan->caller, &plan->steps[i]);
        }
    }
    return status;
}
