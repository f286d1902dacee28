#include "boot/hosted.h"

#include <libgen.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "admin/cli/commands.h"
#include "admin/operator/credential.h"
#include "base/memory.h"
#include "boot/life.h"
#include "kernel_glue/reactor.h"
#include "net/lwip/network.h"
#include "net/sockets.h"
#include "nvme/file_device.h"

struct hosted {
    struct life_options life;
    const char *config_path;
    struct core *cores[REACTOR_CORES_MAX];
    struct block_device *devices[CONFIG_LIST_MAX];
    struct error device_trouble;
};

static struct network *create_sockets(void *context)
{
    return sockets_network_create(context);
}

static struct network *create_lwip(void *context)
{
    return lwip_network_create(context);
}

static int prepare_network(struct life_options *life, const char *interface, struct error *error)
{
    if (interface == NULL) {
        life->create_network = create_sockets;
        life->network_context = sockets_create();
        return 0;
    }
    const struct config_network *network = &life->config->network;
    struct lwip_options options = {
        .interface = interface,
        .ip = life->self->address,
        .prefix_length = network->subnet.prefix_bits,
        .gateway = network->gateway,
        .mtu = network->mtu,
        .core_count = life->core_count,
    };
    struct lwip_host *host = NULL;
    int status = lwip_host_create(&options, &host, error);
    life->create_network = create_lwip;
    life->network_context = host;
    return status;
}

// The node goes on without a drive that does not open, unless another process is using it.
static int open_devices(struct hosted *hosted, struct error *error)
{
    struct file_path config_path = file_path("%s", hosted->config_path);
    const char *folder = dirname(config_path.text);
    const struct config_strings *paths = &hosted->life.self->drives;
    for (size_t i = 0; i < paths->count; i++) {
        const char *given = paths->items[i];
        struct file_path path = given[0] == '/' || strcmp(folder, ".") == 0
                                    ? file_path("%s", given)
                                    : file_path("%s/%s", folder, given);
        int status =
            file_device_open(path.text, &hosted->devices[hosted->life.device_count], error);
        if (status == -EBUSY) {
            return status;
        }
        if (status == 0) {
            hosted->life.device_count++;
        } else {
            log_error("%s", error->message);
            hosted->device_trouble = *error;
            hosted->life.device_trouble = hosted->device_trouble.message;
        }
    }
    return 0;
}

static void live(void *argument)
{
    struct hosted *hosted = argument;
    struct error error;
    if (open_devices(hosted, &error) == 0) {
        life_run(&hosted->life, &error);
    }
    log_error("%s", error.message);
    console_flush(hosted->life.console);
    _exit(EXIT_FAILURE);
}

// Every core holds a connection to each peer and from each, and clients come on top.
static void raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
}

static int prepare(struct hosted *hosted, const struct cli_call *call, struct error *error)
{
    struct life_options *life = &hosted->life;
    struct config *config = NULL;
    hosted->config_path = cli_value(call, "config");
    int status = config_load(hosted->config_path, &config, error);
    if (status != 0) {
        return status;
    }
    life->config = config;
    life->self = config_node_named(config, call->operands[0]);
    if (life->self == NULL || life->self->drives.count == 0) {
        return error_set(error, -ENOENT, "%s has no [node %s] with \"drives = ...\"",
                         hosted->config_path, call->operands[0]);
    }
    life->cores = hosted->cores;
    life->core_count = life_core_count(config);
    life->devices = hosted->devices;
    status = credential_read_certificate(cli_value(call, "authority"), &life->authority, error);
    if (status == 0) {
        status = prepare_network(life, cli_value(call, "interface"), error);
    }
    return status != 0 ? status : console_create(STDOUT_FILENO, &life->console, error);
}

static int run(const struct cli_call *call, struct error *error)
{
    struct hosted hosted = {0};
    raise_file_limit();
    int status = prepare(&hosted, call, error);
    if (status != 0) {
        return status;
    }
    reactor_set_log_sink(console_log, hosted.life.console);
    if (cli_flag(call, "verbose")) {
        reactor_set_log_level(LOG_LEVEL_DEBUG);
    }
    status =
        reactor_start(&(struct reactor_options){0}, hosted.life.core_count, hosted.cores, error);
    if (status != 0) {
        return status;
    }
    core_post(hosted.cores[0], live, &hosted);
    for (;;) {
        pause();
    }
}

const struct cli_command command_node_run = {
    .name = "node run",
    .operands = {"NAME"},
    .summary = "Run one of the config's nodes as a process, until it is killed",
    .details = "Its console is standard output. It may be killed at any moment, with any signal.",
    .options =
        {
            CLI_OPTION_CONFIG,
            {"authority", "FILE", "The credential's " CREDENTIAL_AUTHORITY_FILE, .required = true},
            {"interface", "NAME", "Run lwIP on this interface, instead of kernel sockets"},
            {"verbose", NULL, "Log for debugging", .variable = "WEFT_VERBOSE"},
        },
    .run = run,
};
