#include "kernel_glue/reactor.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/sync.h"
#include "kernel_glue/host.h"

#define SUBMISSION_ENTRIES 1024
#define KEPT_ENTRIES_MAX (SUBMISSION_ENTRIES * 3 / 4)
#define COMPLETION_ENTRIES 8192
#define POLLING_TIME (200 * MICROSECOND)
#define THREAD_STACK_BYTES (2 * MIB) // musl's default is 128 KiB

// Only a waker that finds the reactor ASLEEP makes a system call.
enum wake_state {
    AWAKE,
    WOKEN, // since this turn began, so it must not sleep
    ASLEEP,
};

struct reactor {
    struct io_uring ring;
    struct reactor_options options;
    struct core *core;
    struct reactor_hook *hooks;
    struct list quiet;
    bool kept[SUBMISSION_ENTRIES]; // entries whose command the kernel may yet read
    struct semaphore keepable;
    uint64_t poll_until;
    bool finished;
    int doorbell; // an eventfd, which is never read: each write is an edge for a multishot poll
    struct reactor_request doorbell_poll;
    _Atomic enum wake_state wake_state;
    struct reactor *next_retired;
};

static _Thread_local struct reactor *current;

// Once there are threads, one of them may still be waking a reactor that has finished, or hold its
// buffers. Such reactors are kept.
static atomic_bool threads_exist;
static struct reactor *_Atomic retired;

// ---- Requests

struct reactor *reactor_current(void)
{
    return current;
}

bool reactor_has_big_entries(void)
{
    return current->options.big_entries;
}

struct io_uring *reactor_ring(void)
{
    return &current->ring;
}

static void check_enter(int result)
{
    if (result < 0 && result != -ETIME && result != -EINTR && result != -EAGAIN &&
        result != -EBUSY) {
        log_error("io_uring_enter: %s", strerror(-result));
        panic(__FILE__, __LINE__, "the ring is broken");
    }
}

static uint32_t index_of(const struct io_uring_sqe *sqe)
{
    return (sqe - current->ring.sq.sqes) >> current->options.big_entries;
}

// Not io_uring_get_sqe(), which would clear the start of a kept entry's command.
static struct io_uring_sqe *next_entry(void)
{
    struct io_uring *ring = &current->ring;
    for (;;) {
        while (io_uring_sq_space_left(ring) == 0) {
            check_enter(io_uring_submit(ring));
        }
        uint32_t index = ring->sq.sqe_tail++ & ring->sq.ring_mask;
        struct io_uring_sqe *sqe = &ring->sq.sqes[index << current->options.big_entries];
        if (!current->kept[index]) {
            return sqe;
        }
        // It goes round as a no-op, with its command's bytes untouched.
        memset(sqe, 0, offsetof(struct io_uring_sqe, cmd));
        sqe->opcode = IORING_OP_NOP;
        sqe->flags = IOSQE_CQE_SKIP_SUCCESS;
    }
}

struct io_uring_sqe *reactor_queue(struct reactor_request *request)
{
    struct io_uring_sqe *sqe = next_entry();
    memset(sqe, 0, sizeof *sqe);
    if (current->options.big_entries) {
        memset(sqe + 1, 0, sizeof *sqe);
    }
    io_uring_sqe_set_data(sqe, request);
    return sqe;
}

void reactor_cancel(struct reactor_request *request)
{
    io_uring_prep_cancel(reactor_queue(NULL), request, 0);
}

static void complete_call(struct reactor_request *request, const struct io_uring_cqe *cqe)
{
    struct reactor_call *call = CONTAINER_OF(request, struct reactor_call, request);
    call->done = true;
    call->result = cqe->res;
    call->flags = cqe->flags;
    if (current->options.big_entries) {
        call->big_result = cqe->big_cqe[0];
    }
    if (call->waiter != NULL) {
        fiber_unpark(call->waiter);
    }
}

struct io_uring_sqe *reactor_call_begin(struct reactor_call *call)
{
    *call = (struct reactor_call){.request.complete = complete_call};
    return reactor_queue(&call->request);
}

