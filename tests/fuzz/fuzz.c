#include "tests/fuzz/fuzz.h"

#include "base/memory.h"

// Of simulated time. It is several times the longest that any part of Weft waits.
#define HANG_TIME (SIM_PATIENCE / 2 - SECOND)

struct entry {
    void (*function)(void *argument);
    void *argument;
};

static struct sim *world;
static uint64_t input_count;

static struct slice *seeds;
static size_t seed_count;
static size_t seed_selector;

// The simulator would notice too, but would exit without libFuzzer saving the input.
static void watch_for_hang(void *unused)
{
    for (;;) {
        uint64_t before = input_count;
        fiber_sleep(HANG_TIME);
        if (input_count == before) {
            panic(__FILE__, __LINE__, "an input hangs");
        }
    }
}

static void drive(struct sim *sim, void *argument)
{
    const struct entry *entry = argument;

    world = sim;
    *sim_conditions(sim) = (struct sim_conditions){
        .core.typical = 10 * MICROSECOND, // so that time passes even if a fiber only ever yields
        .stream_buffer_bytes = 4 * MIB,
    };
    fiber_spawn(watch_for_hang, NULL);
    entry->function(entry->argument);
}

void fuzz_enter(void (*function)(void *argument), void *argument)
{
    struct sim_options options = {
        .seed = 1,
        .verbose = getenv("WEFT_SIM_VERBOSE") != NULL,
        .replay = "see docs/fuzzing.md",
    };
    sim_run(&options, drive, &(struct entry){function, argument});
}

struct sim *fuzz_sim(void)
{
    return world;
}

const struct fuzz_mode *fuzz_run(const struct fuzz_target *target, const uint8_t *bytes,
                                 size_t size)
{
    const struct fuzz_mode *mode = NULL;

    if (size > 0 && bytes[0] < target->mode_count) {
        mode = &target->modes[bytes[0]];
        mode->run(wire_reader(bytes + 1, size - 1));
    }
    // Lets the input's other fibers end, and shows the simulator that this one does not spin.
    fiber_yield();
    sim_progress(world);
    input_count++;
    return mode;
}

void fuzz_emit(const void *bytes, size_t size)
{
    struct slice seed = slice_allocate(1 + size);
    struct wire_writer writer = wire_writer(seed.data, seed.size);

    wire_put_u8(&writer, seed_selector);
    wire_put_bytes(&writer, bytes, size);
    seeds = memory_grow(seeds, seed_count, sizeof *seeds);
    seeds[seed_count++] = seed;
}

void fuzz_emit_written(const struct wire_writer *writer)
{
    ASSERT(!writer->failed);
    fuzz_emit(writer->start, writer->size);
}

void fuzz_make_seeds(const struct fuzz_target *target, fuzz_sink sink, void *context)
{
    for (seed_selector = 0; seed_selector < target->mode_count; seed_selector++) {
        size_t before = seed_count;
        target->modes[seed_selector].seed();
        ASSERT(seed_count > before);
        sim_progress(world);
        input_count++;
    }
    for (size_t i = 0; i < seed_count; i++) {
        sink(context, seeds[i].data, seeds[i].size);
        slice_release(&seeds[i]);
    }
    seed_count = 0;
}

struct slice fuzz_take_rest(struct wire_reader *input)
{
    size_t size = input->remaining;
    return slice_copy(wire_take(input, size), size);
}
