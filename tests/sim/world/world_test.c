#include "base/sync.h"
#include "tests/sim/world/sim.h"
#include "tests/support/test.h"

#define PORT 7
#define SEEDS 30

// ---- Machines

static void sleep_a_second(void *argument)
{
    uint64_t start = clock_now();
    fiber_sleep(SECOND);
    CHECK(clock_now() - start >= SECOND);
}

static void read_clock(void *argument)
{
    *(uint64_t *)argument = clock_now();
}

static void crash_soon(void *machine)
{
    fiber_sleep(100 * MILLISECOND);
    sim_machine_crash(machine);
}

static void calls(struct sim *sim, void *argument)
{
    struct sim_machine *machine = sim_machine_create(sim, "a", 2);
    CHECK(!sim_call(machine, 0, sleep_a_second, NULL));
    sim_machine_start(machine);
    fiber_spawn(crash_soon, machine);
    CHECK(!sim_call(machine, 1, sleep_a_second, NULL));
    CHECK_EQ(clock_now(), 100 * MILLISECOND);
    sim_machine_start(machine);
    CHECK(sim_call(machine, 1, sleep_a_second, NULL));
    CHECK(clock_now() > 1099 * MILLISECOND && clock_now() < 1130 * MILLISECOND);
}

TEST(the_driver_survives_the_crash_of_a_machine_that_it_calls)
{
    sim_run_seeds(SEEDS, calls, NULL);
}

static void resume_later(void *machine)
{
    fiber_sleep(5 * SECOND);
    sim_machine_resume(machine);
}

static void pauses(struct sim *sim, void *argument)
{
    struct sim_machine *machine = sim_machine_create(sim, "a", 1);
    uint64_t before = 0;
    uint64_t after = 0;
    sim_machine_start(machine);
    CHECK(sim_call(machine, 0, read_clock, &before));
    sim_machine_pause(machine);
    fiber_spawn(resume_later, machine);
    CHECK(sim_call(machine, 0, read_clock, &after));
    CHECK(after - before > 4998 * MILLISECOND && after - before < 5020 * MILLISECOND);
}

TEST(a_paused_machine_runs_nothing_while_its_clock_goes_on)
{
    sim_run_seeds(SEEDS, pauses, NULL);
}

// ---- Streams

struct pair {
    struct sim_machine *client;
    struct sim_machine *server;
    struct stream *stream;
    size_t size;
    int64_t status;
};

// Not in the pair: a handler can still start after its scenario has returned.
static uint32_t cores_seen;

static int write_bytes(struct stream *stream, const void *bytes, size_t size)
{
    struct payload payload = {0};
    payload_append(&payload, slice_copy(bytes, size));
    int status = stream_write(stream, &payload);
    payload_release(&payload);
    return status;
}

static void echo(void *context, struct stream *stream)
{
    cores_seen |= 1U << core_index(core_current());
    uint8_t bytes[30000];
    int64_t size = 0;
    while ((size = stream_read(stream, bytes, sizeof bytes, NEVER)) > 0 &&
           write_bytes(stream, bytes, size) == 0) {
    }
    stream_close(stream);
}

static void listen_here(void *argument)
{
    struct pair *pair = argument;
    struct network *network = sim_machine_network(pair->server, core_index(core_current()));
    CHECK_EQ(network_listen(network, (struct net_address){.port = PORT}, echo, NULL), 0);
}

static void connect_to_server(void *argument)
{
    struct pair *pair = argument;
    struct net_address address = {sim_machine_ip(pair->server), PORT};
    pair->status = network_connect(sim_machine_network(pair->client, 0), address,
                                   clock_now() + SECOND, &pair->stream);
}

static void send_pattern(void *argument)
{
    struct pair *pair = argument;
    struct payload payload = {0};
    struct slice slice = slice_allocate(pair->size);
    for (size_t i = 0; i < pair->size; i++) {
        slice.data[i] = i % 251;
    }
    payload_append(&payload, slice);
    pair->status = stream_write(pair->stream, &payload);
    payload_release(&payload);
}

