// Commands keep their place in the ring. A read of an empty pipe stands in for one that is put off.

#include <string.h>
#include <unistd.h>

#include "base/sync.h"
#include "kernel_glue/reactor.h"
#include "tests/support/test.h"

#define COMMANDS 3000
#define COMMAND_OFFSET offsetof(struct io_uring_sqe, cmd)
#define COMMAND_BYTES (2 * sizeof(struct io_uring_sqe) - COMMAND_OFFSET)

struct command {
    int pipe;
    uint8_t bytes[COMMAND_BYTES];
    const uint8_t *entry;
};

static void run_command(void *argument)
{
    struct command *command = argument;
    struct reactor_call call;
    char byte;
    struct io_uring_sqe *sqe = reactor_call_begin_command(&call);
    io_uring_prep_read(sqe, command->pipe, &byte, 1, 0);
    memcpy((uint8_t *)sqe + COMMAND_OFFSET, command->bytes, COMMAND_BYTES);
    sqe->__pad2[0] = 0; // a read takes this word as flags
    memcpy(command->bytes, (uint8_t *)sqe + COMMAND_OFFSET, COMMAND_BYTES);
    command->entry = (const uint8_t *)sqe;
    CHECK_EQ(reactor_call_wait(&call, NEVER), 1);
}

static void lap_the_ring(void *unused)
{
    int ends[2];
    CHECK_EQ(pipe(ends), 0);
    static struct command commands[COMMANDS];
    struct fiber_group group = {0};
    for (uint32_t i = 0; i < COMMANDS; i++) {
        commands[i].pipe = ends[0];
        memset(commands[i].bytes, (int)(1 + i % 255), COMMAND_BYTES);
        fiber_group_spawn(&group, run_command, &commands[i]);
    }
    for (size_t i = 0; i < 5000; i++) {
        struct reactor_call call;
        io_uring_prep_nop(reactor_call_begin(&call));
        CHECK_EQ(reactor_call_wait(&call, NEVER), 0);
    }

    size_t begun = 0;
    for (; begun < COMMANDS && commands[begun].entry != NULL; begun++) {
        CHECK_BYTES(commands[begun].entry + COMMAND_OFFSET, commands[begun].bytes, COMMAND_BYTES);
    }
    CHECK(begun > 0 && begun < COMMANDS);

    static const char bytes[COMMANDS];
    CHECK_EQ(write(ends[1], bytes, sizeof bytes), sizeof bytes);
    fiber_group_wait(&group);
}

TEST(a_waiting_commands_bytes_survive_laps_of_the_ring)
{
    struct error error;
    CHECK_EQ(reactor_run_fiber(&(struct reactor_options){.big_entries = true}, lap_the_ring, NULL,
                               &error),
             0);
}
