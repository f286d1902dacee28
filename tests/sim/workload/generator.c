#include "tests/sim/workload/generator.h"

#include "tests/sim/workload/client.h"

#define SIXTEEN "0123456789abcdef"
#define EIGHTY SIXTEEN SIXTEEN SIXTEEN SIXTEEN SIXTEEN
#define LONGEST_NAME EIGHTY EIGHTY EIGHTY "0123456789abcde"

static const char *const names[] = {
    "a", "b", "A", LONGEST_NAME, "ab", "caf\xc3\xa9", "cafe\xcc\x81", "\xff\n ", "...", "c",
};
static const char *const bad_names[] = {"", ".", "..", "a/b", (LONGEST_NAME "f")};
static const uint32_t user_ids[] = {0, 1000, 1001, 1002};
static const uint32_t group_ids[] = {0, 100, 101, 102};
static const struct fs_caller users[] = {
    {.uid = 1000, .gid = 100},
    {.uid = 1000, .gid = 100, .stateless = true},
    {.uid = 1001, .gid = 101, .group_count = 2, .groups = {102, 100}},
    {.uid = 1002, .gid = 102, .stateless = true},
};

void generator_pick_taste(struct generator *generator, struct run *run)
{
    static const uint32_t usual_weights[OPERATION_KIND_COUNT] = {
        [OPERATION_GET_ATTRIBUTES] = 2, [OPERATION_ACCESS] = 1,
        [OPERATION_LOOKUP] = 3,         [OPERATION_READ_LINK] = 1,
        [OPERATION_LIST] = 2,           [OPERATION_READ] = 8,
        [OPERATION_WRITE] = 12,         [OPERATION_SET_ATTRIBUTES] = 4,
        [OPERATION_CREATE] = 6,         [OPERATION_LINK] = 2,
        [OPERATION_UNLINK] = 2,         [OPERATION_REMOVE_DIRECTORY] = 1,
        [OPERATION_RENAME] = 6,
    };
    static const uint32_t factors[] = {0, 1, 1, 1, 5};
    static const uint32_t directory_odds[] = {1, 2, 4, 20};
    static const uint64_t spans[] = {100, 16 * KIB, 256 * KIB, 256 * KIB};
    static const size_t largest_writes[] = {100, 8 * KIB, 96 * KIB, 128 * KIB, 256 * KIB};

    generator->run = run;
    for (size_t kind = 0; kind < OPERATION_KIND_COUNT; kind++) {
        generator->weights[kind] = usual_weights[kind] * RUN_PICK(run, factors);
    }
    generator->weights[OPERATION_CREATE]++;
    generator->weights[OPERATION_READ]++;
    generator->file_limit = 2 + run_any_scale(run, GENERATOR_FILES_MAX - 2);
    generator->name_count = run_between(run, 2, ARRAY_LENGTH(names));
    generator->directory_odds = RUN_PICK(run, directory_odds);
    generator->mistake_odds = run_between(run, 8, 50);
    generator->span_bytes = RUN_PICK(run, spans);
    generator->most_bytes = RUN_PICK(run, largest_writes);
    if (run_one_in(run, run->is_long ? 3 : 20)) {
        generator->span_bytes = 3 * MIB;
        generator->most_bytes = FS_IO_MAX;
    }
    generator->least_bytes = 1;
    generator->is_aligned = run_one_in(run, 3);
    generator->is_sparse = run_one_in(run, 3);
    generator->has_users = run_one_in(run, 3);
    if (generator->directory_odds == 1) {
        generator->weights[OPERATION_READ] = 1;
        generator->weights[OPERATION_WRITE] = 0;
        generator->weights[OPERATION_CREATE] += 10;
        generator->weights[OPERATION_RENAME] += 40;
        generator->file_limit = max_u64(generator->file_limit, 10);
    }
}

