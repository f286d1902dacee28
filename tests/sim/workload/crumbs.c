#include "tests/sim/workload/crumbs.h"

#include "base/memory.h"
#include "tests/sim/workload/client.h"

#define NAME "crumbs"
#define COUNT 600
#define SPACING 64
#define WRITERS 20

struct crumbs {
    struct client client;
    struct fs_handle file;
    struct fs_client *writer;
    uint32_t written;
};

static void write_some(void *argument)
{
    struct crumbs *crumbs = argument;
    struct slice crumb = slice_copy("x", 1);
    while (crumbs->written < COUNT) {
        uint64_t offset = (uint64_t)crumbs->written++ * SPACING;
        int status = fs_write(crumbs->writer, &client_root, crumbs->file, offset, crumb,
                              &(struct fs_change){0});
        if (status != 0) {
            sim_fail("cannot write a crumb: %s", strerror(-status));
        }
    }
    slice_release(&crumb);
}

static void write_all(struct node_core *core, void *argument)
{
    struct crumbs *crumbs = argument;
    struct fiber_group writers = {0};
    crumbs->writer = core->client;
    for (int i = 0; i < WRITERS; i++) {
        fiber_group_spawn(&writers, write_some, crumbs);
    }
    fiber_group_wait(&writers);
}

struct crumbs *crumbs_create(struct run *run)
{
    struct crumbs *crumbs = MEMORY_NEW(struct crumbs);
    crumbs->client = client_create(run);
    crumbs->file = client_make_file(&crumbs->client, NAME);
    rack_call(run->rack, 1, 0, write_all, crumbs);
    return crumbs;
}

static void resize(struct crumbs *crumbs, uint64_t size)
{
    struct operation operation = {OPERATION_SET_ATTRIBUTES, .caller = &client_root};
    operation.file = crumbs->file.inode;
    operation.settings = (struct fs_settings){.which = FS_SET_SIZE, .size = size};
    client_expect(&crumbs->client, &operation, 0);
}

void crumbs_sweep_up(void *argument)
{
    struct crumbs *crumbs = argument;
    struct run *run = crumbs->client.run;
    uint64_t kept = run_below(run, COUNT * SPACING / 4);
    for (uint64_t wait = run_below(run, 400); wait > 0 && !run->is_stopping; wait--) {
        waitlist_wait_until(&run->operation_ended, clock_now() + run->shape->failure_timeout);
    }
    resize(crumbs, kept);
    resize(crumbs, COUNT * SPACING);

    struct operation read = {OPERATION_READ, .caller = &client_root, .size = COUNT * SPACING};
    read.file = crumbs->file.inode;
    client_expect(&crumbs->client, &read, 0);
    for (size_t i = 0; i < read.size; i++) {
        if (i >= read.result.data.size ||
            read.result.data.data[i] != (i < kept && i % SPACING == 0 ? 'x' : 0)) {
            sim_fail("byte %zu is wrong, in a file that was cut at %zu", i, (size_t)kept);
        }
    }
    result_release(&read.result);
    client_remove_file(&crumbs->client, NAME);
    free(crumbs);
}
