#include "tests/sim/workload/faults.h"

#include "base/memory.h"

#define BURST_MAX 120
#define EPISODES_BETWEEN_DRAINS_MAX 3

// What happens to a node.
enum harm {
    HARM_CRASH,
    HARM_POWER_CUT,
    HARM_POWER_CUT_IN_WRITE,
    HARM_PAUSE,
    HARM_ISOLATION,
    HARM_DRIVE, // only on request
    HARM_COUNT,
};

enum episode {
    EPISODE_TOLERABLE, // up to m domains are harmed
    EPISODE_SEVERE,    // more are
    EPISODE_BLACKOUT,  // all lose power at once
    EPISODE_SPLIT,     // the network falls in two
    EPISODE_LINKS,     // some links fail, in one direction or both
    EPISODE_NUISANCE,  // resets, a slow drive, or a wall clock that jumps
    EPISODE_COUNT,
};

struct faults {
    struct run *run;
    uint32_t harm_weights[HARM_COUNT];
    uint32_t episode_weights[EPISODE_COUNT];
    uint32_t undrained_episodes;
    bool *has_bad_drive; // by node, less one
    struct fiber_group starts;
};

struct start {
    struct rack *rack;
    uint32_t node;
};

static struct sim_machine *machine_of(struct run *run, uint32_t node)
{
    return rack_machine(run->rack, node);
}

static void give_permits(struct run *run, uint64_t count)
{
    run->permits = max_u64(run->permits, count);
    waitlist_wake_all(&run->permit_given);
}

// Starts a burst of operations, and returns in the thick of it, or when it stalls.
static void stir(struct run *run)
{
    uint64_t burst = run_between(run, BURST_MAX / 4, BURST_MAX);
    uint64_t target = run->totals->operations + run_below(run, burst);
    uint64_t deadline = clock_now() + run->shape->failure_timeout / 10;
    give_permits(run, burst);
    while (run->totals->operations < target &&
           waitlist_wait_until(&run->operation_ended, deadline)) {
    }
    fiber_sleep(run_any_scale(run, MILLISECOND));
}

// Every operation must end, as things stand now.
static void drain(struct faults *faults)
{
    struct run *run = faults->run;
    run->must_serve_since = min_u64(run->must_serve_since, clock_now());
    while (run->permits > 0 || run->operations_running > 0) {
        waitlist_wait(&run->operation_ended);
    }
    faults->undrained_episodes = 0;
}

// Failures are noticed, leases lapse and shards move within a few time-outs, so most waits are on
// that scale. The rest are much shorter.
static void linger(struct run *run)
{
    uint64_t longest = 4 * run->shape->failure_timeout;
    fiber_sleep(run_one_in(run, 4) ? run_any_scale(run, longest) : run_below(run, longest));
}

// Returns the nodes of `count` random domains, sparing the shelter's. The caller frees them.
static uint32_t *pick_victims(struct run *run, uint32_t count, bool whole, size_t *victim_count)
{
    const struct rack_shape *shape = run->shape;
    bool *chosen = memory_zeroed(shape->domain_count, sizeof *chosen);
    while (count > 0) {
        uint32_t domain = run_below(run, shape->domain_count);
        bool is_spared = run->shelter != 0 && domain == rack_domain_of(run->rack, run->shelter);
        if (!chosen[domain] && !is_spared) {
            chosen[domain] = true;
            count--;
        }
    }
    uint32_t *victims = memory_zeroed(shape->node_count, sizeof *victims);
    *victim_count = 0;
    for (uint32_t node = 1; node <= shape->node_count; node++) {
        if (chosen[rack_domain_of(run->rack, node)] &&
            (whole || *victim_count == 0 || run_one_in(run, 2))) {
            victims[(*victim_count)++] = node;
        }
    }
    free(chosen);
    return victims;
}

void faults_cut_domains(struct run *run, uint32_t count)
{
    size_t victim_count = 0;
    uint32_t *victims = pick_victims(run, count, true, &victim_count);
    for (size_t i = 0; i < victim_count; i++) {
        sim_machine_cut_power(machine_of(run, victims[i]));
    }
    free(victims);
}

