#include "tests/sim/workload/harm.h"

#include "base/memory.h"
#include "tests/sim/workload/pace.h"

// What happens to a node.
enum harm {
    HARM_CRASH,
    HARM_POWER_CUT,
    HARM_POWER_CUT_IN_WRITE,
    HARM_PAUSE,
    HARM_HUNG_CORE,
    HARM_ISOLATION,
    HARM_DRIVE,
    HARM_COUNT,
};

struct harms {
    uint32_t weights[HARM_COUNT];
    uint64_t mendings;
    struct victims stalled; // nodes with a hung core
    struct fiber_group starts;
};

struct start {
    struct rack *rack;
    uint32_t node;
};

// Some of one node's links, in one direction or both.
struct bad_links {
    struct run *run;
    uint32_t node;
    struct victims others;
    bool outward;
    bool inward;
};

void harm_prepare(struct run *run)
{
    run->harms = MEMORY_NEW(struct harms);
    run_pick_weights(run, run->harms->weights, HARM_COUNT);
    run->harms->weights[run_below(run, HARM_COUNT)]++;
}

static struct sim_machine *machine_of(struct run *run, uint32_t node)
{
    return rack_machine(run->rack, node);
}

static void harm_drive(struct run *run, uint32_t node)
{
    const struct sim_drive_faults choices[] = {
        {.vanished = true},
        {.hung = true},
        {.extra_latency = run_below(run, 2 * run->shape->failure_timeout)},
        {.read_error_permille = 200},
        {.write_error_permille = 50},
        {.read_error_permille = 1000, .write_error_permille = 1000},
    };
    uint32_t drive = victims_pick_drive(run, node);
    size_t choice = run_below(run, ARRAY_LENGTH(choices));
    log_info("*** drive %u fails, in manner %zu", drive, choice);
    sim_drive_set_faults(rack_drive(run->rack, drive), choices[choice]);
    run_note(run, FEAT_FAILED_DRIVE);
}

static void hang_core(struct run *run, uint32_t node)
{
    uint32_t core = run_below(run, run->shape->core_count);
    log_info("*** core %u of node%u hangs", core, node);
    sim_machine_stall_core(machine_of(run, node), core, true);
    victims_add(&run->harms->stalled, node);
}

static void harm(struct run *run, uint32_t node)
{
    struct sim_machine *machine = machine_of(run, node);
    switch (run_pick_weighted(run, run->harms->weights, HARM_COUNT)) {
    case HARM_CRASH:
        sim_machine_crash(machine);
        break;
    case HARM_POWER_CUT:
        sim_machine_cut_power(machine);
        break;
    case HARM_POWER_CUT_IN_WRITE:
        sim_machine_cut_power_at_write(machine, 1 + run_any_scale(run, 30));
        break;
    case HARM_PAUSE:
        sim_machine_pause(machine);
        break;
    case HARM_HUNG_CORE:
        hang_core(run, node);
        break;
    case HARM_DRIVE:
        harm_drive(run, node);
        break;
    default:
        sim_partition(&machine, 1);
        break;
    }
}

void harm_nodes(struct run *run, const struct victims *nodes)
{
    bool is_staggered = nodes->count <= 4 && run_one_in(run, 2);
    for (uint32_t i = 0; i < nodes->count; i++) {
        if (is_staggered && i > 0) {
            pace_linger(run);
            pace_stir(run);
        }
        harm(run, nodes->ids[i]);
    }
}

void harm_domains(struct run *run, uint32_t count, struct victims *taken)
{
    struct victims nodes = victims_pick(run, count, !run_one_in(run, 4), taken);
    harm_nodes(run, &nodes);
}

void harm_cut_power(struct run *run, uint32_t count, struct victims *taken)
{
    struct victims nodes = victims_pick(run, count, true, taken);
    for (uint32_t i = 0; i < nodes.count; i++) {
        sim_machine_cut_power(machine_of(run, nodes.ids[i]));
    }
}

void harm_black_out(struct run *run)
{
    harm_cut_power(run, VICTIMS_MAX, &(struct victims){0});
}

void harm_split_network(struct run *run)
{
    uint32_t count = run_between(run, 1, victims_all_domains(run).count / 2);
    struct victims nodes = victims_pick(run, count, true, &(struct victims){0});
    struct sim_machine *group[VICTIMS_MAX];
    for (uint32_t i = 0; i < nodes.count; i++) {
        group[i] = machine_of(run, nodes.ids[i]);
    }
    sim_partition(group, nodes.count);
}

