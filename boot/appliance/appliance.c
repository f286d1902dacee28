#include "boot/appliance/appliance.h"

#include <stdio.h>
#include <string.h>
#include <sys/reboot.h>
#include <unistd.h>

#include "admin/operator/credential.h"
#include "admin/version.h"
#include "base/memory.h"
#include "boot/appliance/drives.h"
#include "boot/appliance/nic.h"
#include "boot/appliance/patience.h"
#include "boot/appliance/recognize.h"
#include "boot/life.h"
#include "config/values.h"
#include "images/layout.h"
#include "kernel_glue/init.h"
#include "kernel_glue/reactor.h"
#include "net/lwip/network.h"

#define MODULE_LIST_BYTES_MAX MIB

bool appliance_is_init(const char *program_name)
{
    return getpid() == 1 && strcmp(program_name, IMAGE_INIT_PATH) == 0;
}

// A driver that fails is no reason to stop: the machine may not have its device.
static int load_modules(struct console *console, struct error *error)
{
    char *list;
    int status = file_read(IMAGE_MODULE_LIST_PATH, MODULE_LIST_BYTES_MAX, &list, NULL, error);
    if (status != 0) {
        return status;
    }
    console_print(console, "loading drivers, and waiting for the devices that they find");
    char *rest;
    for (char *name = strtok_r(list, "\n", &rest); name; name = strtok_r(NULL, "\n", &rest)) {
        if (init_load_module(file_path(IMAGE_MODULES_PATH "/%s", name).text, error) == 0) {
            console_print(console, "loaded %.*s", (int)strcspn(name, "."), name);
        } else {
            console_print(console, "warning: %s", error->message);
        }
    }
    free(list);
    return 0;
}

static int read_image(struct life_options *life, struct error *error)
{
    struct config *config = NULL;
    int status = config_load(IMAGE_CONFIG_PATH, &config, error);
    life->config = config;
    if (status == 0) {
        status = credential_read_certificate(IMAGE_AUTHORITY_PATH, &life->authority, error);
    }
    if (status == 0) {
        status = load_modules(life->console, error);
    }
    return status == 0 ? 0 : error_prefix(error, status, "the image is damaged");
}

static struct network *create_network(void *host)
{
    return lwip_network_create(host);
}

static int take_nic(struct life_options *life, struct error *error)
{
    const struct config_network *network = &life->config->network;
    struct netlink_link link = nic_wait(life->self, life->console);
    struct lwip_options options = {
        .interface = link.name,
        .ip = life->self->address,
        .prefix_length = network->subnet.prefix_bits,
        .gateway = network->gateway,
        .mtu = network->mtu,
        .core_count = life->core_count,
    };
    struct lwip_host *host;
    int status = lwip_host_create(&options, &host, error);
    if (status != 0) {
        return status;
    }
    life->create_network = create_network;
    life->network_context = host;
    console_print(life->console, "network: %s/%u on %s (%s), MTU %u",
                  config_address_text(options.ip).text, options.prefix_length, link.name,
                  nic_mac_text(&link).text, options.mtu);
    return 0;
}

static void live(void *argument)
{
    const struct life_options *life = argument;
    struct error error;
    life_run(life, &error);
    // This blocks core 0 for good, which has nothing left to do.
    patience_give_up(life->console, error.message);
}

static void restart(void *console)
{
    reboot(RB_AUTOBOOT);
    patience_give_up(console, "the kernel does not reboot");
}

static int start_node(struct life_options *life, struct error *error)
{
    life->self = recognize_machine(life->config, life->console);
    // Threads are pinned, so more of them than processors would only take turns.
    life->core_count = min_u64(life_core_count(life->config), reactor_processor_count());
    int status = take_nic(life, error);
    if (status != 0) {
        return status;
    }
    drives_wait(life);
    life->restart = restart;
    life->restart_context = life->console;

    struct core **cores = memory_zeroed(life->core_count, sizeof *cores);
    life->cores = cores;
    struct reactor_options reactor = {.pinned = true, .polling = true, .big_entries = true};
    status = reactor_start(&reactor, life->core_count, cores, error);
    if (status == 0) {
        core_post(cores[0], live, life);
    }
    return status;
}

static _Noreturn void rest(void)
{
    for (;;) {
        pause();
    }
}

void appliance_main(void)
{
    struct life_options life = {0};
    struct error error;
    int status = init_mount(&error);
    if (status == 0 && init_take_console(&error) != 0) {
        // A node can serve with no console.
        log_warning("%s", error.message);
    }
    if (status != 0 || console_create(STDOUT_FILENO, &life.console, &error) != 0) {
        log_error("Weft cannot start on this kernel: %s", error.message);
        rest();
    }
    reactor_set_log_sink(console_log, life.console);
    console_print(life.console, "Weft " WEFT_VERSION " is starting");
    if (init_tune(&error) != 0) {
        console_print(life.console, "warning: %s", error.message);
    }
    if (read_image(&life, &error) != 0 || start_node(&life, &error) != 0) {
        patience_give_up(life.console, error.message);
    }
    rest();
}