void generator_make_bulky(struct generator *generator)
{
    memset(generator->weights, 0, sizeof generator->weights);
    generator->weights[OPERATION_WRITE] = 50;
    generator->weights[OPERATION_READ] = 25;
    generator->weights[OPERATION_CREATE] = 15;
    generator->weights[OPERATION_UNLINK] = 1;
    generator->weights[OPERATION_SET_ATTRIBUTES] = 1;
    generator->file_limit = run_between(generator->run, 3, 8);
    generator->name_count = ARRAY_LENGTH(names);
    generator->directory_odds = UINT32_MAX;
    generator->span_bytes = 256 * KIB;
    generator->least_bytes = 24 * KIB;
    generator->most_bytes = 96 * KIB;
    generator->is_sparse = false;
    generator->has_users = false;
}

void generator_make_flood(struct generator *generator)
{
    generator_make_bulky(generator);
    generator->weights[OPERATION_WRITE] = 200;
    generator->file_limit = 4;
    generator->span_bytes = 3 * MIB;
    generator->least_bytes = FS_IO_MAX / 2;
    generator->most_bytes = FS_IO_MAX;
}

static bool errs(struct generator *generator)
{
    return run_one_in(generator->run, generator->mistake_odds);
}

// Prefers a file of this type, or of any if it is 0, that is still there.
static struct handle pick_handle(struct generator *generator, const struct model *model,
                                 enum fs_type type)
{
    struct handle handle = {0};
    for (int tries = errs(generator) ? 1 : 20; tries > 0; tries--) {
        handle = generator->handles[run_below(generator->run, generator->handle_count)];
        bool is_new = handle.inode == generator->handles[generator->handle_count - 1].inode;
        if ((type == 0 || handle.type == type) && (is_new || model_file(model, handle.inode))) {
            break;
        }
    }
    return handle;
}

static void pick_any_name(struct generator *generator, const struct model *model,
                          uint64_t *directory, const char **name)
{
    struct run *run = generator->run;
    *directory = pick_handle(generator, model, FS_TYPE_DIRECTORY).inode;
    *name = errs(generator) && run_one_in(run, 2) ? RUN_PICK(run, bad_names)
                                                  : names[run_below(run, generator->name_count)];
}

static void pick_taken_name(struct generator *generator, const struct model *model,
                            uint64_t *directory, const char **name)
{
    if (model->entry_count == 0 || run_one_in(generator->run, 5)) {
        pick_any_name(generator, model, directory, name);
        return;
    }
    const struct model_entry *entry =
        &model->entries[run_below(generator->run, model->entry_count)];
    *directory = entry->directory;
    *name = entry->name;
}

// Two moves close a loop if each goes below what the other moves. Chance seldom brings that about
// with no directory in common, so this answers the last move with such a one.
static bool pick_counter_move(struct generator *generator, const struct model *model,
                              struct operation *rename)
{
    const struct model_file *into = model_file(model, generator->last_moved_into);
    const struct model_entry *above = NULL;
    const struct model_entry *below = NULL;
    for (size_t i = 0; into != NULL && i < model->entry_count; i++) {
        const struct model_entry *entry = &model->entries[i];
        above = entry->inode == into->parent ? entry : above;
        below = entry->directory == generator->last_moved ? entry : below;
    }
    if (above == NULL || below == NULL) {
        return false;
    }
    rename->directory = above->directory;
    rename->name = above->name;
    rename->to_directory = below->inode;
    return true;
}

static void pick_rename(struct generator *generator, const struct model *model,
                        struct operation *rename)
{
    pick_taken_name(generator, model, &rename->directory, &rename->name);
    pick_any_name(generator, model, &rename->to_directory, &rename->to_name);
    if (generator->directory_odds == 1 && pick_counter_move(generator, model, rename)) {
        generator->last_moved = 0;
        return;
    }
    const struct model_file *moved = model_lookup(model, rename->directory, rename->name);
    generator->last_moved = moved != NULL ? moved->inode : 0;
    generator->last_moved_into = rename->to_directory;
}

