#include "images/serve/server.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "config/values.h"
#include "images/serve/dnsmasq.h"
#include "images/serve/files.h"
#include "kernel_glue/reactor.h"
#include "net/address.h"
#include "net/sockets.h"

// Finds the config's server address on the interface, or else any address in the nodes' subnet.
static int find_address(const struct image_site *site, uint32_t *address, struct error *error)
{
    const struct config *config = site->config;
    if (if_nametoindex(site->interface) == 0) {
        return error_set(error, -ENODEV, "this machine has no interface \"%s\"", site->interface);
    }
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0) {
        return error_set_errno(error, -errno, "cannot list this machine's addresses");
    }
    uint32_t wanted = config->boot.server_address;
    *address = 0;
    for (const struct ifaddrs *one = all; one != NULL && *address == 0; one = one->ifa_next) {
        if (strcmp(one->ifa_name, site->interface) != 0 || one->ifa_addr == NULL ||
            one->ifa_addr->sa_family != AF_INET) {
            continue;
        }
        uint32_t ip = ntohl(((const struct sockaddr_in *)one->ifa_addr)->sin_addr.s_addr);
        if (wanted != 0 ? ip == wanted : config_subnet_contains(config->network.subnet, ip)) {
            *address = ip;
        }
    }
    freeifaddrs(all);
    if (*address != 0) {
        return 0;
    }
    return error_set(error, -EADDRNOTAVAIL,
                     "%s lacks the boot server's address in %s; add it with "
                     "`ip address add %s/%u dev %s`",
                     site->interface, config_subnet_text(config->network.subnet).text,
                     wanted != 0 ? config_address_text(wanted).text : "ADDRESS",
                     config->network.subnet.prefix_bits, site->interface);
}

struct listener {
    const struct image_site *site;
    struct net_address address;
    int status;
    sem_t done;
};

static void listen_for_http(void *argument)
{
    struct listener *listener = argument;
    struct http_server *server = http_server_create(&(struct http_server_options){
        .handler = image_files_answer,
        .context = image_files_create(listener->site),
        .connections_max = 2 * CONFIG_NODES_MAX,
    });
    listener->status =
        network_listen(sockets_network_create(NULL), listener->address, http_server_serve, server);
    sem_post(&listener->done);
}

static int start_http(const struct image_site *site, struct net_address address,
                      struct error *error)
{
    struct core *core;
    int status = reactor_start(&(struct reactor_options){0}, 1, &core, error);
    if (status != 0) {
        return status;
    }
    struct listener listener = {.site = site, .address = address};
    sem_init(&listener.done, 0, 0);
    core_post(core, listen_for_http, &listener);
    while (sem_wait(&listener.done) != 0) {
        ASSERT(errno == EINTR);
    }
    sem_destroy(&listener.done);
    if (listener.status != 0) {
        return error_set_errno(error, listener.status, "cannot listen on %s",
                               net_address_text(address).text);
    }
    return 0;
}

// Returns 0 when the operator asks for the end.
static int wait_for_end(const sigset_t *signals, struct error *error)
{
    for (;;) {
        siginfo_t signal;
        if (sigwaitinfo(signals, &signal) < 0) {
            continue;
        }
        if (signal.si_signo != SIGCHLD) {
            return 0;
        }
        if (signal.si_code != CLD_STOPPED && signal.si_code != CLD_CONTINUED) {
            return error_set(error, -ECHILD, "dnsmasq has ended; its last lines above say why");
        }
    }
}

int image_serve(const struct image_site *site, struct error *error)
{
    struct net_address address = {.port = site->http_port};
    int status = find_address(site, &address.ip, error);
    if (status != 0) {
        return status;
    }
    if (geteuid() != 0) {
        return error_set(error, -EPERM, "serving DHCP and TFTP needs root");
    }
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    status = start_http(site, address, error);
    if (status != 0) {
        return status;
    }
    struct dnsmasq dnsmasq;
    status = dnsmasq_start(&dnsmasq, site, address.ip, error);
    if (status == 0) {
        log_info("serving the %zu machines of %s on %s, from http://%s/", site->config->node_count,
                 site->config->cluster.name, site->interface, net_address_text(address).text);
        status = wait_for_end(&signals, error);
    }
    dnsmasq_stop(&dnsmasq);
    return status;
}
