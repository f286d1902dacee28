// Machines: their cores' turns, their clocks, and their life and death.
#include <stdio.h>

#include "base/memory.h"
#include "tests/sim/world/internal.h"

#define DRIFT_BITS 20
#define DRIFT_MAX 262 // 250 parts in a million
#define WALL_START (1800000000 * SECOND)
#define WALL_ERROR_MAX (2 * SECOND)
#define ORIGIN_MAX (1000000 * SECOND)

// A core looks at a far deadline again after this long, which keeps the arithmetic in range.
#define SLEEP_MAX (10000 * SECOND)

struct call {
    struct list_link link;
    struct sim_event returned;
    struct sim_machine *machine;
    fiber_function function;
    void *argument;
    struct fiber *caller;
    bool ended;
    bool completed;
};

static uint64_t monotonic_ns(void *context)
{
    const struct sim_machine *machine = ((struct sim_core *)context)->machine;
    int64_t now = (int64_t)machine->sim->now;
    return machine->clock_origin + now + ((now * machine->clock_drift) >> DRIFT_BITS);
}

static uint64_t wall_ns(void *context)
{
    const struct sim_machine *machine = ((struct sim_core *)context)->machine;
    return WALL_START + machine->wall_offset + (monotonic_ns(context) - machine->clock_origin);
}

static void entropy(void *context, void *into, size_t size)
{
    sim_fill(((struct sim_core *)context)->machine->sim, into, size);
}

static void schedule_turn(struct sim_core *core, uint64_t wait)
{
    struct sim *sim = core->machine->sim;
    if (core->machine == sim->driver) {
        sim_after(sim, &core->turn, wait);
    } else if (core->machine->state == MACHINE_RUNNING && !core->is_stalled) {
        sim_after(sim, &core->turn, wait + sim_draw_delay(sim, &sim->conditions.core));
    }
}

static void wake(void *context)
{
    schedule_turn(context, 0);
}

static void log_line(void *context, enum log_level level, const char *line)
{
    struct sim_core *core = context;
    struct sim_machine *machine = core->machine;
    char source[sizeof machine->name + 16];
    if (machine->core_count > 1) {
        snprintf(source, sizeof source, "%s/%d", machine->name, (int)(core - machine->cores));
    } else {
        snprintf(source, sizeof source, "%s", machine->name);
    }
    report_line(machine->sim, source, level, line);
}

static const struct world world = {
    .monotonic_ns = monotonic_ns,
    .wall_ns = wall_ns,
    .entropy = entropy,
    .wake = wake,
    .log = log_line,
    .stack_create = stacks_take,
    .stack_destroy = stacks_give_back,
};

static void take_turn(struct sim_event *event)
{
    struct sim_core *core = CONTAINER_OF(event, struct sim_core, turn);
    core_enter(core->core);
    uint64_t next = core_run(core->core);
    core_enter(NULL);
    if (next != NEVER) {
        uint64_t now = monotonic_ns(core);
        int64_t wait = next > now ? (int64_t)min_u64(next - now, SLEEP_MAX) : 0;
        schedule_turn(core, wait - ((wait * core->machine->clock_drift) >> DRIFT_BITS));
    }
}

struct sim_core *machine_current_core(void)
{
    return core_world_context(core_current());
}

bool machine_park(struct fiber **slot, uint64_t deadline)
{
    ASSERT(*slot == NULL);
    *slot = fiber_current();
    bool woken = fiber_park(deadline);
    *slot = NULL;
    return woken;
}

void machine_wake(struct sim_core *core, struct fiber *fiber)
{
    if (fiber != NULL) {
        struct core *previous = core_enter(core->core);
        fiber_unpark(fiber);
        core_enter(previous);
        schedule_turn(core, 0);
    }
}

static void announce(struct sim_machine *machine, const char *what)
{
    report_line(machine->sim, machine->name, LOG_LEVEL_INFO, what);
}

static void assert_on_driver(const struct sim_machine *machine)
{
    ASSERT(machine_current_core()->machine == machine->sim->driver);
}

static void cut_power_now(struct sim_event *event)
{
    machine_stop(CONTAINER_OF(event, struct sim_machine, power_cut), MACHINE_OFF);
}