static void complete_command(struct reactor_request *request, const struct io_uring_cqe *cqe)
{
    current->kept[CONTAINER_OF(request, struct reactor_call, request)->entry] = false;
    semaphore_release(&current->keepable, 1);
    complete_call(request, cqe);
}

struct io_uring_sqe *reactor_call_begin_command(struct reactor_call *call)
{
    semaphore_acquire(&current->keepable, 1);
    struct io_uring_sqe *sqe = reactor_call_begin(call);
    sqe->opcode = IORING_OP_URING_CMD;
    call->request.complete = complete_command;
    call->entry = index_of(sqe);
    current->kept[call->entry] = true;
    return sqe;
}

int reactor_call_wait(struct reactor_call *call, uint64_t deadline)
{
    bool late = false;
    call->waiter = fiber_current();
    while (!call->done) {
        if (!fiber_park(late ? NEVER : deadline) && !call->done) {
            late = true;
            reactor_cancel(&call->request);
        }
    }
    // A request that a kernel worker was running ends with -EINTR.
    bool cancelled = call->result == -ECANCELED || call->result == -EINTR;
    return late && cancelled ? -ETIMEDOUT : call->result;
}

static void fail_quiet(struct reactor_request *request, const struct io_uring_cqe *cqe)
{
    struct reactor_quiet *quiet = CONTAINER_OF(request, struct reactor_quiet, failure);
    list_remove(&current->quiet, &quiet->link);
    quiet->complete(quiet, cqe);
}

struct io_uring_sqe *reactor_queue_quiet(struct reactor_quiet *quiet)
{
    quiet->failure.complete = fail_quiet;
    list_append(&current->quiet, &quiet->link);
    struct io_uring_sqe *sqe = reactor_queue(&quiet->failure);
    sqe->flags = IOSQE_CQE_SKIP_SUCCESS;
    return sqe;
}

void reactor_add_hook(struct reactor_hook *hook)
{
    hook->next = current->hooks;
    current->hooks = hook;
}

// ---- The turn

static void wake(void *context)
{
    struct reactor *reactor = context;
    if (atomic_exchange(&reactor->wake_state, WOKEN) == ASLEEP) {
        eventfd_write(reactor->doorbell, 1);
    }
}

static void watch_doorbell(struct reactor *reactor)
{
    io_uring_prep_poll_multishot(reactor_queue(&reactor->doorbell_poll), reactor->doorbell, POLLIN);
}

static void doorbell_rang(struct reactor_request *request, const struct io_uring_cqe *cqe)
{
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        watch_doorbell(current);
    }
}

// Submits all requests, and sleeps until `deadline` at the latest.
static void enter(struct reactor *reactor, uint64_t deadline)
{
    struct io_uring *ring = &reactor->ring;
    uint64_t now = deadline == 0 ? 0 : host_monotonic_ns(NULL);
    enum wake_state awake = AWAKE;
    if (deadline <= now || now < reactor->poll_until ||
        !atomic_compare_exchange_strong(&reactor->wake_state, &awake, ASLEEP)) {
        // With nothing to submit, liburing enters the kernel only if completions wait there.
        check_enter(io_uring_sq_ready(ring) > 0 ? io_uring_submit_and_get_events(ring)
                                                : io_uring_submit(ring));
    } else {
        struct __kernel_timespec timeout = {
            .tv_sec = (int64_t)((deadline - now) / SECOND),
            .tv_nsec = (int64_t)((deadline - now) % SECOND),
        };
        struct io_uring_cqe *first;
        check_enter(io_uring_submit_and_wait_timeout(ring, &first, 1,
                                                     deadline == NEVER ? NULL : &timeout, NULL));
    }
    // The kernel leaves entries behind when it is short of memory.
    while (io_uring_sq_ready(ring) > 0) {
        check_enter(io_uring_submit(ring));
    }
}

