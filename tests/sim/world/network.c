// Ports, datagrams and the links between machines. Connections are in stream.c.
#include <stdio.h>

#include "base/memory.h"
#include "tests/sim/world/internal.h"

#define DATAGRAM_BYTES_MAX 65507
#define DATAGRAMS_QUEUED_MAX 256

struct listener {
    struct list_link link;
    uint16_t port;
    stream_handler handler;
    void *context;
};

struct accepted {
    const struct listener *listener;
    struct stream *stream;
};

struct sim_socket {
    struct datagram_socket socket;
    struct list_link link;
    struct sim_core *core;
    uint16_t port;
    struct list queue;
    struct list receivers;
};

struct receiver {
    struct list_link link;
    struct fiber *fiber;
};

struct datagram {
    struct sim_event arrival;
    struct list_link link;
    struct sim_machine *source;
    uint16_t source_port;
    struct net_address to;
    size_t size;
    uint8_t bytes[];
};

struct sim_machine *network_machine_at(struct sim *sim, uint32_t ip)
{
    uint32_t index = ip - SIM_FIRST_IP;
    return index < sim->machine_count ? sim->machines[index] : NULL;
}

static void *find_listener(struct sim_core *core, uint16_t port)
{
    LIST_FOR_EACH (link, &core->listeners) {
        struct listener *listener = CONTAINER_OF(link, struct listener, link);
        if (listener->port == port) {
            return listener;
        }
    }
    return NULL;
}

static void *find_socket(struct sim_core *core, uint16_t port)
{
    LIST_FOR_EACH (link, &core->sockets) {
        struct sim_socket *socket = CONTAINER_OF(link, struct sim_socket, link);
        if (socket->port == port) {
            return socket;
        }
    }
    return NULL;
}

// Picks one of the cores that have opened the port, or returns NULL.
static struct sim_core *deal(struct sim_machine *machine, uint16_t port,
                             void *(*find)(struct sim_core *, uint16_t))
{
    uint32_t first = random_below(&machine->sim->random, machine->core_count);
    for (uint32_t i = 0; i < machine->core_count; i++) {
        struct sim_core *core = &machine->cores[(first + i) % machine->core_count];
        if (find(core, port) != NULL) {
            return core;
        }
    }
    return NULL;
}

static int listen_on(struct network *network, struct net_address address, stream_handler handler,
                     void *context)
{
    struct sim_core *core = CONTAINER_OF(network, struct sim_core, network);
    ASSERT(core == machine_current_core());
    if (find_listener(core, address.port) != NULL) {
        return -EADDRINUSE;
    }
    struct listener *listener = MEMORY_NEW(struct listener);
    *listener = (struct listener){.port = address.port, .handler = handler, .context = context};
    list_append(&core->listeners, &listener->link);
    return 0;
}

static void run_handler(void *argument)
{
    struct accepted accepted = *(struct accepted *)argument;
    free(argument);
    accepted.listener->handler(accepted.listener->context, accepted.stream);
}

struct sim_core *network_accept(struct sim_machine *machine, struct stream *stream)
{
    struct sim_core *core = deal(machine, stream->local.port, find_listener);
    if (core != NULL) {
        struct accepted accepted = {find_listener(core, stream->local.port), stream};
        core_post(core->core, run_handler, memory_duplicate(&accepted, sizeof accepted));
    }
    return core;
}

static void deliver_datagram(struct sim_event *event)
{
    struct datagram *datagram = CONTAINER_OF(event, struct datagram, arrival);
    struct sim_machine *machine = network_machine_at(datagram->source->sim, datagram->to.ip);
    struct sim_core *core = NULL;
    if (machine != NULL && sim_reaches(datagram->source, machine)) {
        core = deal(machine, datagram->to.port, find_socket);
    }
    struct sim_socket *socket = core != NULL ? find_socket(core, datagram->to.port) : NULL;
    if (socket == NULL || socket->queue.count >= DATAGRAMS_QUEUED_MAX) {
        free(datagram);
        return;
    }
    list_append(&socket->queue, &datagram->link);
    LIST_FOR_EACH (link, &socket->receivers) {
        machine_wake(core, CONTAINER_OF(link, struct receiver, link)->fiber);
    }
}