struct sim_machine *machine_create(struct sim *sim, const char *name, uint32_t core_count)
{
    struct sim_machine *machine = MEMORY_NEW(struct sim_machine);
    machine->sim = sim;
    snprintf(machine->name, sizeof machine->name, "%s", name);
    machine->power_cut.fire = cut_power_now;
    machine->core_count = core_count;
    machine->cores = memory_zeroed(core_count, sizeof *machine->cores);
    for (uint32_t i = 0; i < core_count; i++) {
        machine->cores[i].machine = machine;
        machine->cores[i].turn.fire = take_turn;
        machine->cores[i].network.operations = &sim_network_operations;
    }
    return machine;
}

void machine_boot(struct sim_machine *machine)
{
    machine->state = MACHINE_RUNNING;
    for (uint32_t i = 0; i < machine->core_count; i++) {
        machine->cores[i].core = core_create(&world, &machine->cores[i], i);
        // With a pool for each core, hardly any buffer would be in the processor's cache.
        core_share_buffers(machine->cores[i].core, machine->sim->driver->cores[0].core);
    }
}

static void end_call(struct call *call, bool completed)
{
    list_remove(&call->machine->calls, &call->link);
    call->completed = completed;
    sim_after(call->machine->sim, &call->returned, 0);
}

void machine_stop(struct sim_machine *machine, enum machine_state state)
{
    bool was_up = sim_machine_is_up(machine);
    if (!was_up && (machine->state == MACHINE_OFF || state == MACHINE_CRASHED)) {
        return;
    }
    announce(machine, state == MACHINE_OFF ? "*** loses power" : "*** crashes");
    machine->state = state;
    machine->writes_until_power_cut = 0;
    sim_event_cancel(&machine->sim->queue, &machine->power_cut);
    if (!was_up) {
        return;
    }

    // The stacks and buffers are still there for these.
    drives_stop(machine);
    streams_stop(machine);
    network_stop(machine);
    LIST_FOR_EACH_SAFE (link, &machine->calls) {
        end_call(CONTAINER_OF(link, struct call, link), false);
    }
    for (uint32_t i = 0; i < machine->core_count; i++) {
        sim_event_cancel(&machine->sim->queue, &machine->cores[i].turn);
        for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
            machine->sim->past_counts[counter] += counter_read(machine->cores[i].core, counter);
        }
        core_destroy(machine->cores[i].core);
        machine->cores[i].core = NULL;
    }
}

void machine_discard(struct sim_machine *machine)
{
    for (uint32_t i = 0; sim_machine_is_up(machine) && i < machine->core_count; i++) {
        core_destroy(machine->cores[i].core);
    }
}

static int64_t draw_around_zero(struct sim *sim, uint64_t limit)
{
    return (int64_t)random_below(&sim->random, 2 * limit + 1) - (int64_t)limit;
}

struct sim_machine *sim_machine_create(struct sim *sim, const char *name, uint32_t core_count)
{
    ASSERT(sim->machine_count < SIM_MACHINES_MAX && core_count > 0);
    struct sim_machine *machine = machine_create(sim, name, core_count);
    machine->index = sim->machine_count++;
    machine->clock_drift = draw_around_zero(sim, DRIFT_MAX);
    machine->wall_offset = draw_around_zero(sim, WALL_ERROR_MAX);
    sim->machines[machine->index] = machine;
    return machine;
}

uint32_t sim_machine_ip(const struct sim_machine *machine)
{
    return SIM_FIRST_IP + machine->index;
}

void sim_machine_start(struct sim_machine *machine)
{
    assert_on_driver(machine);
    ASSERT(!sim_machine_is_up(machine));
    announce(machine, "*** starts");

    // Half of the starts find the clock near 0, as a machine that has just booted does.
    struct sim *sim = machine->sim;
    uint64_t reading = SECOND + random_below(&sim->random, sim_chance(sim, 500) ? 1 : ORIGIN_MAX);
    machine->clock_origin += reading - monotonic_ns(&machine->cores[0]);
    for (uint32_t i = 0; i < machine->core_count; i++) {
        machine->cores[i].is_stalled = false;
    }
    machine_boot(machine);
    streams_retry(sim);
}

