// build/weft-sim: its command line.
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/sim/sweep.h"

#define EXIT_MISUSE 2
#define JOBS_MAX 1024

static const char usage[] =
    "Usage: weft-sim [OPTION...]\n"
    "Runs whole clusters under faults, and checks every result.\n"
    "\n"
    "  --seed N       the first seed (1)\n"
    "  --seeds N      how many seeds to run (1)\n"
    "  --shape SHAPE  such as 16+2,nodes=40,cores=4; each seed picks what is left out\n"
    "                 keys: nodes, domains, cores, drives, drive_mib, chunk_mib, memory_kib,\n"
    "                 timeout_ms\n"
    "  --episodes N   how many times things break (2 to 20)\n"
    "  --calm         break nothing until the checks at the end\n"
    "  --jobs N       how many seeds run at once (one for each processor)\n"
    "  --verbose      print the whole log\n";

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

static struct sweep_options parse_arguments(int argc, char **argv)
{
    static const struct option options[] = {
        {"seed", required_argument, NULL, 's'},
        {"seeds", required_argument, NULL, 'n'},
        {"shape", required_argument, NULL, 'p'},
        {"episodes", required_argument, NULL, 'e'},
        {"calm", no_argument, NULL, 'c'},
        {"jobs", required_argument, NULL, 'j'},
        {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct sweep_options settings = {.program = argv[0], .first_seed = 1, .seed_count = 1};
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

int main(int argc, char **argv)
{
    struct sweep_options settings = parse_arguments(argc, argv);
    setvbuf(stdout, NULL, _IOLBF, 0);
    return sweep_run(&settings) ? EXIT_SUCCESS : EXIT_FAILURE;
}