static void expect_pattern(void *argument)
{
    struct pair *pair = argument;
    uint8_t bytes[20000];
    for (size_t done = 0; done < pair->size;) {
        int64_t size = stream_read(pair->stream, bytes, sizeof bytes, clock_now() + 2 * SECOND);
        if (size <= 0) {
            pair->status = size < 0 ? size : -ENODATA;
            return;
        }
        for (int64_t i = 0; i < size; i++) {
            CHECK_EQ(bytes[i], done++ % 251);
        }
    }
    pair->status = 0;
}

static void exchange(void *argument)
{
    struct fiber_group group = {0};
    fiber_group_spawn(&group, send_pattern, argument);
    fiber_group_spawn(&group, expect_pattern, argument);
    fiber_group_wait(&group);
}

static int64_t on_client(struct pair *pair, fiber_function function)
{
    CHECK(sim_call(pair->client, 0, function, pair));
    return pair->status;
}

static void set_up_pair(struct sim *sim, struct pair *pair)
{
    *pair = (struct pair){.size = 100};
    pair->client = sim_machine_create(sim, "client", 1);
    pair->server = sim_machine_create(sim, "server", 2);
    sim_machine_start(pair->client);
    sim_machine_start(pair->server);
    CHECK_EQ(on_client(pair, connect_to_server), -ECONNREFUSED);
    CHECK(sim_call(pair->server, 0, listen_here, pair));
    CHECK(sim_call(pair->server, 1, listen_here, pair));
    CHECK_EQ(on_client(pair, connect_to_server), 0);
}

static void echoes(struct sim *sim, void *argument)
{
    struct pair pair;
    set_up_pair(sim, &pair);
    pair.size = 500000;
    CHECK_EQ(on_client(&pair, exchange), 0);
    for (int i = 0; i < 40; i++) {
        CHECK_EQ(on_client(&pair, connect_to_server), 0);
    }
    CHECK_EQ(cores_seen, 3);
}

TEST(streams_keep_order_and_are_dealt_over_the_listening_cores)
{
    sim_run_seeds(SEEDS, echoes, NULL);
}

static void partitions(struct sim *sim, void *argument)
{
    struct pair pair;
    set_up_pair(sim, &pair);
    sim_link_cut(pair.server, pair.client);
    CHECK_EQ(on_client(&pair, connect_to_server), -ETIMEDOUT);
    CHECK_EQ(on_client(&pair, exchange), -ETIMEDOUT);
    sim_link_mend(pair.server, pair.client);
    CHECK_EQ(on_client(&pair, expect_pattern), 0);

    sim_partition(&pair.client, 1);
    CHECK_EQ(on_client(&pair, exchange), -ETIMEDOUT);
    sim_heal(sim);
    CHECK_EQ(on_client(&pair, expect_pattern), 0);

    sim_reset_connections(pair.server, 1000);
    CHECK_EQ(on_client(&pair, expect_pattern), -ECONNRESET);
}

TEST(a_partition_stalls_a_stream_until_it_heals)
{
    sim_run_seeds(SEEDS, partitions, NULL);
}

static void crashes(struct sim *sim, void *argument)
{
    struct pair pair;
    set_up_pair(sim, &pair);
    sim_machine_crash(pair.server);
    CHECK_EQ(on_client(&pair, expect_pattern), -ECONNRESET);
    CHECK_EQ(on_client(&pair, connect_to_server), -ECONNREFUSED);
}

TEST(a_crash_resets_and_refuses)
{
    sim_run_seeds(SEEDS, crashes, NULL);
}

static void start_later(void *machine)
{
    fiber_sleep(10 * SECOND);
    sim_machine_start(machine);
}