static void harm_drive(struct faults *faults, uint32_t node)
{
    static const struct sim_drive_faults choices[] = {
        {.vanished = true},
        {.hung = true},
        {.read_error_permille = 200},
        {.write_error_permille = 50},
        {.read_error_permille = 1000, .write_error_permille = 1000},
    };
    struct run *run = faults->run;
    uint32_t count = run->shape->drive_count;
    uint32_t drive = (node - 1) * count + run_between(run, 1, count);
    size_t choice = run_below(run, ARRAY_LENGTH(choices));

    // A node that is starting might be left with no drive, and rightly refuse.
    if (rack_node(run->rack, node) != NULL) {
        log_info("*** drive %u fails, in manner %zu", drive, choice);
        sim_drive_set_faults(rack_drive(run->rack, drive), choices[choice]);
        faults->has_bad_drive[node - 1] = true;
    }
}

static void harm(struct faults *faults, uint32_t node)
{
    struct run *run = faults->run;
    struct sim_machine *machine = machine_of(run, node);
    switch (run_pick_weighted(run, faults->harm_weights, HARM_COUNT)) {
    case HARM_CRASH:
        sim_machine_crash(machine);
        break;
    case HARM_POWER_CUT:
        sim_machine_cut_power(machine);
        break;
    case HARM_POWER_CUT_IN_WRITE:
        sim_machine_cut_power_at_write(machine, 1 + run_any_scale(run, 30));
        break;
    case HARM_DRIVE:
        harm_drive(faults, node);
        break;
    case HARM_PAUSE:
        sim_machine_pause(machine);
        break;
    default:
        sim_partition(&machine, 1);
        break;
    }
}

static void harm_domains(struct faults *faults, uint32_t count)
{
    struct run *run = faults->run;
    size_t victim_count = 0;
    uint32_t *victims = pick_victims(run, count, !run_one_in(run, 4), &victim_count);
    bool is_staggered = victim_count <= 4 && run_one_in(run, 2);
    for (size_t i = 0; i < victim_count; i++) {
        if (is_staggered && i > 0) {
            linger(run);
            stir(run);
        }
        harm(faults, victims[i]);
    }
    free(victims);
}

static void split_network(struct run *run)
{
    size_t count = 0;
    uint32_t *nodes =
        pick_victims(run, run_between(run, 1, run->shape->domain_count / 2), true, &count);
    struct sim_machine **group = memory_zeroed(count + 1, sizeof *group);
    for (size_t i = 0; i < count; i++) {
        group[i] = machine_of(run, nodes[i]);
    }
    sim_partition(group, count);
    free(group);
    free(nodes);
}

// One node is deaf, or mute, or out of touch with some of the others.
static void cut_links(struct run *run)
{
    uint32_t node = run_between(run, 1, run->shape->node_count);
    uint64_t directions = run_between(run, 1, 3);
    uint64_t odds = run_between(run, 1, 3);
    for (uint32_t other = 1; other <= run->shape->node_count; other++) {
        if (other == node || !run_one_in(run, odds)) {
            continue;
        }
        if (directions & 1) {
            sim_link_cut(machine_of(run, node), machine_of(run, other));
        }
        if (directions & 2) {
            sim_link_cut(machine_of(run, other), machine_of(run, node));
        }
    }
}