static int send_datagram(struct datagram_socket *handle, const void *bytes, size_t size,
                         struct net_address to)
{
    struct sim_socket *socket = CONTAINER_OF(handle, struct sim_socket, socket);
    struct sim *sim = socket->core->machine->sim;
    if (size > DATAGRAM_BYTES_MAX) {
        return -EMSGSIZE;
    }
    sim_digest_bytes(sim, bytes, size);
    if (sim_chance(sim, sim->conditions.datagram_loss_permille)) {
        return 0;
    }
    int copies = sim_chance(sim, sim->conditions.datagram_duplicate_permille) ? 2 : 1;
    for (int i = 0; i < copies; i++) {
        struct datagram *datagram = memory_zeroed(1, sizeof *datagram + size);
        datagram->arrival.fire = deliver_datagram;
        datagram->source = socket->core->machine;
        datagram->source_port = socket->port;
        datagram->to = to;
        datagram->size = size;
        memcpy(datagram->bytes, bytes, size);
        sim_after(sim, &datagram->arrival, sim_draw_delay(sim, &sim->conditions.network));
    }
    return 0;
}

static int64_t receive_datagram(struct datagram_socket *handle, void *into, size_t capacity,
                                struct net_address *from)
{
    struct sim_socket *socket = CONTAINER_OF(handle, struct sim_socket, socket);
    ASSERT(socket->core == machine_current_core());
    struct receiver *receiver = MEMORY_NEW(struct receiver);
    list_append(&socket->receivers, &receiver->link);
    while (list_is_empty(&socket->queue)) {
        machine_park(&receiver->fiber, NEVER);
    }
    list_remove(&socket->receivers, &receiver->link);
    free(receiver);

    struct datagram *datagram =
        CONTAINER_OF(list_take_first(&socket->queue), struct datagram, link);
    size_t size = min_u64(datagram->size, capacity);
    memcpy(into, datagram->bytes, size);
    *from = (struct net_address){sim_machine_ip(datagram->source), datagram->source_port};
    free(datagram);
    return (int64_t)size;
}

static int bind_to(struct network *network, struct net_address address,
                   struct datagram_socket **handle)
{
    static const struct datagram_operations operations = {
        .receive = receive_datagram,
        .send = send_datagram,
    };
    struct sim_core *core = CONTAINER_OF(network, struct sim_core, network);
    ASSERT(core == machine_current_core());
    if (find_socket(core, address.port) != NULL) {
        return -EADDRINUSE;
    }
    struct sim_socket *socket = MEMORY_NEW(struct sim_socket);
    socket->socket.operations = &operations;
    socket->core = core;
    socket->port = address.port;
    list_append(&core->sockets, &socket->link);
    *handle = &socket->socket;
    return 0;
}

const struct network_operations sim_network_operations = {
    .listen = listen_on,
    .connect = streams_connect,
    .bind = bind_to,
};

void network_stop(struct sim_machine *machine)
{
    for (uint32_t i = 0; i < machine->core_count; i++) {
        machine->cores[i].listeners = (struct list){0};
        machine->cores[i].sockets = (struct list){0};
    }
}

static void announce_link(struct sim_machine *from, struct sim_machine *to, const char *verb)
{
    char line[80];
    snprintf(line, sizeof line, "*** link to %s is %s", to->name, verb);
    report_line(from->sim, from->name, LOG_LEVEL_INFO, line);
}

void sim_link_cut(struct sim_machine *from, struct sim_machine *to)
{
    ASSERT(from != to);
    announce_link(from, to, "cut");
    from->cut_to[to->index] = true;
}

void sim_link_narrow(struct sim_machine *from, struct sim_machine *to)
{
    ASSERT(from != to);
    announce_link(from, to, "narrowed");
    from->narrow_to[to->index] = true;
}

void sim_link_mend(struct sim_machine *from, struct sim_machine *to)
{
    announce_link(from, to, "mended");
    from->cut_to[to->index] = false;
    from->narrow_to[to->index] = false;
    streams_retry(from->sim);
}

void sim_partition(struct sim_machine *const *group, size_t count)
{
    bool inside[SIM_MACHINES_MAX] = {0};
    for (size_t i = 0; i < count; i++) {
        inside[group[i]->index] = true;
    }
    for (size_t i = 0; i < count; i++) {
        struct sim *sim = group[i]->sim;
        report_line(sim, group[i]->name, LOG_LEVEL_INFO, "*** is partitioned off");
        for (uint32_t other = 0; other < sim->machine_count; other++) {
            if (!inside[other]) {
                group[i]->cut_to[other] = true;
                sim->machines[other]->cut_to[group[i]->index] = true;
            }
        }
    }
}

void sim_heal(struct sim *sim)
{
    report_line(sim, "network", LOG_LEVEL_INFO, "*** heals");
    for (uint32_t i = 0; i < sim->machine_count; i++) {
        memset(sim->machines[i]->cut_to, 0, sizeof sim->machines[i]->cut_to);
        memset(sim->machines[i]->narrow_to, 0, sizeof sim->machines[i]->narrow_to);
    }
    streams_retry(sim);
}
