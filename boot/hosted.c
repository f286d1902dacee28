#include "boot/hosted.h"

#include <libgen.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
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
    char **arguments; // of the process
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

// The config is read anew, so that a drive can be added without a restart.
static int list_drives(void *context, struct config_strings *paths, struct error *error)
{
    const struct hosted *hosted = context;
    struct config *fresh = NULL;
    const struct config_node *self = hosted->life.self;
    struct stat file;
    if (stat(hosted->config_path, &file) == 0 && S_ISREG(file.st_mode)) {
        int status = config_load(hosted->config_path, &fresh, error);
        if (status != 0) {
            return status;
        }
        const struct config_node *listed = config_node_named(fresh, self->name);
        self = listed != NULL ? listed : self;
    }
    struct file_path config_path = file_path("%s", hosted->config_path);
    const char *folder = dirname(config_path.text);
    for (size_t i = 0; i < self->drives.count; i++) {
        const char *given = self->drives.items[i];
        bool is_whole = given[0] == '/' || strcmp(folder, ".") == 0;
        bays_add_path(paths, is_whole ? given : file_path("%s/%s", folder, given).text);
    }
    config_free(fresh);
    return 0;
}

// The process keeps its id, and so the lock that a local cluster knows it by.
static void restart(void *context)
{
    const struct hosted *hosted = context;
    execv("/proc/self/exe", hosted->arguments);
    _exit(EXIT_FAILURE);
}

static void live(void *argument)
{
    struct hosted *hosted = argument;
    struct error error;
    life_run(&hosted->life, &error);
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
    life->drives = (struct bay_source){list_drives, file_device_open, file_device_close, hosted};
    life->restart = restart;
    life->restart_context = hosted;
    status = credential_read_certificate(cli_value(call, "authority"), &life->authority, error);
    if (status == 0) {
        status = prepare_network(life, cli_value(call, "interface"), error);
    }
    return status != 0 ? status : console_create(STDOUT_FILENO, &life->console, error);
}

static int run(const struct cli_call *call, struct error *error)
{
    struct hosted hosted = {.arguments = call->arguments};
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
