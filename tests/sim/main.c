// build/weft-sim: runs the workload on many seeds, each in a process of its own.
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/sim/workload/workload.h"

#define EXIT_MISUSE 2
#define JOBS_MAX 1024
#define SEEDS_PER_PROGRESS_LINE 50

static const char usage[] =
    "Usage: weft-sim [OPTION...]\n"
    "Runs whole clusters under faults, and checks every result.\n"
    "\n"
    "  --seed N       the first seed (1)\n"
    "  --seeds N      how many seeds to run (1)\n"
    "  --shape SHAPE  such as 16+2,nodes=40,cores=4; each seed picks what is left out\n"
    "                 keys: nodes, domains, cores, drives, drive_mib, chunk_mib, memory_kib,\n"
    "                 timeout_ms\n"
    "  --episodes N   how many times things break (4 to 12)\n"
    "  --calm         break nothing until the checks at the end\n"
    "  --bad-drives   make drives vanish, hang and give errors too\n"
    "  --jobs N       how many seeds run at once (one for each processor)\n"
    "  --verbose      print the whole log\n";

struct settings {
    const char *program;
    uint64_t first_seed;
    uint64_t seed_count;
    uint64_t job_count;
    const char *shape;
    bool verbose;
    struct workload_options workload;
};

// A running seed. The memory is shared with its process.
struct job {
    pid_t process; // 0 if the place is free
    uint64_t seed;
    FILE *output;
    uint64_t digest;
    struct workload_totals totals;
};

struct sweep {
    const struct settings *settings;
    struct job *jobs;
    uint64_t running;
    uint64_t finished;
    uint64_t failures;
    struct workload_totals totals;
};

static _Noreturn void misuse(const char *what, const char *text)
{
    fprintf(stderr, "weft-sim: %s: \"%s\"; see --help\n", what, text);
    exit(EXIT_MISUSE);
}

static uint64_t parse_number(const char *text, uint64_t least, uint64_t most)
{
    char *end = NULL;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (text[0] < '0' || text[0] > '9' || *end != '\0' || errno != 0) {
        misuse("not a number", text);
    }
    if (number < least || number > most) {
        misuse("out of range", text);
    }
    return number;
}

static void parse_shape_part(char *part, struct rack_shape *shape)
{
    char *value = strpbrk(part, "+=");
    if (value == NULL) {
        misuse("neither K+M nor KEY=NUMBER", part);
    }
    bool is_stripe = *value == '+';
    *value++ = '\0';
    if (is_stripe) {
        shape->data_pieces = parse_number(part, 2, MAP_DATA_PIECES_MAX);
        shape->parity_pieces = parse_number(value, 2, MAP_PARITY_PIECES_MAX);
    } else if (strcmp(part, "nodes") == 0) {
        shape->node_count = parse_number(value, 1, 250);
    } else if (strcmp(part, "domains") == 0) {
        shape->domain_count = parse_number(value, 1, 250);
    } else if (strcmp(part, "cores") == 0) {
        shape->core_count = parse_number(value, 1, 64);
    } else if (strcmp(part, "drives") == 0) {
        shape->drive_count = parse_number(value, 1, 64);
    } else if (strcmp(part, "drive_mib") == 0) {
        shape->drive_bytes = parse_number(value, 1, UINT32_MAX) * MIB;
    } else if (strcmp(part, "chunk_mib") == 0) {
        shape->chunk_bytes = parse_number(value, 1, 256) * MIB;
    } else if (strcmp(part, "memory_kib") == 0) {
        shape->memory_bytes = parse_number(value, 1, UINT32_MAX) * KIB;
    } else if (strcmp(part, "timeout_ms") == 0) {
        shape->failure_timeout = parse_number(value, 100, 2000) * MILLISECOND;
    } else {
        misuse("no such key in a shape", part);
    }
}

static void parse_shape(const char *text, struct rack_shape *shape)
{
    char *copy = memory_duplicate(text, strlen(text) + 1);
    for (char *rest = copy, *part; (part = strsep(&rest, ",")) != NULL;) {
        parse_shape_part(part, shape);
    }
    free(copy);
}

static struct settings parse_arguments(int argc, char **argv)
{
    static const struct option options[] = {
        {"seed", required_argument, NULL, 's'},  {"seeds", required_argument, NULL, 'n'},
        {"shape", required_argument, NULL, 'p'}, {"episodes", required_argument, NULL, 'e'},
        {"calm", no_argument, NULL, 'c'},        {"bad-drives", no_argument, NULL, 'b'},
        {"jobs", required_argument, NULL, 'j'},  {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},        {0},
    };
    struct settings settings = {.program = argv[0], .first_seed = 1, .seed_count = 1};
    settings.job_count = sysconf(_SC_NPROCESSORS_ONLN);
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 's':
            settings.first_seed = parse_number(optarg, 0, UINT64_MAX);
            break;
        case 'n':
            settings.seed_count = parse_number(optarg, 1, UINT64_MAX);
            break;
        case 'p':
            settings.shape = optarg;
            break;
        case 'e':
            settings.workload.episodes = parse_number(optarg, 1, UINT32_MAX);
            break;
        case 'c':
            settings.workload.is_calm = true;
            break;
        case 'b':
            settings.workload.has_bad_drives = true;
            break;
        case 'j':
            settings.job_count = parse_number(optarg, 1, JOBS_MAX);
            break;
        case 'v':
            settings.verbose = true;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            exit(EXIT_MISUSE);
        }
    }
    if (optind < argc) {
        misuse("unexpected argument", argv[optind]);
    }
    if (settings.shape != NULL) {
        parse_shape(settings.shape, &settings.workload.shape);
    }
    return settings;
}

