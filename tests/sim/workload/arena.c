#include "tests/sim/workload/arena.h"

#include <stdio.h>

#include "base/memory.h"
#include "tests/sim/model/checker.h"
#include "tests/sim/workload/client.h"
#include "tests/sim/workload/generator.h"

#define CALLS_PER_ROUND_MAX (ROUND_OPERATIONS_MAX / 2) // a lookup is recorded as two
#define MODELS_MAX 8                                   // more call for an audit
#define STALE_HANDLES_KEPT 3
#define AUDIT_WHOLE_BYTES (8 * MIB) // beyond this, an audit skips holes

_Static_assert(GENERATOR_FILES_MAX + ROUND_CLIENTS_MAX * CALLS_PER_ROUND_MAX < MODEL_FILES_MAX,
               "a round must not overfill the model");

struct player {
    struct arena *arena;
    size_t index;
    struct client client;
};

struct arena {
    struct run *run;
    char name[24];
    uint64_t flood_bytes;
    struct player players[ROUND_CLIENTS_MAX];
    size_t player_count;
    struct generator generator;
    struct checker checker;
    struct round round;
};

struct arena *arena_create(struct run *run, uint32_t number, uint64_t flood_bytes)
{
    struct arena *arena = MEMORY_NEW(struct arena);
    arena->run = run;
    arena->flood_bytes = flood_bytes;
    snprintf(arena->name, sizeof arena->name, "arena%u", number);
    arena->player_count = run_between(run, 1, ROUND_CLIENTS_MAX);
    for (size_t i = 0; i < arena->player_count; i++) {
        arena->players[i] = (struct player){arena, i, client_create(run)};
    }
    generator_pick_taste(&arena->generator, run);
    if (flood_bytes > 0) {
        generator_make_flood(&arena->generator);
    } else if (number == 0) {
        generator_make_bulky(&arena->generator);
    }

    struct fs_attributes top = client_make_top(&arena->players[0].client, arena->name);
    arena->checker = checker_create(&top);
    arena->generator.handles[arena->generator.handle_count++] =
        (struct handle){top.inode, top.type};
    return arena;
}

static const struct model *likely_model(const struct arena *arena)
{
    return arena->checker.models[0];
}

static struct operation *record(struct player *player, struct operation operation)
{
    struct round *round = &player->arena->round;
    ASSERT(round->counts[player->index] < ROUND_OPERATIONS_MAX);
    struct operation *recorded = &round->operations[player->index][round->counts[player->index]++];
    *recorded = operation;
    return recorded;
}

static const struct result *perform(struct player *player, struct operation request)
{
    struct operation *operation = record(player, request);
    client_perform(&player->client, operation);
    generator_learn(&player->arena->generator, operation);

    const struct result *result = &operation->result;
    if (operation->kind == OPERATION_LOOKUP && result->status == 0 &&
        result->attributes.inode != player->arena->run->root.inode) {
        record(player, (struct operation){
                           .kind = OPERATION_GET_ATTRIBUTES,
                           .caller = operation->caller,
                           .file = result->attributes.inode,
                           .started = operation->started,
                           .ended = operation->ended,
                           .result.attributes = result->attributes,
                       });
    }
    return result;
}

static void end_round(struct arena *arena)
{
    struct error why;
    if (!checker_accept(&arena->checker, &arena->round, &why)) {
        sim_fail("no order of the operations in %s explains their results: %s", arena->name,
                 why.message);
    }
    round_clear(&arena->round);
}

// Alone in its arena, a client can know the time of the last change.
static void make_guard_current(struct player *player, struct operation *operation)
{
    struct operation look = {.kind = OPERATION_GET_ATTRIBUTES, .caller = operation->caller};
    look.file = operation->file;
    operation->settings.expected = perform(player, look)->attributes.changed;
    operation->guard_is_current = true;
}

static void play(void *argument)
{
    struct player *player = argument;
    struct arena *arena = player->arena;
    for (size_t calls = run_between(arena->run, 1, CALLS_PER_ROUND_MAX); calls > 0; calls--) {
        if (run_one_in(arena->run, 2)) {
            fiber_sleep(run_any_scale(arena->run, 2 * MILLISECOND));
        }
        struct operation operation = generator_next(&arena->generator, likely_model(arena));
        if ((operation.settings.which & FS_SET_IF_UNCHANGED) && arena->player_count == 1 &&
            run_one_in(arena->run, 2)) {
            make_guard_current(player, &operation);
        }
        perform(player, operation);
    }
}

