#include "images/serve/dnsmasq.h"

#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "config/values.h"
#include "images/build/input.h"
#include "images/layout.h"

#define PROGRAM "/usr/sbin/dnsmasq"
#define SETTINGS_FILE "dnsmasq.conf"
#define TFTP_DIRECTORY "tftp"
#define DIRECTORY_PERMISSIONS 0755
#define CAPABILITIES "-all,+net_admin,+net_raw,+net_bind_service"

static const char *const loaders[] = {IMAGE_BIOS_LOADER_FILE, IMAGE_UEFI_LOADER_FILE};

// A machine gets the address that it will have as a node. It needs the lease only while it boots.
static void print_hosts(FILE *file, const struct config *config)
{
    for (size_t i = 0; i < config->node_count; i++) {
        const struct config_node *node = &config->nodes[i];
        if (node->macs.count == 0) {
            log_warning("%s cannot boot from here, since the config gives it no mac", node->name);
            continue;
        }
        (void)fputs("dhcp-host=", file);
        for (size_t mac = 0; mac < node->macs.count; mac++) {
            (void)fprintf(file, "%s,", config_mac_text(&node->macs.items[mac]).text);
        }
        (void)fprintf(file, "%s\n", config_address_text(node->address).text);
    }
}

static void print_settings(FILE *file, const struct dnsmasq *dnsmasq, const struct image_site *site,
                           uint32_t address)
{
    struct config_subnet subnet = site->config->network.subnet;
    (void)fprintf(file,
                  "port=0\n"
                  "pid-file=\n"
                  "leasefile-ro\n"
                  "log-facility=-\n"
                  "interface=%s\n"
                  "except-interface=lo\n"
                  "bind-interfaces\n"
                  "enable-tftp\n"
                  "tftp-root=%s/" TFTP_DIRECTORY "\n"
                  "dhcp-range=%s,static,%s,10m\n"
                  "dhcp-ignore=tag:!known\n"
                  "dhcp-option=option:router\n"
                  // iPXE names its features in option 175, and 19 is HTTP.
                  "dhcp-match=set:http,175,19\n"
                  // RFC 4578's two numbers for x86-64 UEFI.
                  "dhcp-match=set:uefi,option:client-arch,7\n"
                  "dhcp-match=set:uefi,option:client-arch,9\n"
                  "dhcp-boot=tag:!http,tag:!uefi," IMAGE_BIOS_LOADER_FILE "\n"
                  "dhcp-boot=tag:!http,tag:uefi," IMAGE_UEFI_LOADER_FILE "\n"
                  "dhcp-boot=tag:http,http://%s:%u/" IMAGE_SCRIPT_FILE "\n",
                  site->interface, dnsmasq->directory.text,
                  config_address_text(subnet.address).text,
                  config_address_text(config_subnet_mask(subnet)).text,
                  config_address_text(address).text, site->http_port);
    print_hosts(file, site->config);
}

static struct file_path settings_path(const struct dnsmasq *dnsmasq)
{
    return file_path("%s/" SETTINGS_FILE, dnsmasq->directory.text);
}

static struct file_path tftp_path(const struct dnsmasq *dnsmasq, const char *name)
{
    return file_path("%s/" TFTP_DIRECTORY "/%s", dnsmasq->directory.text, name);
}

static int write_settings(const struct dnsmasq *dnsmasq, const struct image_site *site,
                          uint32_t address, struct error *error)
{
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    ASSERT(file != NULL);
    print_settings(file, dnsmasq, site, address);
    (void)fclose(file);
    int status = file_write_public(settings_path(dnsmasq).text, text, size, error);
    free(text);
    return status;
}

// TFTP gets copies, so that it can reach nothing else, and the site's directory may be private.
static int prepare_directory(struct dnsmasq *dnsmasq, const struct image_site *site,
                             struct error *error)
{
    struct file_path made = file_path("/tmp/weft-serve-XXXXXX");
    if (mkdtemp(made.text) == NULL) {
        return error_set_errno(error, -errno, "cannot make a directory in /tmp");
    }
    dnsmasq->directory = made;
    struct file_path tftp = tftp_path(dnsmasq, "");
    if (mkdir(tftp.text, DIRECTORY_PERMISSIONS) != 0 ||
        chmod(tftp.text, DIRECTORY_PERMISSIONS) != 0 ||
        chmod(made.text, DIRECTORY_PERMISSIONS) != 0) {
        return error_set_errno(error, -errno, "cannot make %s", tftp.text);
    }
    int status = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(loaders) && status == 0; i++) {
        struct slice loader = {0};
        status =
            image_read_input(file_path("%s/%s", site->directory, loaders[i]).text, &loader, error);
        if (status == 0) {
            status = file_write_public(tftp_path(dnsmasq, loaders[i]).text, loader.data,
                                       loader.size, error);
        }
        slice_release(&loader);
    }
    return status;
}

// If dnsmasq changed its user by itself, the kernel would forget to signal it at our end.
static int spawn(struct dnsmasq *dnsmasq, struct error *error)
{
    struct file_path settings = file_path("--conf-file=%s", settings_path(dnsmasq).text);
    const char *arguments[] = {
        "setpriv",
        "--reuid=nobody",
        "--regid=nogroup",
        "--clear-groups",
        "--inh-caps",
        CAPABILITIES,
        "--ambient-caps",
        CAPABILITIES,
        "--pdeathsig=TERM",
        PROGRAM,
        "--keep-in-foreground",
        settings.text,
        NULL,
    };
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int failure = posix_spawnp(&dnsmasq->process, arguments[0], NULL, &attributes,
                               (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    return failure == 0 ? 0 : error_set_errno(error, -failure, "cannot run setpriv, of util-linux");
}

int dnsmasq_start(struct dnsmasq *dnsmasq, const struct image_site *site, uint32_t address,
                  struct error *error)
{
    *dnsmasq = (struct dnsmasq){0};
    if (!file_exists(PROGRAM)) {
        return error_set(error, -ENOENT, PROGRAM " is missing; install the package dnsmasq-base");
    }
    int status = prepare_directory(dnsmasq, site, error);
    if (status == 0) {
        status = write_settings(dnsmasq, site, address, error);
    }
    return status != 0 ? status : spawn(dnsmasq, error);
}

void dnsmasq_stop(struct dnsmasq *dnsmasq)
{
    if (dnsmasq->process != 0) {
        kill(dnsmasq->process, SIGTERM);
        waitpid(dnsmasq->process, NULL, 0);
    }
    if (dnsmasq->directory.text[0] != '\0') {
        for (size_t i = 0; i < ARRAY_LENGTH(loaders); i++) {
            unlink(tftp_path(dnsmasq, loaders[i]).text);
        }
        rmdir(tftp_path(dnsmasq, "").text);
        unlink(settings_path(dnsmasq).text);
        rmdir(dnsmasq->directory.text);
    }
}