static void change_links(const struct bad_links *links,
                         void (*change)(struct sim_machine *from, struct sim_machine *to))
{
    struct sim_machine *machine = machine_of(links->run, links->node);
    for (uint32_t i = 0; i < links->others.count; i++) {
        struct sim_machine *other = machine_of(links->run, links->others.ids[i]);
        if (links->outward) {
            change(machine, other);
        }
        if (links->inward) {
            change(other, machine);
        }
    }
}

static void flap(void *argument)
{
    struct bad_links *links = argument;
    struct run *run = links->run;
    uint64_t mendings = run->harms->mendings;
    uint64_t longest = run->shape->failure_timeout * run_between(run, 1, 6) / 2;
    for (bool is_cut = true; run->harms->mendings == mendings; is_cut = !is_cut) {
        change_links(links, is_cut ? sim_link_cut : sim_link_mend);
        fiber_sleep(run_between(run, longest / 10, longest));
    }
    free(links);
}

void harm_links(struct run *run, uint32_t node)
{
    uint64_t directions = run_between(run, 1, 3);
    uint64_t odds = run_between(run, 1, 3);
    struct bad_links links = {run, node, .outward = directions != 1, .inward = directions != 2};
    for (uint32_t other = 1; other <= rack_node_count(run->rack); other++) {
        if (other != node && rack_has_node(run->rack, other) && run_one_in(run, odds)) {
            victims_add(&links.others, other);
        }
    }
    switch (run_below(run, 3)) {
    case 0:
        change_links(&links, sim_link_cut);
        run_note(run, FEAT_CUT_LINKS);
        break;
    case 1:
        change_links(&links, sim_link_narrow);
        run_note(run, FEAT_WRONG_MTU);
        break;
    default:
        fiber_spawn(flap, memory_duplicate(&links, sizeof links));
        run_note(run, FEAT_FLAPPING_LINKS);
        break;
    }
}

void harm_annoy(struct run *run)
{
    uint32_t node = rack_pick_node(run->rack);
    if (run_one_in(run, 2)) {
        sim_reset_connections(machine_of(run, node), run_between(run, 100, 1000));
    } else if (run_one_in(run, 2)) {
        int64_t step = (int64_t)run_any_scale(run, 100000 * SECOND);
        sim_machine_step_wall_clock(machine_of(run, node), run_one_in(run, 2) ? step : -step);
    } else {
        uint32_t drive = victims_pick_drive(run, node);
        struct sim_drive_faults slow = {0};
        slow.extra_latency = run_below(run, run->shape->failure_timeout / 10);
        log_info("*** drive %u turns slow", drive);
        sim_drive_set_faults(rack_drive(run->rack, drive), slow);
    }
}

static void start_node(void *argument)
{
    struct start *start = argument;
    rack_start_node(start->rack, start->node);
    free(start);
}

static void mend_node(struct run *run, uint32_t node, uint64_t spread)
{
    struct sim_machine *machine = machine_of(run, node);
    sim_machine_cut_power_at_write(machine, 0);
    sim_machine_resume(machine);
    for (uint32_t core = 0; core < run->shape->core_count; core++) {
        if (victims_have(&run->harms->stalled, node)) {
            sim_machine_stall_core(machine, core, false);
        }
    }
    fiber_yield(); // a power cut that is due comes first
    if (!sim_machine_is_up(machine)) {
        struct start start = {run->rack, node};
        fiber_group_spawn(&run->harms->starts, start_node, memory_duplicate(&start, sizeof start));
        fiber_sleep(run_below(run, spread + 1));
    }
}

void harm_mend(struct run *run)
{
    struct rack *rack = run->rack;
    uint64_t spread =
        run_one_in(run, 2) ? 0 : 2 * run->shape->failure_timeout / rack_node_count(rack);
    run->harms->mendings++;
    sim_heal(run->sim);
    for (uint32_t drive = 1; drive <= rack_drive_count(rack); drive++) {
        if (rack_host_of(rack, drive) != 0) {
            sim_drive_set_faults(rack_drive(rack, drive), (struct sim_drive_faults){0});
        }
    }
    for (uint32_t node = 1; node <= rack_node_count(rack); node++) {
        if (rack_has_node(rack, node)) {
            mend_node(run, node, spread);
        }
    }
    run->harms->stalled.count = 0;
}

void harm_await_starts(struct run *run)
{
    fiber_group_wait(&run->harms->starts);
}

void harm_settle(struct run *run)
{
    run->must_serve_since = min_u64(run->must_serve_since, clock_now());
    harm_await_starts(run);
    rack_wait_until_healthy(run->rack);
}
