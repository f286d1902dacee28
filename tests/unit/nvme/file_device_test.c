// Real files, and the real tools' opinion of what a claim writes on them.

#include "nvme/file_device.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/sync.h"
#include "nvme/passthrough.h"
#include "nvme/transfer.h"
#include "tests/support/memory_drive.h"

#define DRIVE_BYTES (64 * MIB)

static char path[PATH_MAX];

static void create_file(const char *name, uint64_t size_bytes)
{
    snprintf(path, sizeof path, "%s/%s", test_directory(), name);
    struct error error;
    CHECK_EQ(file_device_create(path, size_bytes, &error), 0);
}

static struct block_device *open_file(void)
{
    struct block_device *device;
    struct error error;
    if (file_device_open(path, &device, &error) != 0) {
        test_fail(__FILE__, __LINE__, "%s", error.message);
    }
    return device;
}

// Slices of every sort: aligned or not, whole blocks or not.
static struct payload random_payload(struct random *random, size_t slices)
{
    struct payload payload = {0};
    for (size_t i = 0; i < slices; i++) {
        size_t skipped = random_below(random, 4) == 0 ? random_below(random, BLOCK_BYTES) : 0;
        size_t size = (1 + random_below(random, 5)) * BLOCK_BYTES;
        if (random_below(random, 3) == 0) {
            size = round_up(payload.size + 1, BLOCK_BYTES) - payload.size;
        } else if (random_below(random, 8) == 0) {
            size -= random_below(random, BLOCK_BYTES);
        }
        struct slice whole = slice_allocate(skipped + size);
        for (size_t at = 0; at < whole.size; at++) {
            whole.data[at] = random_next(random);
        }
        payload_append(&payload, slice_share(whole, skipped, size));
        slice_release(&whole);
    }
    payload_append_zeros(&payload, round_up(payload.size, BLOCK_BYTES) - payload.size);
    return payload;
}

static void check_round_trips(struct block_device *device)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    struct random random = {1};
    for (size_t round = 0; round < 24; round++) {
        struct payload payload = random_payload(&random, round % 8 == 7 ? 700 : 1 + round);
        uint64_t offset = random_below(&random, 1000) * BLOCK_BYTES;
        CHECK_EQ(block_write(device, offset, &payload), 0);

        struct slice expected = payload_flatten(&payload, 0, payload.size);
        struct slice whole = slice_allocate(payload.size + 1);
        struct slice into = slice_share(whole, round % 2, payload.size);
        CHECK_EQ(block_read(device, offset, into), 0);
        CHECK_BYTES(into.data, expected.data, expected.size);
        CHECK_EQ(pread(file, whole.data, expected.size, (off_t)offset), expected.size);
        CHECK_BYTES(whole.data, expected.data, expected.size);

        CHECK_EQ(block_write(device, device->size_bytes, &payload), -EINVAL);
        CHECK_EQ(block_read(device, 512, into), -EINVAL);
        slice_release(&into);
        slice_release(&whole);
        slice_release(&expected);
        payload_release(&payload);
    }
    close(file);
}

DRIVE_TEST(memory_of_any_alignment_reaches_the_right_bytes_of_a_file)
{
    create_file("drive", DRIVE_BYTES);
    struct block_device *device = open_file();
    check_round_trips(device);
    file_device_close(device);
}