static bool may_exist(const struct arena *arena, uint64_t inode)
{
    bool found = false;
    for (size_t i = 0; i < arena->checker.model_count; i++) {
        found |= model_file(arena->checker.models[i], inode) != NULL;
    }
    return found;
}

static void forget_old_handles(struct arena *arena)
{
    struct generator *generator = &arena->generator;
    size_t stale = 0;
    for (size_t i = 0; i < generator->handle_count; i++) {
        stale += !may_exist(arena, generator->handles[i].inode);
    }
    size_t kept = 0;
    for (size_t i = 0; i < generator->handle_count; i++) {
        if (stale > STALE_HANDLES_KEPT && !may_exist(arena, generator->handles[i].inode)) {
            stale--;
        } else {
            generator->handles[kept++] = generator->handles[i];
        }
    }
    generator->handle_count = kept;
}

static bool needs_audit(const struct arena *arena)
{
    bool is_crowded = false;
    for (size_t i = 1; i < arena->checker.model_count; i++) {
        is_crowded |= arena->checker.models[i]->file_count > GENERATOR_FILES_MAX;
    }
    return is_crowded || arena->checker.model_count > MODELS_MAX || run_one_in(arena->run, 100);
}

void arena_work(void *argument)
{
    struct arena *arena = argument;
    struct run *run = arena->run;
    while (!run->is_stopping ||
           (run->is_ending && run->totals->bytes_written < arena->flood_bytes)) {
        fiber_for_each(play, arena->players, arena->player_count, sizeof *arena->players);
        end_round(arena);
        forget_old_handles(arena);
        if (needs_audit(arena)) {
            arena_audit(arena);
        }
    }
}

static void perform_alone(struct arena *arena, struct operation operation)
{
    operation.caller = &client_root;
    perform(&arena->players[run_below(arena->run, arena->player_count)], operation);
    end_round(arena);
}

// Where the audit of a file goes on: at its next data in any model, or else at its end.
static uint64_t skip_holes(const struct arena *arena, uint64_t inode, uint64_t offset)
{
    uint64_t next = model_file(likely_model(arena), inode)->size;
    for (size_t i = 0; i < arena->checker.model_count; i++) {
        const struct model_file *file = model_file(arena->checker.models[i], inode);
        next = min_u64(next, content_next_data(file->content, offset));
    }
    return max_u64(offset, next - min_u64(next, BLOCK_BYTES));
}

static void audit_data(struct arena *arena, uint64_t inode)
{
    uint64_t size = model_file(likely_model(arena), inode)->size;
    for (uint64_t offset = 0; offset < size; offset += FS_IO_MAX) {
        offset = size <= AUDIT_WHOLE_BYTES ? offset : skip_holes(arena, inode, offset);
        struct operation read = {.kind = OPERATION_READ, .file = inode, .offset = offset};
        read.size = FS_IO_MAX;
        perform_alone(arena, read);
    }
}

void arena_audit(void *argument)
{
    struct arena *arena = argument;
    for (size_t i = 0; i < arena->generator.handle_count; i++) {
        struct handle handle = arena->generator.handles[i];
        struct operation operation = {.kind = OPERATION_GET_ATTRIBUTES, .file = handle.inode};
        if (handle.type == FS_TYPE_DIRECTORY) {
            operation = (struct operation){.kind = OPERATION_LIST, .directory = handle.inode};
            operation.size = FS_LIST_MAX;
        } else if (handle.type == FS_TYPE_SYMLINK) {
            operation.kind = OPERATION_READ_LINK;
        }
        perform_alone(arena, operation);
        if (handle.type == FS_TYPE_FILE && may_exist(arena, handle.inode)) {
            audit_data(arena, handle.inode);
        }
    }
    checker_settle(&arena->checker);
}

// Returns an entry that has none below it.
static struct model_entry find_leaf(const struct model *model)
{
    struct model_entry leaf = model->entries[0];
    for (size_t i = 0; i < model->entry_count; i++) {
        if (model->entries[i].directory == leaf.inode) {
            leaf = model->entries[i];
            i = 0;
        }
    }
    return leaf;
}

void arena_remove(void *argument)
{
    struct arena *arena = argument;
    while (likely_model(arena)->entry_count > 0) {
        struct model_entry leaf = find_leaf(likely_model(arena));
        bool is_directory = model_file(likely_model(arena), leaf.inode)->type == FS_TYPE_DIRECTORY;
        perform_alone(arena,
                      (struct operation){
                          .kind = is_directory ? OPERATION_REMOVE_DIRECTORY : OPERATION_UNLINK,
                          .directory = leaf.directory,
                          .name = leaf.name,
                      });
    }
    arena_audit(arena);
    client_remove_top(&arena->players[0].client, arena->name);
}
