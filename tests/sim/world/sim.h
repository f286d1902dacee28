// A simulated world: machines, a network and drives in one thread, all decided by one seed.
//
// The test is a driver: a fiber on a core of its own, which never fails and whose clock is the
// world's true time. It uses fiber_sleep(), clock_now(), log_info(), base/sync.h and more fibers as
// any code does, and reaches the machines through sim_call():
//
//     static void scenario(struct sim *sim, void *argument)
//     {
//         struct sim_machine *machine = sim_machine_create(sim, "node1", 4);
//         struct sim_drive *drive = sim_drive_create(machine, 64 * MIB, 512);
//         sim_machine_start(machine);
//         sim_machine_cut_power_at_write(machine, 3);
//         CHECK(!sim_call(machine, 0, write_ten_blocks, sim_drive_device(drive)));
//         sim_machine_start(machine);
//         CHECK(sim_call(machine, 0, check_what_is_left, sim_drive_device(drive)));
//     }
//
//     TEST(a_power_cut_loses_nothing_acknowledged)
//     {
//         sim_run_seeds(20, scenario, NULL);
//     }
//
// A failed check, a panic or a crash prints the seed and the end of the log. WEFT_SIM_SEED=N runs
// only that seed, and WEFT_SIM_VERBOSE=1 prints every line as it is logged.
//
// A machine that stops loses its fibers and their stacks. Its heap leaks, so programs that use the
// simulator run without LeakSanitizer.
#pragma once

#include "base/clock.h"
#include "base/core.h"
#include "base/counters.h"
#include "base/random.h"
#include "net/rpc.h"
#include "nvme/block.h"

struct sim;
struct sim_drive;
struct sim_machine;

// ---- Runs

typedef void (*sim_driver)(struct sim *sim, void *argument);

struct sim_options {
    uint64_t seed;
    bool verbose;
    const char *replay; // the command that a failure prints; may be NULL
};

// Runs a world until `driver` returns. The result is a digest of every event, byte and log line.
uint64_t sim_run(const struct sim_options *options, sim_driver driver, void *argument);

// Runs seeds 1 to `count`, each in a child process, and fails the test at the first that fails.
// Under the sanitizers, which are several times slower, it runs only the first.
void sim_run_seeds(uint64_t count, sim_driver driver, void *argument);

// Runs one seed in a child process. Returns what it printed if it failed, and otherwise NULL. The
// text lasts until the next call.
const char *sim_failure_of(uint64_t seed, sim_driver driver, void *argument);

// The test's own generator. What the world draws does not change it.
struct random *sim_random(struct sim *sim);

// True time since the run began, from any core.
uint64_t sim_now(const struct sim *sim);

// A run fails as stuck after SIM_PATIENCE of simulated time, or tens of millions of events, with no
// call to this. It also fails if nothing is left to happen, or if a fiber never blocks.
#define SIM_PATIENCE (600 * SECOND)
void sim_progress(struct sim *sim);

// Ends the process with the message, the log and the way to replay.
_Noreturn void sim_fail(const char *format, ...) PRINTF_LIKE(1, 2);

// A delay lies between half and one and a half times `typical`. A few take up to `spike` more.
struct sim_delay {
    uint64_t typical;
    uint64_t spike;
    uint32_t spike_permille;
};

// The weather. The seed picks it mild, with no spike above 10 ms, and a test may change it.
struct sim_conditions {
    struct sim_delay core; // before each turn of a core
    struct sim_delay network;
    struct sim_delay drive;
    size_t stream_buffer_bytes;           // written but not yet read, in each direction
    uint32_t split_permille;              // of reads and writes on streams, cut at a random byte
    uint32_t datagram_loss_permille;      // 0 unless a test sets it
    uint32_t datagram_duplicate_permille; // likewise
};

struct sim_conditions *sim_conditions(struct sim *sim);

struct sim_counters {
    uint64_t events;
    uint64_t connections;
    uint64_t network_bytes;
    uint64_t drive_reads;
    uint64_t drive_writes;
    uint64_t drive_bytes_written;
    uint64_t torn_writes;
    uint64_t lost_writes;
    uint64_t misdirected_writes;
};

const struct sim_counters *sim_counters(const struct sim *sim);

// The sum of one of the product's counters, over all cores that have ever run.
uint64_t sim_count(const struct sim *sim, enum counter counter);

// ---- Machines. Only the driver's fibers may change their state or run work on them.

// A new machine is powered off. Its monotonic clock drifts by up to 250 parts in a million, and has
// a new origin at each start. Its wall clock is off by up to two seconds.
struct sim_machine *sim_machine_create(struct sim *sim, const char *name, uint32_t core_count);

// Machines get 10.0.0.1, 10.0.0.2 and so on, in order of creation.
uint32_t sim_machine_ip(const struct sim_machine *machine);