DRIVE_TEST(a_file_in_memory_behaves_the_same_without_the_ring)
{
    int file = memfd_create("drive", MFD_CLOEXEC);
    CHECK_EQ(ftruncate(file, DRIVE_BYTES), 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct block_device *device = open_file();
    CHECK(device->operations != &transfer_operations);
    check_round_trips(device);
    file_device_close(device);
    close(file);
}

// ---- The shared transfer code, under a driver that can be watched

struct spy {
    struct transfer_device transfer;
    int file;
    unsigned refusals_left;
    const void *last_address;
};

static void spy_begin(struct transfer_device *device, const struct transfer_command *command,
                      struct reactor_call *call)
{
    struct spy *spy = CONTAINER_OF(device, struct spy, transfer);
    CHECK(command->size > 0 && command->size <= device->command_bytes_max);
    for (size_t i = 0; i < command->vector_count; i++) {
        CHECK_EQ((uintptr_t)command->vectors[i].iov_base % BLOCK_BYTES, 0);
        CHECK_EQ(command->vectors[i].iov_len % BLOCK_BYTES, 0);
        spy->last_address = command->vectors[i].iov_base;
    }
    io_uring_prep_rw(command->write ? IORING_OP_WRITEV : IORING_OP_READV, reactor_call_begin(call),
                     spy->file, command->vectors, command->vector_count, command->offset);
}

static int spy_conclude(struct transfer_device *device, const struct transfer_command *command,
                        int result)
{
    struct spy *spy = CONTAINER_OF(device, struct spy, transfer);
    CHECK_EQ(result, command->size);
    if (spy->refusals_left > 0) {
        spy->refusals_left--;
        return -EAGAIN;
    }
    return 0;
}

DRIVE_TEST(transfers_split_at_the_limit_retry_and_copy_only_what_is_misaligned)
{
    create_file("drive", DRIVE_BYTES);
    struct spy spy = {
        .transfer = {.device = {.operations = &transfer_operations, .size_bytes = DRIVE_BYTES},
                     .command_bytes_max = 3 * BLOCK_BYTES,
                     .begin = spy_begin,
                     .conclude = spy_conclude},
        .file = open(path, O_RDWR | O_CLOEXEC),
        .refusals_left = 2,
    };
    check_round_trips(&spy.transfer.device);

    struct slice blocks = slice_allocate(2 * BLOCK_BYTES);
    memset(blocks.data, 1, blocks.size);
    struct payload payload = {0};
    payload_append(&payload, slice_copy("head", 4));
    payload_append(&payload, slice_share(blocks, 4, blocks.size - 4));
    CHECK_EQ(block_write(&spy.transfer.device, 0, &payload), 0);
    CHECK(spy.last_address == blocks.data + BLOCK_BYTES);

    spy.refusals_left = 100;
    CHECK_EQ(block_write(&spy.transfer.device, 0, &payload), -EIO);
    payload_release(&payload);
    slice_release(&blocks);
    close(spy.file);
}

// ---- Opening and locking

DRIVE_TEST(a_new_file_is_sparse_private_and_never_replaces_another)
{
    create_file("drive", TIB);
    struct stat status;
    CHECK_EQ(stat(path, &status), 0);
    CHECK(status.st_size == TIB && status.st_blocks == 0 && status.st_nlink == 1);
    CHECK_EQ(status.st_mode & 077, 0);
    struct error error;
    CHECK_EQ(file_device_create(path, MIB, &error), -EEXIST);
}

DRIVE_TEST(what_is_no_drive_is_refused_with_the_cause)
{
    struct block_device *device;
    struct error error;
    create_file("drive", DRIVE_BYTES);
    CHECK_EQ(passthrough_open(path, &device, &error), -ENODEV);
    CHECK_CONTAINS(error.message, "no NVMe generic device");

    CHECK_EQ(unlink(path), 0);
    CHECK_EQ(file_device_open(path, &device, &error), -ENOENT);
    CHECK_CONTAINS(error.message, path);
    CHECK_EQ(mkfifo(path, 0600), 0);
    CHECK_EQ(file_device_open(path, &device, &error), -ENOTBLK);
}

DRIVE_TEST(a_drive_in_use_is_refused)
{
    create_file("drive", DRIVE_BYTES);
    struct block_device *first = open_file();
    struct block_device *second;
    struct error error;
    CHECK_EQ(file_device_open(path, &second, &error), -EBUSY);
    CHECK_CONTAINS(error.message, "another process is using it");
    file_device_close(first);
    file_device_close(open_file());
}

#define VICTIM_WRITERS 32

struct victim {
    pid_t pid;
    int ready[2];
    struct block_device *device;
    uint64_t writes;
};

static void write_for_ever(void *argument)
{
    struct victim *victim = argument;
    for (;;) {
        uint64_t number = victim->writes++;
        struct slice bytes = slice_allocate(256 * KIB);
        memset(bytes.data, (int)(1 + number % 251), bytes.size);
        CHECK_EQ(block_write_slice(victim->device, number % VICTIM_WRITERS * bytes.size, bytes), 0);
        slice_release(&bytes);
        if (number == VICTIM_WRITERS) {
            CHECK_EQ(write(victim->ready[1], "", 1), 1);
        }
        fiber_yield();
    }
}

static void be_victim(void *argument)
{
    struct victim *victim = argument;
    victim->device = open_file();
    for (size_t i = 0; i < VICTIM_WRITERS; i++) {
        fiber_spawn(write_for_ever, victim);
    }
    fiber_park(NEVER);
}

static void kill_victim(void *argument)
{
    struct victim *victim = argument;
    fiber_sleep(100 * MILLISECOND);
    CHECK_EQ(kill(victim->pid, SIGKILL), 0);
}

// The open is already waiting when the victim dies, as early as a restart can be.
static void succeed_victim(void *argument)
{
    struct victim *victim = argument;
    struct slice zeros = slice_allocate(VICTIM_WRITERS * 256 * KIB);
    struct slice found = slice_allocate(zeros.size);
    memset(zeros.data, 0, zeros.size);

    struct fiber_group killer = {0};
    fiber_group_spawn(&killer, kill_victim, victim);
    struct block_device *device = open_file();
    CHECK_EQ(block_write_slice(device, 0, zeros), 0);
    fiber_group_wait(&killer);
    CHECK_EQ(waitpid(victim->pid, NULL, 0), victim->pid);
    fiber_sleep(50 * MILLISECOND);
    CHECK_EQ(block_read(device, 0, found), 0);
    CHECK_BYTES(found.data, zeros.data, zeros.size);

    file_device_close(device);
    slice_release(&found);
    slice_release(&zeros);
}

TEST(no_write_of_a_killed_process_lands_after_the_next_has_opened_the_drive)
{
    create_file("drive", DRIVE_BYTES);
    for (size_t round = 0; round < 5; round++) {
        struct victim victim = {0};
        CHECK_EQ(pipe(victim.ready), 0);
        victim.pid = fork();
        CHECK(victim.pid >= 0);
        if (victim.pid == 0) {
            run_fiber(be_victim, &victim);
        }
        close(victim.ready[1]);
        char byte;
        CHECK_EQ(read(victim.ready[0], &byte, 1), 1);
        close(victim.ready[0]);
        run_fiber(succeed_victim, &victim);
    }
}

// ---- Other software

// Runs a tool, whose arguments end with NULL, and returns all that it prints.
static const char *run_tool(const char *const *arguments)
{
    static char output[8192];
    int ends[2];
    CHECK_EQ(pipe(ends), 0);
    pid_t pid = fork();
    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        execv(arguments[0], (char *const *)arguments);
        _exit(127);
    }
    close(ends[1]);
    FILE *stream = fdopen(ends[0], "r");
    CHECK(stream != NULL);
    output[fread(output, 1, sizeof output - 1, stream)] = '\0';
    fclose(stream);
    int status;
    CHECK_EQ(waitpid(pid, &status, 0), pid);
    if (status != 0) {
        test_fail(__FILE__, __LINE__, "%s ended with status %d: %s", arguments[0], status, output);
    }
    return output;
}