static uint64_t pick_offset(struct generator *generator, const struct model *model, uint64_t inode)
{
    static const uint64_t far_places[] = {4 * GIB - 5000, TIB, FS_FILE_SIZE_MAX - 2 * MIB,
                                          FS_FILE_SIZE_MAX - 5000};
    struct run *run = generator->run;
    const struct model_file *file = model_file(model, inode);
    uint64_t offset = run_below(run, generator->span_bytes);
    if (generator->is_sparse && run_one_in(run, 4)) {
        offset = min_u64(offset % (64 * KIB) + RUN_PICK(run, far_places), FS_FILE_SIZE_MAX);
    } else if (file != NULL && file->size < 2 * generator->span_bytes && run_one_in(run, 4)) {
        return file->size;
    } else if (run_one_in(run, 8)) {
        return 0;
    }
    return generator->is_aligned ? offset / BLOCK_BYTES * BLOCK_BYTES : offset;
}

static size_t pick_size(struct generator *generator)
{
    struct run *run = generator->run;
    size_t range = generator->most_bytes - generator->least_bytes;
    if (errs(generator) && run_one_in(run, 4)) {
        return 0;
    }
    size_t above_least = run_one_in(run, 2) ? run_any_scale(run, range) : run_below(run, range + 1);
    size_t size =
        run_one_in(run, 10) ? generator->most_bytes : generator->least_bytes + above_least;
    return generator->is_aligned ? round_up(size, BLOCK_BYTES) : size;
}

static uint32_t pick_mode(struct generator *generator, enum fs_type type)
{
    static const uint32_t file_modes[] = {0666, 0666, 0664, 0644, 0600, 0711, 0755, 0460, 0};
    static const uint32_t directory_modes[] = {0777, 0777, 0777, 01777, 02777, 0775, 0733, 0766};
    if (type == FS_TYPE_SYMLINK) {
        return 0777;
    }
    return type == FS_TYPE_DIRECTORY ? RUN_PICK(generator->run, directory_modes)
                                     : RUN_PICK(generator->run, file_modes);
}

static struct fs_time pick_time(struct run *run)
{
    int64_t seconds = (int64_t)run_below(run, MODEL_RECENT_SECONDS) - MODEL_RECENT_SECONDS / 10;
    return (struct fs_time){seconds, run_below(run, SECOND)};
}

static void pick_settings(struct generator *generator, const struct model *model,
                          struct operation *operation)
{
    static const uint32_t choices[] = {
        FS_SET_MODE,
        FS_SET_MODE,
        FS_SET_UID,
        FS_SET_GID,
        FS_SET_UID | FS_SET_GID | FS_SET_MODE,
        FS_SET_MODIFIED,
        FS_SET_ACCESSED | FS_SET_MODIFIED,
        FS_SET_ACCESSED_NOW | FS_SET_MODIFIED_NOW,
        FS_SET_SIZE | FS_SET_MODIFIED,
        FS_SET_MODIFIED | FS_SET_IF_UNCHANGED,
    };
    struct run *run = generator->run;
    struct fs_settings *settings = &operation->settings;
    settings->which = run_one_in(run, 2) ? FS_SET_SIZE : RUN_PICK(run, choices);
    bool truncates = (settings->which & FS_SET_SIZE) != 0;
    struct handle handle = pick_handle(generator, model, truncates ? FS_TYPE_FILE : 0);
    operation->file = handle.inode;
    settings->mode = pick_mode(generator, handle.type);
    settings->uid = RUN_PICK(run, user_ids);
    settings->gid = RUN_PICK(run, group_ids);
    settings->size = truncates ? pick_offset(generator, model, handle.inode) : 0;
    settings->accessed = pick_time(run);
    settings->modified = pick_time(run);
    settings->expected = pick_time(run);
}

static const char *pick_target(struct run *run)
{
    static char longest[FS_SYMLINK_MAX + 1];
    memset(longest, 't', FS_SYMLINK_MAX);
    return longest + FS_SYMLINK_MAX - 1 - run_any_scale(run, FS_SYMLINK_MAX - 1);
}