static void power_cuts(struct sim *sim, void *argument)
{
    struct pair pair;
    set_up_pair(sim, &pair);
    sim_machine_cut_power(pair.server);
    CHECK_EQ(on_client(&pair, expect_pattern), -ETIMEDOUT);
    CHECK_EQ(on_client(&pair, connect_to_server), -ETIMEDOUT);

    uint64_t start = clock_now();
    fiber_spawn(start_later, pair.server);
    pair.size = sim_conditions(sim)->stream_buffer_bytes + 1;
    CHECK_EQ(on_client(&pair, send_pattern), -ECONNRESET);
    CHECK(clock_now() - start >= 10 * SECOND);
}

TEST(a_power_cut_is_silent_and_a_full_buffer_blocks_until_the_restart)
{
    sim_run_seeds(SEEDS, power_cuts, NULL);
}

static void send_to_self(void *machine)
{
    struct datagram_socket *socket = NULL;
    struct net_address address = {sim_machine_ip(machine), PORT};
    struct net_address from = {0};
    char bytes[4];
    CHECK_EQ(network_bind(sim_machine_network(machine, 0), address, &socket), 0);
    CHECK_EQ(socket->operations->send(socket, "hello", 5, address), 0);
    CHECK_EQ(socket->operations->receive(socket, bytes, sizeof bytes, &from), 4);
    CHECK_BYTES(bytes, "hell", 4);
    CHECK(from.ip == address.ip && from.port == PORT);
}

static void datagrams(struct sim *sim, void *argument)
{
    struct sim_machine *machine = sim_machine_create(sim, "a", 2);
    sim_machine_start(machine);
    CHECK(sim_call(machine, 0, send_to_self, machine));
}

TEST(a_datagram_reaches_the_core_that_bound_its_port)
{
    sim_run_seeds(SEEDS, datagrams, NULL);
}

// ---- Drives

struct transfer {
    struct sim_machine *machine;
    struct sim_drive *drive;
    uint8_t value;
    int status;
};

static void write_block(void *argument)
{
    struct transfer *transfer = argument;
    struct payload payload = {0};
    struct slice slice = slice_allocate(BLOCK_BYTES);
    memset(slice.data, transfer->value, slice.size);
    payload_append(&payload, slice);
    transfer->status = block_write(sim_drive_device(transfer->drive), BLOCK_BYTES, &payload);
    payload_release(&payload);
}

static void read_block(void *argument)
{
    struct transfer *transfer = argument;
    struct slice slice = slice_allocate(BLOCK_BYTES);
    transfer->status = block_read(sim_drive_device(transfer->drive), BLOCK_BYTES, slice);
    transfer->value = slice.data[0];
    slice_release(&slice);
}

static struct transfer set_up_drive(struct sim *sim)
{
    struct transfer transfer = {.machine = sim_machine_create(sim, "a", 1)};
    transfer.drive = sim_drive_create(transfer.machine, MIB, 512);
    sim_machine_start(transfer.machine);
    return transfer;
}

static int write_value(struct transfer *transfer, uint8_t value)
{
    transfer->value = value;
    return sim_call(transfer->machine, 0, write_block, transfer) ? transfer->status : -EINTR;
}

static int read_value(struct transfer *transfer)
{
    CHECK(sim_call(transfer->machine, 0, read_block, transfer));
    return transfer->status != 0 ? transfer->status : transfer->value;
}

static void tears(struct sim *sim, void *argument)
{
    struct transfer transfer = set_up_drive(sim);
    int old_sectors = 0;
    int new_sectors = 0;
    int garbage_sectors = 0;
    for (int round = 0; round < 100; round++) {
        sim_machine_cut_power_at_write(transfer.machine, 2);
        CHECK_EQ(write_value(&transfer, 1), 0);
        CHECK_EQ(write_value(&transfer, 2), -EINTR);
        sim_machine_start(transfer.machine);
        for (size_t offset = BLOCK_BYTES; offset < 2 * BLOCK_BYTES; offset += 512) {
            uint32_t word = 0;
            sim_drive_peek(transfer.drive, offset, &word, sizeof word);
            old_sectors += word == 0x01010101;
            new_sectors += word == 0x02020202;
            garbage_sectors += word != 0x01010101 && word != 0x02020202;
        }
    }
    CHECK(old_sectors > 0 && new_sectors > 0 && garbage_sectors > 0);
}

