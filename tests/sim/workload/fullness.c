#include <string.h>

#include "fs/shard/protocol.h"
#include "tests/sim/ballast.h"
#include "tests/sim/model/content.h"
#include "tests/sim/workload/client.h"
#include "tests/sim/workload/episodes.h"
#include "tests/sim/workload/harm.h"
#include "tests/sim/workload/pace.h"
#include "tests/sim/workload/tenants.h"

#define FREE_CHUNKS 3
#define FILLER_NAME "filler"

struct filler {
    struct run *run;
    struct client client;
    struct fs_handle file;
    uint32_t pieces; // of FS_IO_MAX each, whose number is their pattern
};

static void write_until_refused(struct node_core *core, void *argument)
{
    struct filler *filler = argument;
    int status = 0;
    while (status == 0) {
        struct slice data = slice_copy(content_pattern(filler->pieces), FS_IO_MAX);
        struct fs_change change;
        status = fs_write(core->client, &client_root, filler->file,
                          (uint64_t)filler->pieces * FS_IO_MAX, data, &change);
        slice_release(&data);
        filler->pieces += status == 0;
    }
    if (status != -ENOSPC) {
        sim_fail("a write to a full cluster gives: %s", strerror(-status));
    }
}

static void read_back(struct filler *filler)
{
    for (uint32_t piece = 0; piece <= filler->pieces; piece++) {
        struct operation read = {OPERATION_READ, .caller = &client_root, .size = FS_IO_MAX};
        read.file = filler->file.inode;
        read.offset = (uint64_t)piece * FS_IO_MAX;
        client_expect(&filler->client, &read, 0);
        struct slice data = read.result.data;
        if (data.size != (piece < filler->pieces ? FS_IO_MAX : 0) ||
            (data.size > 0 && memcmp(data.data, content_pattern(piece), data.size) != 0)) {
            sim_fail("%s: these are not the bytes that filled the cluster",
                     operation_describe(&read).text);
        }
        result_release(&read.result);
    }
}

// The client tries again while there is no space, and fails the run after a minute of that.
static void write_again(struct filler *filler)
{
    filler->file = client_make_file(&filler->client, FILLER_NAME);
    struct operation write = {OPERATION_WRITE, .caller = &client_root, .size = FS_IO_MAX};
    write.file = filler->file.inode;
    client_expect(&filler->client, &write, 0);
    client_remove_file(&filler->client, FILLER_NAME);
}

static uint64_t count_chunks(const struct filler *filler)
{
    return rack_count_chunks_of(filler->run->rack, inode_shard(filler->file.inode),
                                CHUNK_CLASS_DATA);
}

// The file's chunks must be freed while the cluster is still full. That need not leave room for a
// write: they first repay what takeovers and checkpoints have taken from the drives' reserves.
static void await_chunks(const struct filler *filler, uint64_t chunks_before)
{
    const struct run *run = filler->run;
    // The file's shard keeps one segment open.
    uint64_t width = run->shape->data_pieces + run->shape->parity_pieces;
    uint64_t deadline = clock_now() + 60 * SECOND;
    while (count_chunks(filler) > chunks_before + width) {
        if (clock_now() > deadline) {
            sim_fail("a full cluster does not free the chunks of a file that was deleted");
        }
        fiber_sleep(run->shape->failure_timeout / 2);
    }
}

void episode_fullness(struct run *run)
{
    struct filler filler = {.run = run, .client = client_create(run)};
    const struct rack_shape *shape = run->shape;

    log_info("*** the cluster fills up");
    tenants_stop(run);
    filler.file = client_make_file(&filler.client, FILLER_NAME);
    uint64_t chunks_before = count_chunks(&filler);
    struct ballast *ballast = ballast_load(run->rack, FREE_CHUNKS);
    rack_call(run->rack, rack_pick_node(run->rack), 0, write_until_refused, &filler);
    run_note(run, FEAT_FULL_CLUSTER);

    if (run_one_in(run, 2)) {
        harm_cut_power(run, run_between(run, 1, shape->parity_pieces), &(struct victims){0});
    }
    read_back(&filler);
    bool tenants_meet_it = run_one_in(run, 2);
    if (tenants_meet_it) {
        tenants_resume(run);
        pace_stir(run);
        fiber_sleep(run_below(run, 8 * shape->failure_timeout));
        harm_mend(run);
        harm_await_starts(run);
        ballast_drop(ballast);
        tenants_stop(run);
        client_remove_file(&filler.client, FILLER_NAME);
    } else {
        client_remove_file(&filler.client, FILLER_NAME);
        harm_mend(run);
        harm_await_starts(run);
        await_chunks(&filler, chunks_before);
        ballast_drop(ballast);
        write_again(&filler);
    }
    tenants_resume(run);
}
