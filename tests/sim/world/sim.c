// The event loop, and the weather.
#include <inttypes.h>

#include "base/memory.h"
#include "tests/sim/world/internal.h"

#define PATIENCE_EVENTS 50000000

struct run {
    struct sim *sim;
    sim_driver driver;
    void *argument;
    bool finished;
};

uint64_t sim_draw_delay(struct sim *sim, const struct sim_delay *delay)
{
    uint64_t duration = delay->typical / 2 + random_below(&sim->random, delay->typical + 1);
    if (sim_chance(sim, delay->spike_permille)) {
        duration += random_below(&sim->random, delay->spike + 1);
    }
    return duration;
}

void sim_fill(struct sim *sim, void *into, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = random_next(&sim->random);
        memcpy((uint8_t *)into + done, &word, min_u64(sizeof word, size - done));
    }
}

// Picks `least` times a power of two.
static uint64_t pick_scale(struct sim *sim, uint64_t least, uint32_t doublings)
{
    return least << random_below(&sim->random, doublings + 1);
}

static struct sim_delay pick_delay(struct sim *sim, uint64_t least, uint32_t doublings)
{
    struct sim_delay delay = {.typical = pick_scale(sim, least, doublings)};
    delay.spike = pick_scale(sim, 300 * MICROSECOND, 5);
    delay.spike_permille = pick_scale(sim, 1, 5) - 1;
    return delay;
}

static void pick_conditions(struct sim *sim)
{
    struct sim_conditions *conditions = &sim->conditions;
    conditions->core = pick_delay(sim, 2 * MICROSECOND, 5);
    conditions->network = pick_delay(sim, 10 * MICROSECOND, 5);
    conditions->drive = pick_delay(sim, 20 * MICROSECOND, 6);
    conditions->stream_buffer_bytes = pick_scale(sim, 64 * KIB, 6);
    conditions->split_permille = pick_scale(sim, 1, 8) - 1;
}

static void drive(void *argument)
{
    struct run *run = argument;
    run->driver(run->sim, run->argument);
    run->finished = true;
}

static void step(struct sim *sim)
{
    struct sim_event *event = sim_event_take(&sim->queue);
    if (event == NULL) {
        sim_fail("deadlock: the driver waits, and nothing is left to happen");
    }
    sim->now = event->time;
    sim->counters.events++;
    sim_digest(sim, sim->now);

    uint64_t idle_time = sim->now - sim->progress_time;
    uint64_t idle_events = sim->counters.events - sim->progress_events;
    if (idle_time > SIM_PATIENCE || idle_events > PATIENCE_EVENTS) {
        sim_fail("stuck: no progress in %" PRIu64 " simulated seconds and %" PRIu64 " events",
                 idle_time / SECOND, idle_events);
    }
    event->fire(event);
}

uint64_t sim_run(const struct sim_options *options, sim_driver driver, void *argument)
{
    struct sim *sim = MEMORY_NEW(struct sim);
    sim->options = *options;
    sim->random.state = hash_mix(options->seed);
    sim->test_random.state = random_next(&sim->random);
    pick_conditions(sim);
    report_begin(sim);

    struct run run = {.sim = sim, .driver = driver, .argument = argument};
    sim->driver = machine_create(sim, "driver", 1);
    machine_boot(sim->driver);
    core_post(sim->driver->cores[0].core, drive, &run);
    while (!run.finished) {
        step(sim);
    }

    report_end();
    for (uint32_t i = 0; i < sim->machine_count; i++) {
        machine_discard(sim->machines[i]);
    }
    machine_discard(sim->driver);
    return sim->digest;
}

struct random *sim_random(struct sim *sim)
{
    return &sim->test_random;
}

uint64_t sim_now(const struct sim *sim)
{
    return sim->now;
}

void sim_progress(struct sim *sim)
{
    sim->progress_time = sim->now;
    sim->progress_events = sim->counters.events;
}

struct sim_conditions *sim_conditions(struct sim *sim)
{
    return &sim->conditions;
}

const struct sim_counters *sim_counters(const struct sim *sim)
{
    return &sim->counters;
}
