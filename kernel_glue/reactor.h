// The real world of a core: one thread, and one io_uring that carries all of its I/O.
//
// A turn runs the core's fibers, which queue requests, and then makes one system call, which
// submits them all, collects completions and sleeps if there is nothing to do. Needs Linux 6.1.
#pragma once

#include <liburing.h>

#include "base/core.h"
#include "base/error.h"
#include "base/list.h"

#define REACTOR_CORES_MAX 256

// Zeroed options suit a hosted process.
struct reactor_options {
    bool pinned;      // core N keeps to the Nth processor that the process may use
    bool polling;     // after any work, look for more for a moment instead of sleeping
    bool big_entries; // IORING_SETUP_SQE128 and CQE32, which NVMe passthrough needs
};

// How many processors this process may use.
uint32_t reactor_processor_count(void);

// Starts `count` threads that run until the process ends, and fills `cores`. Give them work with
// core_post(). The threads block all asynchronous signals, which leaves those to the caller's.
int reactor_start(const struct reactor_options *options, uint32_t count, struct core **cores,
                  struct error *error);

// Makes the calling thread a core with index 0 until `function` returns. I/O that is still pending
// is then cancelled, and other fibers never run again. `options` may be NULL.
int reactor_run_fiber(const struct reactor_options *options, fiber_function function,
                      void *argument, struct error *error);

struct reactor;

// The calling thread's reactor, or NULL. All that follows acts on it.
struct reactor *reactor_current(void);
bool reactor_has_big_entries(void);

// For registering files and buffers. Get entries from the functions below.
struct io_uring *reactor_ring(void);

// ---- Requests with a callback, for drivers

struct reactor_request;

// Runs between turns, outside any fiber, so it must not block. It may queue requests and wake
// fibers. The request is over, and may be freed, once a completion lacks IORING_CQE_F_MORE.
typedef void (*reactor_callback)(struct reactor_request *request, const struct io_uring_cqe *cqe);

struct reactor_request {
    reactor_callback complete;
};

// Returns a zeroed entry, which the caller fills at once, leaving `user_data` alone. It goes to the
// kernel at the end of the turn, so all that it points to must last until its completion. With a
// NULL request the completion is dropped.
struct io_uring_sqe *reactor_queue(struct reactor_request *request);

// Asks the kernel to end a request early. It still completes, with -ECANCELED or with its result.
void reactor_cancel(struct reactor_request *request);

// ---- Requests that a fiber waits for
//
//     struct reactor_call call;
//     io_uring_prep_read(reactor_call_begin(&call), file, into, size, offset);
//     int result = reactor_call_wait(&call, NEVER);
//
// A fiber may begin several calls, and must then wait for each.

struct reactor_call {
    struct reactor_request request; // another fiber may pass it to reactor_cancel()
    struct fiber *waiter;
    uint32_t entry; // a command's place in the ring
    bool done;
    int32_t result;
    uint32_t flags;
    uint64_t big_result; // the first extra word of a big completion: an NVMe command's result
};

struct io_uring_sqe *reactor_call_begin(struct reactor_call *call);

// The only safe way to begin an IORING_OP_URING_CMD. When a device's queue is full or frozen, Linux
// 6.12 puts the command off and later reads it from the ring again, so it would run whichever
// command had taken its place. This keeps the entry until the call ends, and blocks the fiber while
// most entries are kept.
struct io_uring_sqe *reactor_call_begin_command(struct reactor_call *call);

// Returns the completion's result. At the monotonic `deadline` it cancels the request, and goes on
// waiting until the kernel lets go of it: -ETIMEDOUT if it was cancelled, else its own result.
// Drive I/O cannot be cancelled, so a driver that must give up on it uses a callback.
int reactor_call_wait(struct reactor_call *call, uint64_t deadline);

// ---- Sends that cost no wake-up
//
// A send normally completes while it is submitted, and its completion would end the sleep that the
// same system call begins. A quiet request makes a completion only if it fails. It must be one that
// cannot wait in the kernel (MSG_DONTWAIT), and it must be queued by a hook. Its callback runs
// before the next turn's fibers, with a NULL `cqe` if it succeeded.

struct reactor_quiet {
    void (*complete)(struct reactor_quiet *quiet, const struct io_uring_cqe *cqe);
    struct reactor_request failure;
    struct list_link link;
};

struct io_uring_sqe *reactor_queue_quiet(struct reactor_quiet *quiet);

// ---- Work between turns, for drivers that batch

struct reactor_hook {
    // Runs after each turn's fibers, outside any fiber, just before requests are submitted. Returns
    // the monotonic time by which it must run again: NEVER, or 0 if it woke a fiber.
    uint64_t (*run)(struct reactor_hook *hook);
    // Frees the driver when reactor_run_fiber() ends, after all requests have. It may be NULL.
    void (*destroy)(struct reactor_hook *hook);
    struct reactor_hook *next;
};

// The hook stays for the life of the reactor.
void reactor_add_hook(struct reactor_hook *hook);

// ---- The log of all reactors

// Any core may call it, and several at once. The line has no newline.
typedef void (*reactor_log_sink)(void *context, enum log_level level, const char *line);

// Call it before any reactor starts. The default is reactor_log_to_stderr().
void reactor_set_log_sink(reactor_log_sink sink, void *context);

// Lines below `level` are dropped. The default is LOG_LEVEL_INFO. Any thread may call it.
void reactor_set_log_level(enum log_level level);

// Writes "2027-01-02T15:04:05.678Z warning: line" in one system call.
void reactor_log_to_stderr(void *context, enum log_level level, const char *line);