TEST(a_power_cut_leaves_sectors_old_new_or_garbage)
{
    sim_run_seeds(3, tears, NULL);
}

static void mend_later(void *drive)
{
    fiber_sleep(3 * SECOND);
    sim_drive_set_faults(drive, (struct sim_drive_faults){0});
}

static void drive_faults(struct sim *sim, void *argument)
{
    struct transfer transfer = set_up_drive(sim);
    struct sim_drive *drive = transfer.drive;
    CHECK_EQ(sim_drive_rot(drive), -ENOENT);
    CHECK_EQ(write_value(&transfer, 1), 0);
    sim_drive_set_faults(drive, (struct sim_drive_faults){.lost_write_permille = 1000});
    CHECK_EQ(write_value(&transfer, 2), 0);
    CHECK_EQ(read_value(&transfer), 1);

    uint8_t byte = 1;
    sim_drive_peek(drive, sim_drive_rot(drive), &byte, 1);
    CHECK_EQ(__builtin_popcount(byte ^ 1), 1);

    sim_drive_set_faults(drive, (struct sim_drive_faults){.write_error_permille = 1000});
    CHECK_EQ(write_value(&transfer, 3), -EIO);
    sim_drive_set_faults(drive, (struct sim_drive_faults){.vanished = true});
    CHECK_EQ(read_value(&transfer), -ENODEV);

    sim_drive_set_faults(drive, (struct sim_drive_faults){.hung = true});
    fiber_spawn(mend_later, drive);
    CHECK_EQ(write_value(&transfer, 4), 0);
    CHECK(clock_now() > 3 * SECOND);

    sim_drive_spoil(drive, BLOCK_BYTES);
    CHECK_EQ(read_value(&transfer), -EIO);
    CHECK_EQ(write_value(&transfer, 5), 0);
    CHECK_EQ(read_value(&transfer), 5);
    sim_drive_wipe(drive);
    CHECK_EQ(read_value(&transfer), 0);
}

TEST(drives_fail_as_they_are_told)
{
    sim_run_seeds(SEEDS, drive_faults, NULL);
}

// ---- Runs

static void everything(struct sim *sim, void *argument)
{
    echoes(sim, NULL);
    partitions(sim, NULL);
    tears(sim, NULL);
}

TEST(a_seed_replays_exactly_and_another_differs)
{
    uint64_t digest = sim_run(&(struct sim_options){.seed = 7}, everything, NULL);
    CHECK_EQ(sim_run(&(struct sim_options){.seed = 7}, everything, NULL), digest);
    CHECK(sim_run(&(struct sim_options){.seed = 8}, everything, NULL) != digest);
}

static void waits_for_nothing(struct sim *sim, void *argument)
{
    fiber_park(NEVER);
}

static void polls_for_ever(struct sim *sim, void *argument)
{
    for (;;) {
        fiber_sleep(SECOND);
    }
}

static void fails_a_check(struct sim *sim, void *argument)
{
    fiber_sleep(1500 * MILLISECOND);
    log_info("last words");
    CHECK(sim == NULL);
}

TEST(a_run_that_stops_making_progress_fails)
{
    CHECK_CONTAINS(sim_failure_of(42, waits_for_nothing, NULL), "deadlock");
    CHECK_CONTAINS(sim_failure_of(42, polls_for_ever, NULL), "no progress");
}

TEST(a_failure_shows_the_log_and_the_seed)
{
    const char *output = sim_failure_of(42, fails_a_check, NULL);
    CHECK_CONTAINS(output, "1.500000 driver    last words");
    CHECK_CONTAINS(output, "WEFT_SIM_SEED=42");
}
