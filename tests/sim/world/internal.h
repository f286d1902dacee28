// What the parts of the world share.
//
// Three rules keep it sound. The world keeps nothing on a machine's stacks, and holds none of its
// buffers past a stop. One core reaches another only through an event. And nothing that is decided
// depends on an address or on real time.
#pragma once

#include "base/hash.h"
#include "base/list.h"
#include "tests/sim/world/events.h"
#include "tests/sim/world/sim.h"

#define SIM_MACHINES_MAX 2048
#define SIM_FIRST_IP 0x0a000001

enum machine_state {
    MACHINE_OFF,
    MACHINE_CRASHED, // its kernel still answers
    MACHINE_RUNNING,
    MACHINE_PAUSED,
};

struct sim_core {
    struct sim_machine *machine;
    struct core *core; // NULL while the machine is down
    struct sim_event turn;
    bool is_stalled;
    struct network network;
    struct list listeners;
    struct list sockets;
};

struct sim_machine {
    struct sim *sim;
    char name[32];
    uint32_t index;
    enum machine_state state;
    struct sim_core *cores;
    uint32_t core_count;

    uint64_t clock_origin;
    int64_t clock_drift; // in parts of 2^20
    int64_t wall_offset;

    struct list calls;
    struct list streams;
    struct list drives;
    uint32_t drives_made;
    uint16_t last_port;
    bool cut_to[SIM_MACHINES_MAX];
    bool narrow_to[SIM_MACHINES_MAX];
    uint64_t failed_requests;
    uint64_t writes_until_power_cut;
    struct sim_event power_cut;
};

struct sim {
    struct sim_options options;
    uint64_t now;
    uint64_t digest;
    struct sim_event_queue queue;
    struct random random;
    struct random test_random;
    struct sim_conditions conditions;
    struct sim_counters counters;
    uint64_t past_counts[COUNTER_COUNT]; // of cores that are no more
    uint64_t progress_time;
    uint64_t progress_events;

    struct sim_machine *driver;
    struct sim_machine *machines[SIM_MACHINES_MAX];
    uint32_t machine_count;
    struct list stalled_streams;
};

static inline void sim_after(struct sim *sim, struct sim_event *event, uint64_t delay)
{
    sim_event_schedule(&sim->queue, event, sim->now + delay);
}

static inline bool sim_chance(struct sim *sim, uint32_t permille)
{
    return permille > 0 && random_below(&sim->random, 1000) < permille;
}

static inline void sim_digest(struct sim *sim, uint64_t value)
{
    sim->digest = hash_mix(sim->digest + value);
}

static inline void sim_digest_bytes(struct sim *sim, const void *bytes, size_t size)
{
    sim_digest(sim, hash_crc32c(0, bytes, size));
}

static inline bool sim_reaches(const struct sim_machine *from, const struct sim_machine *to)
{
    return !from->cut_to[to->index] && to->state != MACHINE_OFF;
}

// sim.c
uint64_t sim_draw_delay(struct sim *sim, const struct sim_delay *delay);
void sim_fill(struct sim *sim, void *into, size_t size);

// machine.c
struct sim_machine *machine_create(struct sim *sim, const char *name, uint32_t core_count);
void machine_boot(struct sim_machine *machine);
void machine_stop(struct sim_machine *machine, enum machine_state state);
void machine_discard(struct sim_machine *machine); // gives back its stacks, after the run
struct sim_core *machine_current_core(void);

// Parks the running fiber, which `*slot` names meanwhile. Returns false at the deadline.
bool machine_park(struct fiber **slot, uint64_t deadline);

// Call it from an event, or from the fiber's own core. `fiber` may be NULL.
void machine_wake(struct sim_core *core, struct fiber *fiber);

// stacks.c
void *stacks_take(void *context, size_t size);
void stacks_give_back(void *context, void *stack, size_t size);

// network.c
extern const struct network_operations sim_network_operations;
struct sim_machine *network_machine_at(struct sim *sim, uint32_t ip);
void network_stop(struct sim_machine *machine);

// Starts the handler of a listening core on the stream, and returns that core, or NULL.
struct sim_core *network_accept(struct sim_machine *machine, struct stream *stream);

// stream.c
int streams_connect(struct network *network, struct net_address address, uint64_t deadline,
                    struct stream **stream);
void streams_stop(struct sim_machine *machine);

// Makes stalled streams try again, as TCP's timers would.
void streams_retry(struct sim *sim);

// drive.c
void drives_stop(struct sim_machine *machine);

// report.c
void report_begin(struct sim *sim);
void report_end(void);
void report_line(struct sim *sim, const char *source, enum log_level level, const char *line);
