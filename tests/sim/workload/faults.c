#include "tests/sim/workload/faults.h"

#include "tests/sim/workload/episodes.h"
#include "tests/sim/workload/harm.h"
#include "tests/sim/workload/pace.h"

#define EPISODES_BETWEEN_DRAINS_MAX 3
#define FULLNESS_DRIVES_MAX 20 // more take too long to fill

enum episode {
    EPISODE_TOLERABLE, // up to m domains are harmed
    EPISODE_NUISANCE,
    EPISODE_LINKS,    // those of up to m nodes
    EPISODE_SEVERE,   // more than m domains are harmed
    EPISODE_BLACKOUT, // all lose power at once
    EPISODE_SPLIT,    // the network falls in two
    // The rest are in episodes.h.
    EPISODE_DAMAGE,
    EPISODE_LOSS,
    EPISODE_UPKEEP,
    EPISODE_FULLNESS,
    EPISODE_COUNT,
};

static void strike(struct run *run, enum episode episode)
{
    uint32_t m = run->shape->parity_pieces;
    struct victims hurt = {0};
    switch (episode) {
    case EPISODE_TOLERABLE:
        harm_domains(run, run_between(run, 1, m), &hurt);
        break;
    case EPISODE_LINKS:
        for (uint64_t count = run_one_in(run, 2) ? 1 : run_between(run, 1, m); count > 0; count--) {
            harm_links(run, victims_pick_node(run, &hurt));
        }
        break;
    case EPISODE_SEVERE:
        harm_domains(run, run_between(run, m + 1, victims_all_domains(run).count), &hurt);
        break;
    case EPISODE_BLACKOUT:
        harm_black_out(run);
        break;
    case EPISODE_SPLIT:
        harm_split_network(run);
        break;
    default:
        harm_annoy(run);
        break;
    }
}

static void run_passing_episode(struct run *run, enum episode episode)
{
    run->must_serve_since = NEVER;
    pace_stir(run);
    strike(run, episode);
    if (episode < EPISODE_SEVERE) {
        pace_endure(run);
    } else {
        pace_stir(run);
        pace_linger(run);
        pace_stir(run);
    }
    harm_mend(run);

    // Shards remember retries for only so long, so no operation may wait through many episodes.
    if (++run->undrained_episodes >= EPISODES_BETWEEN_DRAINS_MAX || run->shelter != 0) {
        pace_drain(run);
    } else if (run_one_in(run, 2)) {
        pace_linger(run);
    }
}

static void run_lasting_episode(struct run *run, enum episode episode)
{
    static void (*const functions[])(struct run *) = {
        [EPISODE_DAMAGE] = episode_damage,
        [EPISODE_LOSS] = episode_loss,
        [EPISODE_UPKEEP] = episode_upkeep,
        [EPISODE_FULLNESS] = episode_fullness,
    };
    harm_settle(run);
    functions[episode](run);
    harm_settle(run);
}

static void pick_weights(struct run *run, uint32_t *weights)
{
    run_pick_weights(run, weights, EPISODE_COUNT);
    weights[EPISODE_TOLERABLE] += 3;
    weights[EPISODE_NUISANCE]++;
    if (run->shelter != 0) {
        for (enum episode episode = EPISODE_LINKS; episode <= EPISODE_SPLIT; episode++) {
            weights[episode] = 0;
        }
    }
    weights[EPISODE_FULLNESS] =
        rack_drive_count(run->rack) <= FULLNESS_DRIVES_MAX && run_one_in(run, 6) ? 2 : 0;
}

void faults_run(struct run *run, uint32_t episodes)
{
    uint32_t weights[EPISODE_COUNT];
    pick_weights(run, weights);
    for (uint32_t i = 0; i < episodes; i++) {
        // Every run meets a real fault, whatever else it draws.
        enum episode episode = run_pick_weighted(run, weights, EPISODE_COUNT);
        episode = i == 0 && episode == EPISODE_NUISANCE ? EPISODE_TOLERABLE : episode;
        if (run->options->is_calm) {
            pace_give_permits(run, 2 * PACE_BURST_MAX);
            pace_drain(run);
            continue;
        }
        log_info("=== episode %u, of kind %d", i + 1, episode);
        if (episode >= EPISODE_DAMAGE) {
            run_lasting_episode(run, episode);
        } else {
            run_passing_episode(run, episode);
        }
        run->totals->episodes++;
    }
    harm_await_starts(run);
    run->must_serve_since = clock_now();
}