// The caller frees it.
static char *replay_command(const struct settings *settings, uint64_t seed)
{
    char *command = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&command, &size);
    ASSERT(text != NULL);
    fprintf(text, "%s --seed %" PRIu64, settings->program, seed);
    if (settings->shape != NULL) {
        fprintf(text, " --shape %s", settings->shape);
    }
    if (settings->workload.episodes != 0) {
        fprintf(text, " --episodes %u", settings->workload.episodes);
    }
    fprintf(text, "%s%s --verbose", settings->workload.is_calm ? " --calm" : "",
            settings->workload.has_bad_drives ? " --bad-drives" : "");
    fclose(text);
    return command;
}

static void run_seed(const struct settings *settings, struct job *job)
{
    struct workload_options workload = settings->workload;
    char *replay = replay_command(settings, job->seed);
    struct sim_options options = {
        .seed = job->seed, .verbose = settings->verbose, .replay = replay};
    job->digest = sim_run(&options, workload_run, &workload);
    job->totals = workload.totals;
    free(replay);
}

static void print_totals(const struct workload_totals *totals)
{
    printf("%" PRIu64 " operations (%" PRIu64 " refused, %" PRIu64 " retries, %" PRIu64
           " replayed, %" PRIu64 " waits for space), %" PRIu64 " MiB written, %" PRIu64
           " episodes, %" PRIu64 " events, %" PRIu64 " simulated seconds\n",
           totals->operations, totals->refusals, totals->retries, totals->replays,
           totals->waits_for_space, totals->bytes_written / MIB, totals->episodes, totals->events,
           totals->simulated_time / SECOND);
}

static void add_totals(struct workload_totals *sum, const struct workload_totals *part)
{
    sum->operations += part->operations;
    sum->refusals += part->refusals;
    sum->retries += part->retries;
    sum->replays += part->replays;
    sum->waits_for_space += part->waits_for_space;
    sum->bytes_written += part->bytes_written;
    sum->episodes += part->episodes;
    sum->events += part->events;
    sum->simulated_time += part->simulated_time;
}

static void start_job(struct sweep *sweep, uint64_t seed)
{
    struct job *job = sweep->jobs;
    while (job->process != 0) {
        job++;
    }
    *job = (struct job){.seed = seed, .output = tmpfile()};
    ASSERT(job->output != NULL);
    fflush(NULL);
    pid_t process = fork();
    ASSERT(process >= 0);
    if (process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(fileno(job->output), STDOUT_FILENO);
        dup2(fileno(job->output), STDERR_FILENO);
        run_seed(sweep->settings, job);
        fflush(NULL);
        _exit(EXIT_SUCCESS);
    }
    job->process = process;
    sweep->running++;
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

static void finish_job(struct sweep *sweep)
{
    int status = 0;
    pid_t process = wait(&status);
    ASSERT(process > 0);
    struct job *job = sweep->jobs;
    while (job->process != process) {
        job++;
    }

    // Only the first failure's log is shown. The others have their commands.
    show_output(job->output, sweep->settings->verbose || (status != 0 && sweep->failures == 0));
    if (status != 0) {
        char *replay = replay_command(sweep->settings, job->seed);
        printf("FAILED (%s): %s\n", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "a check",
               replay);
        free(replay);
        sweep->failures++;
    }
    add_totals(&sweep->totals, &job->totals);
    fclose(job->output);
    job->process = 0;
    sweep->running--;
    if (++sweep->finished % SEEDS_PER_PROGRESS_LINE == 0) {
        printf("%" PRIu64 " of %" PRIu64 " seeds done\n", sweep->finished,
               sweep->settings->seed_count);
    }
}

static int run_sweep(const struct settings *settings)
{
    struct sweep sweep = {.settings = settings};
    sweep.jobs = mmap(NULL, settings->job_count * sizeof *sweep.jobs, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ASSERT(sweep.jobs != MAP_FAILED);
    for (uint64_t i = 0; i < settings->seed_count; i++) {
        if (sweep.running == settings->job_count) {
            finish_job(&sweep);
        }
        start_job(&sweep, settings->first_seed + i);
    }
    while (sweep.running > 0) {
        finish_job(&sweep);
    }
    printf("%" PRIu64 " seeds passed, %" PRIu64 " failed: ", settings->seed_count - sweep.failures,
           sweep.failures);
    print_totals(&sweep.totals);
    return sweep.failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct settings settings = parse_arguments(argc, argv);
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (settings.seed_count > 1) {
        return run_sweep(&settings);
    }

    // One seed runs in this process, where a debugger finds it.
    struct job job = {.seed = settings.first_seed};
    run_seed(&settings, &job);
    printf("seed %" PRIu64 " passed, digest %016" PRIx64 ": ", job.seed, job.digest);
    print_totals(&job.totals);
    return EXIT_SUCCESS;
}
