// weft-load: a pipelined NFSv3 load generator. tests/system/load.py drives it.
#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/bench/load/stream.h"

#define REPORT_MICROSECONDS 20000

static const char usage[] =
    "usage: weft-load [OPTION...] -p PORT create|lookup|read|write ADDRESS:HANDLE...\n"
    "Opens a connection for each directory or file, whose handle is in hexadecimal.\n"
    "  -n COUNT   calls on each connection (no end)\n"
    "  -f NUMBER  the first call's number, which gives its name or its place in the file (0)\n"
    "  -s STRIDE  between the calls' numbers (1)\n"
    "  -d DEPTH   calls in flight on each connection, up to 256 (1)\n"
    "  -b BYTES   of a read or write: whole words, up to 1 MiB (4096)\n"
    "  -w BYTES   where reads and writes wrap around (1 GiB)\n"
    "  -r         reads and writes go to random places\n"
    "Every 20 ms it prints the monotonic time, the calls answered so far, and the longest of\n"
    "those since the line before. Times are in nanoseconds.";

static _Noreturn void misuse(void)
{
    errx(2, "%s", usage);
}

static uint64_t number_of(const char *text, uint64_t least, uint64_t most)
{
    char *end = NULL;
    uint64_t number = strtoull(text, &end, 10);

    if (end == text || *end != '\0' || number < least || number > most) {
        misuse();
    }
    return number;
}

static enum nfs3_procedure procedure_of(const char *verb)
{
    static const char *const verbs[] = {[NFSPROC3_LOOKUP] = "lookup",
                                        [NFSPROC3_READ] = "read",
                                        [NFSPROC3_WRITE] = "write",
                                        [NFSPROC3_CREATE] = "create"};

    for (size_t i = 0; i < ARRAY_LENGTH(verbs); i++) {
        if (verbs[i] != NULL && strcmp(verb, verbs[i]) == 0) {
            return (enum nfs3_procedure)i;
        }
    }
    misuse();
}

// Leaves `optind` at the first target.
static struct workload take_options(int count, char **words, uint16_t *port)
{
    struct workload workload = {
        .count = UINT64_MAX, .stride = 1, .depth = 1, .io_bytes = BLOCK_BYTES, .file_bytes = GIB};

    for (int option; (option = getopt(count, words, "p:n:f:s:d:b:w:r")) != -1;) {
        switch (option) {
        case 'p':
            *port = (uint16_t)number_of(optarg, 1, UINT16_MAX);
            break;
        case 'n':
            workload.count = number_of(optarg, 1, UINT64_MAX);
            break;
        case 'f':
            workload.first = number_of(optarg, 0, UINT64_MAX);
            break;
        case 's':
            workload.stride = number_of(optarg, 1, UINT64_MAX);
            break;
        case 'd':
            workload.depth = (uint32_t)number_of(optarg, 1, LOAD_DEPTH_MAX);
            break;
        case 'b':
            workload.io_bytes = (uint32_t)number_of(optarg, 1, MIB);
            break;
        case 'w':
            workload.file_bytes = number_of(optarg, 1, INT64_MAX);
            break;
        case 'r':
            workload.is_random = true;
            break;
        default:
            misuse();
        }
    }
    if (*port == 0 || count - optind < 2 || workload.io_bytes % sizeof(uint32_t) != 0 ||
        workload.io_bytes > workload.file_bytes) {
        misuse();
    }
    workload.procedure = procedure_of(words[optind++]);
    return workload;
}

static void take_target(struct load_stream *stream, char *target, uint16_t port)
{
    const char *address = strsep(&target, ":");

    stream->server = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    if (target == NULL || inet_pton(AF_INET, address, &stream->server.sin_addr) != 1 ||
        OPENSSL_hexstr2buf_ex(stream->handle, sizeof stream->handle, &stream->handle_bytes, target,
                              '\0') != 1) {
        misuse();
    }
}

static void report(struct progress *progress)
{
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", monotonic_now(), atomic_load(&progress->calls),
           atomic_exchange(&progress->longest, 0));
    (void)fflush(stdout);
}

int main(int count, char **words)
{
    uint16_t port = 0;
    struct workload workload = take_options(count, words, &port);
    struct progress progress = {0};
    unsigned stream_count = (unsigned)(count - optind);
    struct load_stream *streams = memory_zeroed(stream_count, sizeof *streams);

    report(&progress);
    for (unsigned i = 0; i < stream_count; i++) {
        pthread_t thread;
        streams[i] = (struct load_stream){.workload = &workload, .progress = &progress};
        take_target(&streams[i], words[optind + i], port);
        if (pthread_create(&thread, NULL, load_stream_run, &streams[i]) != 0) {
            errx(1, "cannot start a thread");
        }
    }
    for (bool is_done = false; !is_done;) {
        usleep(REPORT_MICROSECONDS);
        is_done = atomic_load(&progress.streams_done) == stream_count;
        report(&progress);
    }
    free(streams);
    return 0;
}