// Runs the callbacks, and returns whether there were completions.
static bool collect(struct reactor *reactor)
{
    struct io_uring *ring = &reactor->ring;
    bool any = false;
    while (io_uring_cq_ready(ring) > 0 || io_uring_cq_has_overflow(ring)) {
        struct io_uring_cqe *cqe;
        if (io_uring_peek_cqe(ring, &cqe) != 0) {
            continue;
        }
        struct reactor_request *request = io_uring_cqe_get_data(cqe);
        if (request != NULL) {
            request->complete(request, cqe);
        }
        io_uring_cqe_seen(ring, cqe);
        any = true;
    }
    // Every quiet request has been submitted, and every failure seen.
    for (struct list_link *link; (link = list_take_first(&reactor->quiet)) != NULL;) {
        struct reactor_quiet *quiet = CONTAINER_OF(link, struct reactor_quiet, link);
        quiet->complete(quiet, NULL);
    }
    return any;
}

static void run(struct reactor *reactor)
{
    while (!reactor->finished) {
        uint64_t deadline = core_run(reactor->core);
        for (struct reactor_hook *hook = reactor->hooks; hook != NULL; hook = hook->next) {
            deadline = min_u64(deadline, hook->run(hook));
        }
        enter(reactor, reactor->finished ? 0 : deadline);
        bool woken = atomic_exchange(&reactor->wake_state, AWAKE) == WOKEN;
        bool completed = collect(reactor);
        if (reactor->options.polling && (woken || completed)) {
            reactor->poll_until = host_monotonic_ns(NULL) + POLLING_TIME;
        }
    }
}

// ---- Starting and ending

static const struct world real_world = {
    .monotonic_ns = host_monotonic_ns,
    .wall_ns = host_wall_ns,
    .entropy = host_entropy,
    .wake = wake,
    .log = host_log,
    .stack_create = host_stack_create,
    .stack_destroy = host_stack_destroy,
};

static int explain_setup_failure(int code, struct error *error)
{
    switch (code) {
    case -EPERM:
    case -EACCES:
    case -ENOSYS:
        return error_set(error, code,
                         "io_uring is disabled here (%s): set the sysctl kernel.io_uring_disabled "
                         "to 0, and in a container, let the seccomp profile allow io_uring",
                         strerror(-code));
    case -EINVAL:
        return error_set(error, code, "this kernel's io_uring is too old: use Linux 6.1 or later");
    case -ENOMEM:
        return error_set(error, code, "no memory for an io_uring: raise the limit in `ulimit -l`");
    default:
        return error_set_errno(error, code, "cannot create an io_uring");
    }
}

// Passthrough commands that are put off run in the ring's kernel workers. The first worker starts
// inside a system call, but more may start on the return from an interrupt. Kernels built with the
// x32 ABI take those for 32-bit tasks, and the NVMe driver then cuts addresses to 32 bits.
static int keep_to_one_worker(struct io_uring *ring)
{
    unsigned bounded_and_unbounded[2] = {1, 1};
    int status = io_uring_register_iowq_max_workers(ring, bounded_and_unbounded);
    if (status < 0) {
        io_uring_queue_exit(ring);
    }
    return status;
}

// Makes the calling thread a reactor.
static int create(const struct reactor_options *options, uint32_t index, struct error *error)
{
    ASSERT(current == NULL);
    struct io_uring_params parameters = {
        .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                 IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE |
                 (options->big_entries ? IORING_SETUP_SQE128 | IORING_SETUP_CQE32 : 0),
        .cq_entries = COMPLETION_ENTRIES,
    };
    int doorbell = eventfd(0, EFD_CLOEXEC);
    if (doorbell < 0) {
        return error_set_errno(error, -errno, "cannot create an eventfd");
    }
    struct reactor *reactor = MEMORY_NEW(struct reactor);
    int status = io_uring_queue_init_params(SUBMISSION_ENTRIES, &reactor->ring, &parameters);
    if (status == 0 && options->big_entries) {
        status = keep_to_one_worker(&reactor->ring);
    }
    if (status < 0) {
        close(doorbell);
        free(reactor);
        return explain_setup_failure(status, error);
    }
    io_uring_register_ring_fd(&reactor->ring); // only saves a look-up in each call
    reactor->options = *options;
    reactor->keepable.available = KEPT_ENTRIES_MAX;
    reactor->doorbell = doorbell;
    reactor->doorbell_poll.complete = doorbell_rang;
    reactor->core = core_create(&real_world, reactor, index);
    current = reactor;
    core_enter(reactor->core);
    watch_doorbell(reactor);
    return 0;
}