// Gives a machine that is down fresh, idle cores.
void sim_machine_start(struct sim_machine *machine);

// Both drop the cores and tear the writes in flight. After a crash, peers get resets and refusals.
// After a power cut they hear nothing, until they send to the machine once it has started again.
// Either is harmless on a machine that is down.
void sim_machine_crash(struct sim_machine *machine);
void sim_machine_cut_power(struct sim_machine *machine);

// Cuts the power while the `count`th write from now, on any of its drives, is in flight. 0 cancels.
void sim_machine_cut_power_at_write(struct sim_machine *machine, uint64_t count);

// As SIGSTOP does: no core runs, while clocks, drives and the buffers of streams go on.
void sim_machine_pause(struct sim_machine *machine);
void sim_machine_resume(struct sim_machine *machine);

// Keeps one core from running, as a long computation does. A start of the machine ends it.
void sim_machine_stall_core(struct sim_machine *machine, uint32_t core, bool stalled);

// A paused machine is up.
bool sim_machine_is_up(const struct sim_machine *machine);
void sim_machine_step_wall_clock(struct sim_machine *machine, int64_t step);

// Makes the clocks of a machine that is down run fast, or slow if negative.
void sim_machine_set_clock_drift(struct sim_machine *machine, int32_t parts_per_million);

// How many requests its drives have ever failed.
uint64_t sim_machine_failed_requests(const struct sim_machine *machine);

// These two hold until the machine next goes down.
struct core *sim_machine_core(struct sim_machine *machine, uint32_t core);
struct network *sim_machine_network(struct sim_machine *machine, uint32_t core);

// Runs `function` in a fiber on the core, and waits. Returns false if the machine was down, or went
// down before the function returned. `argument` may be on the driver's stack.
bool sim_call(struct sim_machine *machine, uint32_t core, fiber_function function, void *argument);

// ---- The network. A cut stalls streams and attempts to connect, and drops datagrams.

// Cuts or mends one direction.
void sim_link_cut(struct sim_machine *from, struct sim_machine *to);
void sim_link_mend(struct sim_machine *from, struct sim_machine *to);

// Gives one direction a wrong MTU until it is mended: a stream stalls at its first send of more
// than 1,460 bytes.
void sim_link_narrow(struct sim_machine *from, struct sim_machine *to);

// Cuts both directions between the group and all other machines.
void sim_partition(struct sim_machine *const *group, size_t count);

// Mends every link.
void sim_heal(struct sim *sim);

// Resets each of the machine's connections, with this chance.
void sim_reset_connections(struct sim_machine *machine, uint32_t permille);

// Each side states its node id, and is believed.
struct rpc_authenticator sim_authenticator(uint32_t node);

// ---- Drives. They start as zeros, and keep their bytes and their faults across restarts.

struct sim_drive *sim_drive_create(struct sim_machine *machine, uint64_t size_bytes,
                                   uint32_t sector_bytes);
struct block_device *sim_drive_device(struct sim_drive *drive);

// Takes it from a machine that is down.
void sim_drive_move(struct sim_drive *drive, struct sim_machine *machine);

// All zero is a healthy drive.
struct sim_drive_faults {
    bool vanished; // all I/O fails with -ENODEV
    bool hung;     // no I/O ends until this is cleared
    uint64_t extra_latency;
    uint32_t read_error_permille;        // -EIO
    uint32_t write_error_permille;       // -EIO, and the write is torn
    uint32_t lost_write_permille;        // succeeds, and changes nothing
    uint32_t misdirected_write_permille; // succeeds, and lands on blocks that are in use

    // No write to this range is lost or misdirected, none lands in it, and it does not rot.
    uint64_t spared_offset;
    uint64_t spared_bytes;
};

void sim_drive_set_faults(struct sim_drive *drive, struct sim_drive_faults faults);

// Makes one write take this much longer, while later requests overtake it.
void sim_drive_delay_next_write(struct sim_drive *drive, uint64_t delay);

// The same, for the next write that begins at `offset`.
void sim_drive_delay_write_at(struct sim_drive *drive, uint64_t offset, uint64_t delay);

// Flips one bit in a random block that is not all zeros. Returns that byte's offset, or -ENOENT.
int64_t sim_drive_rot(struct sim_drive *drive);

// Reads of the block at `offset` fail with -EIO until it is written again.
void sim_drive_spoil(struct sim_drive *drive, uint64_t offset);

// Reach the stored bytes at once, at any alignment, whatever the faults.
void sim_drive_peek(struct sim_drive *drive, uint64_t offset, void *into, size_t size);
void sim_drive_poke(struct sim_drive *drive, uint64_t offset, const void *bytes, size_t size);
void sim_drive_wipe(struct sim_drive *drive);