static void pick_creation(struct generator *generator, struct fs_creation *creation)
{
    struct run *run = generator->run;
    if (run_one_in(run, generator->directory_odds) && !errs(generator)) {
        creation->type = FS_TYPE_DIRECTORY;
    } else if (generator->file_limit > 4 && run_one_in(run, 4)) {
        creation->type = run_one_in(run, 2) ? FS_TYPE_SYMLINK
                                            : run_between(run, FS_TYPE_BLOCK_DEVICE, FS_TYPE_FIFO);
    } else {
        creation->type = FS_TYPE_FILE;
    }
    creation->settings.which = FS_SET_MODE | (run_one_in(run, 8) ? FS_SET_MODIFIED : 0);
    creation->settings.mode = pick_mode(generator, creation->type);
    creation->settings.modified = pick_time(run);
    if (creation->type == FS_TYPE_SYMLINK) {
        creation->target = pick_target(run);
    }
    if (creation->type == FS_TYPE_BLOCK_DEVICE || creation->type == FS_TYPE_CHARACTER_DEVICE) {
        creation->device_major = run_below(run, 1 << 12);
        creation->device_minor = run_below(run, 1 << 20);
    }
}

static enum operation_kind pick_kind(struct generator *generator, const struct model *model)
{
    struct run *run = generator->run;
    bool is_full = model->file_count >= generator->file_limit ||
                   model->entry_count >= generator->file_limit + 4;
    if (model->file_count == 1 && run_one_in(run, 2)) {
        return OPERATION_CREATE;
    }
    for (;;) {
        enum operation_kind kind = run_pick_weighted(run, generator->weights, OPERATION_KIND_COUNT);
        if (!is_full || (kind != OPERATION_CREATE && kind != OPERATION_LINK)) {
            return kind;
        }
    }
}

struct operation generator_next(struct generator *generator, const struct model *model)
{
    struct run *run = generator->run;
    struct operation next = {.kind = pick_kind(generator, model), .caller = &client_root};
    if (generator->has_users && !run_one_in(run, 4)) {
        next.caller = &RUN_PICK(run, users);
    }
    switch (next.kind) {
    case OPERATION_GET_ATTRIBUTES:
    case OPERATION_ACCESS:
        next.file = pick_handle(generator, model, 0).inode;
        break;
    case OPERATION_READ_LINK:
        next.file = pick_handle(generator, model, FS_TYPE_SYMLINK).inode;
        break;
    case OPERATION_LIST:
        next.directory = pick_handle(generator, model, FS_TYPE_DIRECTORY).inode;
        next.size = run_one_in(run, 2) ? FS_LIST_MAX : run_between(run, 1, 3);
        next.offset = run_one_in(run, 4) ? generator->last_cookie : 0;
        break;
    case OPERATION_READ:
    case OPERATION_WRITE:
        next.file = pick_handle(generator, model, FS_TYPE_FILE).inode;
        next.offset = pick_offset(generator, model, next.file);
        next.size = pick_size(generator);
        next.pattern = run_below(run, CONTENT_PATTERNS);
        break;
    case OPERATION_SET_ATTRIBUTES:
        pick_settings(generator, model, &next);
        break;
    case OPERATION_CREATE:
        pick_any_name(generator, model, &next.directory, &next.name);
        pick_creation(generator, &next.creation);
        if (next.creation.type == FS_TYPE_BLOCK_DEVICE ||
            next.creation.type == FS_TYPE_CHARACTER_DEVICE) {
            next.caller = &client_root;
        }
        break;
    case OPERATION_LINK:
        next.file = pick_handle(generator, model, run_one_in(run, 2) ? FS_TYPE_FILE : 0).inode;
        pick_any_name(generator, model, &next.directory, &next.name);
        break;
    case OPERATION_RENAME:
        pick_rename(generator, model, &next);
        break;
    default:
        pick_taken_name(generator, model, &next.directory, &next.name);
        break;
    }
    if (next.kind == OPERATION_READ && run_one_in(run, 3)) {
        next.offset -= min_u64(next.offset, next.size);
        next.size = min_u64(FS_IO_MAX, 2 * next.size + generator->span_bytes);
    }
    return next;
}

void generator_learn(struct generator *generator, const struct operation *operation)
{
    const struct result *result = &operation->result;
    if (result->entry_count > 0) {
        generator->last_cookie = result->entries[result->entry_count - 1].cookie;
    }
    if (result->status == 0 && operation->kind == OPERATION_CREATE) {
        ASSERT(generator->handle_count < GENERATOR_HANDLES_MAX);
        generator->handles[generator->handle_count++] =
            (struct handle){result->attributes.inode, operation->creation.type};
    }
}