static void destroy(struct reactor *reactor)
{
    // Requests point into stacks and buffers that are about to be freed.
    struct io_uring_sync_cancel_reg everything = {
        .flags = IORING_ASYNC_CANCEL_ANY,
        .timeout = {.tv_sec = -1, .tv_nsec = -1},
    };
    io_uring_submit(&reactor->ring);
    io_uring_register_sync_cancel(&reactor->ring, &everything);
    io_uring_get_events(&reactor->ring);
    io_uring_queue_exit(&reactor->ring);
    while (reactor->hooks != NULL) {
        struct reactor_hook *hook = reactor->hooks;
        reactor->hooks = hook->next;
        if (hook->destroy != NULL) {
            hook->destroy(hook);
        }
    }
    close(reactor->doorbell); // no waker will find the reactor asleep again
    core_enter(NULL);
    current = NULL;
    if (atomic_load(&threads_exist)) {
        reactor->next_retired = atomic_exchange(&retired, reactor);
    } else {
        core_destroy(reactor->core);
        free(reactor);
    }
}

struct main_fiber {
    fiber_function function;
    void *argument;
};

static void run_main_fiber(void *argument)
{
    const struct main_fiber *main_fiber = argument;
    main_fiber->function(main_fiber->argument);
    current->finished = true;
}

int reactor_run_fiber(const struct reactor_options *options, fiber_function function,
                      void *argument, struct error *error)
{
    int status = create(options != NULL ? options : &(struct reactor_options){0}, 0, error);
    if (status < 0) {
        return status;
    }
    struct main_fiber main_fiber = {function, argument};
    fiber_spawn(run_main_fiber, &main_fiber);
    run(current);
    destroy(current);
    return 0;
}

uint32_t reactor_processor_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (uint32_t)CPU_COUNT(&allowed) : 1;
}

static int pin(uint32_t index, struct error *error)
{
    cpu_set_t processors;
    if (sched_getaffinity(0, sizeof processors, &processors) != 0) {
        return error_set_errno(error, -errno, "cannot list the processors");
    }
    uint32_t wanted = index % (uint32_t)CPU_COUNT(&processors);
    for (uint32_t processor = 0, seen = 0; processor < CPU_SETSIZE; processor++) {
        if (CPU_ISSET(processor, &processors) && seen++ != wanted) {
            CPU_CLR(processor, &processors);
        }
    }
    if (sched_setaffinity(0, sizeof processors, &processors) != 0) {
        return error_set_errno(error, -errno, "cannot pin core %u", index);
    }
    return 0;
}

// Belongs to the starting thread again once `started` is posted.
struct launch {
    const struct reactor_options *options;
    uint32_t index;
    struct core **core;
    struct error *error;
    int status;
    sem_t started;
};

static void *run_thread(void *argument)
{
    struct launch *launch = argument;
    // Pin first, so that the core's memory is near it.
    launch->status = launch->options->pinned ? pin(launch->index, launch->error) : 0;
    if (launch->status == 0) {
        launch->status = create(launch->options, launch->index, launch->error);
    }
    *launch->core = core_current();
    sem_post(&launch->started);
    if (current != NULL) {
        run(current);
    }
    return NULL;
}

static int start_thread(struct launch *launch)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    int status = pthread_create(&thread, &attributes, run_thread, launch);
    pthread_attr_destroy(&attributes);
    if (status != 0) {
        return error_set_errno(launch->error, -status, "cannot start core %u", launch->index);
    }
    while (sem_wait(&launch->started) != 0) {
        ASSERT(errno == EINTR);
    }
    return launch->status;
}

int reactor_start(const struct reactor_options *options, uint32_t count, struct core **cores,
                  struct error *error)
{
    ASSERT(count <= REACTOR_CORES_MAX);
    atomic_store(&threads_exist, true);

    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < ARRAY_LENGTH(faults); i++) {
        sigdelset(&blocked, faults[i]);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);

    int status = 0;
    for (uint32_t i = 0; i < count && status == 0; i++) {
        struct launch launch = {.options = options, .index = i, .core = &cores[i], .error = error};
        sem_init(&launch.started, 0, 0);
        status = start_thread(&launch);
        sem_destroy(&launch.started);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return status;
}