static void annoy(struct run *run)
{
    uint32_t node = run_between(run, 1, run->shape->node_count);
    uint32_t drive =
        run_between(run, 1, (uint64_t)run->shape->node_count * run->shape->drive_count);
    if (run_one_in(run, 2)) {
        sim_reset_connections(machine_of(run, node), run_between(run, 100, 1000));
    } else if (run_one_in(run, 2)) {
        int64_t step = (int64_t)run_any_scale(run, 100000 * SECOND);
        sim_machine_step_wall_clock(machine_of(run, node), run_one_in(run, 2) ? step : -step);
    } else {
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

// Nodes start in the background, so the next episode may strike while they do.
static void mend(struct faults *faults)
{
    struct run *run = faults->run;
    const struct rack_shape *shape = run->shape;
    uint64_t spread = run_one_in(run, 2) ? 0 : 2 * shape->failure_timeout / shape->node_count;
    sim_heal(run->sim);
    for (uint32_t drive = 1; drive <= shape->node_count * shape->drive_count; drive++) {
        sim_drive_set_faults(rack_drive(run->rack, drive), (struct sim_drive_faults){0});
    }
    for (uint32_t node = 1; node <= shape->node_count; node++) {
        struct sim_machine *machine = machine_of(run, node);
        sim_machine_cut_power_at_write(machine, 0);
        sim_machine_resume(machine);
        if (faults->has_bad_drive[node - 1]) {
            // A node takes a drive back only when it starts.
            sim_machine_crash(machine);
            faults->has_bad_drive[node - 1] = false;
        }
        fiber_yield(); // a power cut that is due comes first
        if (!sim_machine_is_up(machine)) {
            struct start start = {run->rack, node};
            fiber_group_spawn(&faults->starts, start_node, memory_duplicate(&start, sizeof start));
            fiber_sleep(run_below(run, spread + 1));
        }
    }
}

static void strike(struct faults *faults, enum episode episode)
{
    struct run *run = faults->run;
    const struct rack_shape *shape = run->shape;
    switch (episode) {
    case EPISODE_TOLERABLE:
        harm_domains(faults, run_between(run, 1, shape->parity_pieces));
        break;
    case EPISODE_SEVERE:
        harm_domains(faults, run_between(run, shape->parity_pieces + 1, shape->domain_count));
        break;
    case EPISODE_BLACKOUT:
        faults_cut_domains(run, shape->domain_count);
        break;
    case EPISODE_SPLIT:
        split_network(run);
        break;
    case EPISODE_LINKS:
        cut_links(run);
        break;
    default:
        annoy(run);
        break;
    }
}

static void run_episode(struct faults *faults)
{
    struct run *run = faults->run;
    enum episode episode = run_pick_weighted(run, faults->episode_weights, EPISODE_COUNT);
    bool is_tolerable = episode == EPISODE_TOLERABLE || episode == EPISODE_NUISANCE;
    run->must_serve_since = NEVER;
    stir(run);
    strike(faults, episode);
    stir(run);
    linger(run);
    if (is_tolerable && run_one_in(run, 2)) {
        log_info("*** the cluster must serve in spite of this");
        drain(faults);
    }
    stir(run);
    mend(faults);
    run->totals->episodes++;

    // Shards remember retries for only so long, so no operation may wait through many episodes.
    if (++faults->undrained_episodes >= EPISODES_BETWEEN_DRAINS_MAX || run->shelter != 0) {
        drain(faults);
    } else if (run_one_in(run, 2)) {
        linger(run);
    }
}

static void pick_weights(struct run *run, uint32_t *weights, size_t count)
{
    static const uint32_t choices[] = {0, 1, 1, 4};
    for (size_t i = 0; i < count; i++) {
        weights[i] = RUN_PICK(run, choices);
    }
}

void faults_run(struct run *run, uint32_t episodes)
{
    struct faults faults = {.run = run};
    faults.has_bad_drive = memory_zeroed(run->shape->node_count, sizeof(bool));
    pick_weights(run, faults.harm_weights, HARM_DRIVE);
    faults.harm_weights[run_below(run, HARM_DRIVE)]++;
    faults.harm_weights[HARM_DRIVE] = run->options->has_bad_drives ? 5 : 0;
    if (run->shelter == 0) {
        pick_weights(run, faults.episode_weights, EPISODE_COUNT);
    }
    faults.episode_weights[EPISODE_TOLERABLE] += 3;
    faults.episode_weights[EPISODE_NUISANCE]++;

    for (uint32_t i = 0; i < episodes; i++) {
        if (run->options->is_calm) {
            give_permits(run, 2 * BURST_MAX);
            drain(&faults);
        } else {
            run_episode(&faults);
        }
    }
    fiber_group_wait(&faults.starts);
    free(faults.has_bad_drive);
    run->must_serve_since = clock_now();
}
