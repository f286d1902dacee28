// Each job is a process that takes seed after seed, because fresh pages cost a third of a run. One
// that fails dies, and another takes its place.
#include "tests/sim/sweep.h"

#include <inttypes.h>
#include <mimalloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"

#define ARENA_BYTES (12 * GIB)
#define SEEDS_PER_PROGRESS_LINE 100
#define SEEDS_THAT_REACH_ALL_PATHS 1000

struct job {
    pid_t process; // 0 if the place is free
    uint64_t seed;
    FILE *output;
    struct workload_totals totals; // of the seeds that it has passed
};

// The jobs' processes share it.
struct sweep {
    const struct sweep_options *options;
    _Atomic uint64_t taken;
    uint64_t failures;
    struct job jobs[];
};

// The caller frees it.
static char *replay_command(const struct sweep_options *options, uint64_t seed)
{
    char *command = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&command, &size);
    ASSERT(text != NULL);
    fprintf(text, "%s --seed %" PRIu64, options->program, seed);
    if (options->shape != NULL) {
        fprintf(text, " --shape %s", options->shape);
    }
    if (options->workload.episodes != 0) {
        fprintf(text, " --episodes %u", options->workload.episodes);
    }
    fprintf(text, "%s --verbose", options->workload.is_calm ? " --calm" : "");
    fclose(text);
    return command;
}

static uint64_t run_seed(const struct sweep_options *options, uint64_t seed,
                         struct workload_totals *totals)
{
    struct workload_options workload = options->workload;
    char *replay = replay_command(options, seed);
    struct sim_options world = {.seed = seed, .verbose = options->verbose, .replay = replay};
    uint64_t digest = sim_run(&world, workload_run, &workload);
    totals_add(totals, &workload.totals);
    free(replay);
    return digest;
}

#ifdef HAS_ADDRESS_SANITIZER
// Returns false, since only the end of the process can free what the run has leaked.
static bool run_and_clean_up(const struct sweep_options *options, struct job *job)
{
    run_seed(options, job->seed, &job->totals);
    return false;
}
#else
// On huge pages, which are never given back.
static mi_arena_id_t make_arena(void)
{
    mi_arena_id_t arena = NULL;
    void *memory = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ASSERT(memory != MAP_FAILED);
    madvise(memory, ARENA_BYTES, MADV_HUGEPAGE);
    bool is_managed =
        mi_manage_os_memory_ex(memory, ARENA_BYTES, true, true, true, -1, true, &arena);
    ASSERT(is_managed);
    return arena;
}

// Gives the run a heap of its own, and so frees all that it has leaked.
static bool run_and_clean_up(const struct sweep_options *options, struct job *job)
{
    static mi_arena_id_t arena;
    arena = arena != NULL ? arena : make_arena();
    mi_heap_t *heap = mi_heap_new_ex(0, true, arena);
    mi_heap_t *lasting = mi_heap_set_default(heap);
    run_seed(options, job->seed, &job->totals);
    mi_heap_set_default(lasting);
    mi_heap_destroy(heap);
    return true;
}
#endif

static _Noreturn void work(struct sweep *sweep, struct job *job)
{
    const struct sweep_options *options = sweep->options;
    int progress = dup(STDOUT_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(fileno(job->output), STDOUT_FILENO);
    dup2(fileno(job->output), STDERR_FILENO);
    for (uint64_t index; (index = sweep->taken++) < options->seed_count;) {
        job->seed = options->first_seed + index;
        if (index > 0 && index % SEEDS_PER_PROGRESS_LINE == 0) {
            dprintf(progress, "starting seed %" PRIu64 "\n", job->seed);
        }
        if (!run_and_clean_up(options, job)) {
            break;
        }
    }
    fflush(NULL);
    _exit(EXIT_SUCCESS);
}

static void start_job(struct sweep *sweep, struct job *job)
{
    job->output = tmpfile();
    ASSERT(job->output != NULL);
    fflush(NULL);
    pid_t process = fork();
    ASSERT(process >= 0);
    if (process == 0) {
        work(sweep, job);
    }
    job->process = process;
}

// Without `whole`, only the lines that say what went wrong.
static void show_output(FILE *output, bool whole)
{
    char line[BLOCK_BYTES];
    ASSERT(fseek(output, 0, SEEK_SET) == 0);
    while (fgets(line, sizeof line, output) != NULL) {
        if (whole || strstr(line, "failure: ") != NULL || strstr(line, "internal error") != NULL) {
            fputs(line, stdout);
        }
    }
}

static void finish_job(struct sweep *sweep, struct job *job, int status)
{
    // Only the first failure's log is shown. The others have their commands.
    show_output(job->output, sweep->options->verbose || (status != 0 && sweep->failures == 0));
    if (status != 0) {
        char *replay = replay_command(sweep->options, job->seed);
        printf("FAILED (%s): %s\n", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "a check",
               replay);
        free(replay);
        sweep->failures++;
    }
    fclose(job->output);
    job->process = 0;
}

static void run_jobs(struct sweep *sweep)
{
    const struct sweep_options *options = sweep->options;
    for (uint64_t i = 0; i < options->job_count; i++) {
        start_job(sweep, &sweep->jobs[i]);
    }
    int status = 0;
    for (pid_t process; (process = wait(&status)) > 0;) {
        struct job *job = sweep->jobs;
        while (job->process != process) {
            job++;
        }
        finish_job(sweep, job, status);
        if (sweep->taken < options->seed_count) {
            start_job(sweep, job);
        }
    }
}

static bool must_reach_all_paths(const struct sweep_options *options)
{
    return options->seed_count >= SEEDS_THAT_REACH_ALL_PATHS && options->shape == NULL &&
           options->workload.episodes == 0 && !options->workload.is_calm;
}

bool sweep_run(const struct sweep_options *options)
{
    struct workload_totals totals = {0};
    if (options->seed_count == 1) {
        uint64_t digest = run_seed(options, options->first_seed, &totals);
        printf("seed %" PRIu64 " passed, digest %016" PRIx64 ": ", options->first_seed, digest);
        totals_print(&totals);
        return true;
    }

    struct sweep *sweep = mmap(NULL, sizeof *sweep + options->job_count * sizeof(struct job),
                               PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT(sweep != MAP_FAILED);
    sweep->options = options;
    run_jobs(sweep);
    for (uint64_t i = 0; i < options->job_count; i++) {
        totals_add(&totals, &sweep->jobs[i].totals);
    }
    size_t unreached = totals_print_paths(&totals);
    printf("%" PRIu64 " seeds passed, %" PRIu64 " failed: ", options->seed_count - sweep->failures,
           sweep->failures);
    totals_print(&totals);
    if (unreached > 0 && must_reach_all_paths(options)) {
        printf("FAILED: %zu of the paths above were never reached\n", unreached);
        return false;
    }
    return sweep->failures == 0;
}