void sim_machine_crash(struct sim_machine *machine)
{
    assert_on_driver(machine);
    machine_stop(machine, MACHINE_CRASHED);
}

void sim_machine_cut_power(struct sim_machine *machine)
{
    assert_on_driver(machine);
    machine_stop(machine, MACHINE_OFF);
}

void sim_machine_cut_power_at_write(struct sim_machine *machine, uint64_t count)
{
    machine->writes_until_power_cut = count;
}

void sim_machine_pause(struct sim_machine *machine)
{
    assert_on_driver(machine);
    if (machine->state == MACHINE_RUNNING) {
        announce(machine, "*** is paused");
        machine->state = MACHINE_PAUSED;
        for (uint32_t i = 0; i < machine->core_count; i++) {
            sim_event_cancel(&machine->sim->queue, &machine->cores[i].turn);
        }
    }
}

void sim_machine_resume(struct sim_machine *machine)
{
    assert_on_driver(machine);
    if (machine->state == MACHINE_PAUSED) {
        announce(machine, "*** resumes");
        machine->state = MACHINE_RUNNING;
        for (uint32_t i = 0; i < machine->core_count; i++) {
            schedule_turn(&machine->cores[i], 0);
        }
    }
}

void sim_machine_stall_core(struct sim_machine *machine, uint32_t core, bool stalled)
{
    assert_on_driver(machine);
    machine->cores[core].is_stalled = stalled;
    sim_event_cancel(&machine->sim->queue, &machine->cores[core].turn);
    schedule_turn(&machine->cores[core], 0);
}

bool sim_machine_is_up(const struct sim_machine *machine)
{
    return machine->state == MACHINE_RUNNING || machine->state == MACHINE_PAUSED;
}

void sim_machine_set_clock_drift(struct sim_machine *machine, int32_t parts_per_million)
{
    ASSERT(!sim_machine_is_up(machine));
    machine->clock_drift = (int64_t)parts_per_million * (1 << DRIFT_BITS) / 1000000;
}

void sim_machine_step_wall_clock(struct sim_machine *machine, int64_t step)
{
    machine->wall_offset += step;
}

uint64_t sim_machine_failed_requests(const struct sim_machine *machine)
{
    return machine->failed_requests;
}

uint64_t sim_count(const struct sim *sim, enum counter counter)
{
    uint64_t sum = sim->past_counts[counter];
    for (uint32_t i = 0; i < sim->machine_count; i++) {
        const struct sim_machine *machine = sim->machines[i];
        for (uint32_t core = 0; sim_machine_is_up(machine) && core < machine->core_count; core++) {
            sum += counter_read(machine->cores[core].core, counter);
        }
    }
    return sum;
}

struct core *sim_machine_core(struct sim_machine *machine, uint32_t core)
{
    ASSERT(sim_machine_is_up(machine) && core < machine->core_count);
    return machine->cores[core].core;
}

struct network *sim_machine_network(struct sim_machine *machine, uint32_t core)
{
    ASSERT(core < machine->core_count);
    return &machine->cores[core].network;
}

static void run_call(void *argument)
{
    struct call *call = argument;
    call->function(call->argument);
    end_call(call, true);
}

static void return_to_driver(struct sim_event *event)
{
    struct call *call = CONTAINER_OF(event, struct call, returned);
    call->ended = true;
    machine_wake(&call->machine->sim->driver->cores[0], call->caller);
}

bool sim_call(struct sim_machine *machine, uint32_t core, fiber_function function, void *argument)
{
    assert_on_driver(machine);
    if (!sim_machine_is_up(machine)) {
        return false;
    }
    struct call *call = MEMORY_NEW(struct call);
    call->returned.fire = return_to_driver;
    call->machine = machine;
    call->function = function;
    call->argument = argument;
    list_append(&machine->calls, &call->link);
    core_post(sim_machine_core(machine, core), run_call, call);
    while (!call->ended) {
        machine_park(&call->caller, NEVER);
    }
    bool completed = call->completed;
    free(call);
    return completed;
}