#define RUN_TOOL(...) run_tool((const char *const[]){__VA_ARGS__, NULL})

static void check_partition_table(uint64_t size_bytes, uint32_t sector_bytes)
{
    create_file("drive", size_bytes);
    struct block_device *device = open_file();
    device->sector_bytes = sector_bytes;
    test_claim_drive(device, 1);
    file_device_close(device);

    const char *listing = RUN_TOOL("/sbin/fdisk", "-b", sector_bytes == 512 ? "512" : "4096", "-l",
                                   "-o", "Start,Type-UUID,UUID,Name", path);
    CHECK_CONTAINS(listing, "Disklabel type: gpt");
    CHECK_CONTAINS(listing, sector_bytes == 512 ? " 2048 " : " 256 ");
    CHECK_CONTAINS(listing, "77656674-9C1E-4B7A-8D35-6F0A52C4E1B9 "
                            "10111213-1415-1617-1819-1A1B1C1D1E1F weft");
    // Its complaints about either header, the backup's place and the MBR all name the table.
    CHECK(strstr(listing, "GPT") == NULL);
    if (sector_bytes == 512) {
        CHECK_CONTAINS(RUN_TOOL("/sbin/sgdisk", "--verify", path), "\nNo problems found");
    }
    CHECK_EQ(unlink(path), 0);
}

DRIVE_TEST(fdisk_and_sgdisk_accept_the_partition_table)
{
    check_partition_table(DRIVE_BYTES, 512);
    check_partition_table(DRIVE_BYTES + 3 * BLOCK_BYTES, 4096);
    check_partition_table(3 * TIB + BLOCK_BYTES, 512);
    check_partition_table(3 * TIB, 4096);
}

static void check_seen_as(const char *description)
{
    struct block_device *device = open_file();
    struct drive_inspection inspection = drive_inspect(device);
    CHECK_EQ(inspection.state, DRIVE_FOREIGN);
    CHECK_CONTAINS(inspection.description, description);
    file_device_close(device);
}

DRIVE_TEST(what_real_tools_make_is_named_even_over_our_labels)
{
    create_file("swap", DRIVE_BYTES);
    RUN_TOOL("/sbin/mkswap", path);
    check_seen_as("Linux swap space");

    create_file("reused", DRIVE_BYTES);
    struct block_device *device = open_file();
    test_claim_drive(device, 1);
    file_device_close(device);
    RUN_TOOL("/sbin/sgdisk", "--clear", "--new=1:0:0", path);
    check_seen_as("another system's GPT");
    RUN_TOOL("/sbin/mkfs.ext4", "-qF", "-Enodiscard", path);
    check_seen_as("ext4 file system");
}
