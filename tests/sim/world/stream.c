// Connections, which behave as TCP's do.
//
// Each end has an inbox: the packets on their way to it, in order, then those that wait to be read.
// The packet at the head stalls while its link is cut, and holds up the rest. A sender's buffer
// empties as the other end reads and word of that gets back, so a cut in one direction stops the
// other one too, a buffer later.
#include "base/memory.h"
#include "tests/sim/world/internal.h"

#define FIRST_EPHEMERAL_PORT 32768
#define EPHEMERAL_PORTS 28000
#define NARROW_SEGMENT_BYTES 1460
#define RETRANSMIT_MAX (200 * MILLISECOND)

enum packet_kind {
    PACKET_OPEN,
    PACKET_ACCEPT,
    PACKET_DATA,
    PACKET_END,
    PACKET_RESET,
};

struct packet {
    struct list_link link;
    enum packet_kind kind;
    uint64_t arrival;
    size_t size;
    size_t consumed;
    uint8_t bytes[];
};

enum end_state {
    END_UNBORN, // a server's, until the first packet arrives
    END_CONNECTING,
    END_OPEN,
    END_GONE, // closed, refused, or lost with its machine
};

struct end {
    struct stream stream;
    struct connection *connection;
    struct end *peer;
    struct sim_machine *machine;
    struct sim_core *core;
    enum end_state state;
    struct list_link machine_link;
    struct fiber *reader;
    struct fiber *writer;

    struct list travelling;
    struct list arrived;
    struct sim_event arrival;
    struct list_link stalled_link;
    bool is_stalled;

    size_t buffered_bytes; // of what this end wrote
    size_t freed_bytes;    // of those, read by the peer
    struct sim_event acknowledgement;

    bool saw_end;
    bool is_reset;
    bool is_shut_down;
    bool sent_reset;
};

struct connection {
    struct end client;
    struct end server;
};

static struct packet *packet_of(struct list_link *link)
{
    return CONTAINER_OF(link, struct packet, link);
}

static void discard(struct list *packets)
{
    LIST_FOR_EACH_SAFE (link, packets) {
        free(packet_of(link));
    }
    *packets = (struct list){0};
}

static void stall(struct end *end)
{
    if (!end->is_stalled) {
        end->is_stalled = true;
        list_append(&end->machine->sim->stalled_streams, &end->stalled_link);
    }
}

static void schedule_arrival(struct end *end)
{
    struct sim *sim = end->machine->sim;
    if (!list_is_empty(&end->travelling)) {
        uint64_t time = max_u64(packet_of(end->travelling.first)->arrival, sim->now);
        sim_event_schedule(&sim->queue, &end->arrival, time);
    }
}

// The caller fills in the bytes.
static struct packet *send_packet(struct end *from, enum packet_kind kind, size_t size)
{
    struct sim *sim = from->machine->sim;
    struct packet *packet = memory_allocate(sizeof *packet + size);
    *packet = (struct packet){.kind = kind, .size = size};
    packet->arrival = sim->now + sim_draw_delay(sim, &sim->conditions.network);
    list_append(&from->peer->travelling, &packet->link);
    if (from->peer->travelling.count == 1) {
        schedule_arrival(from->peer);
    }
    return packet;
}

static void send_reset(struct end *from)
{
    if (!from->sent_reset) {
        from->sent_reset = true;
        send_packet(from, PACKET_RESET, 0);
    }
}

// Loses a random tail of what the end has sent and its peer has not yet received.
static void lose_tail(struct end *from)
{
    struct sim *sim = from->machine->sim;
    struct list *packets = &from->peer->travelling;
    if (from->sent_reset || list_is_empty(packets)) {
        return;
    }
    size_t kept = random_below(&sim->random, packets->count + 1);
    struct list sent = *packets;
    *packets = (struct list){0};
    LIST_FOR_EACH_SAFE (link, &sent) {
        struct packet *packet = packet_of(link);
        if (packets->count == kept) {
            free(packet);
            continue;
        }
        list_append(packets, link);
        if (packets->count == kept && packet->size > 1 && sim_chance(sim, 500)) {
            packet->size = 1 + random_below(&sim->random, packet->size);
        }
    }
}

static void wake_both(struct end *end)
{
    machine_wake(end->core, end->reader);
    machine_wake(end->core, end->writer);
}

static void forget(struct end *end)
{
    struct sim *sim = end->machine->sim;
    sim_event_cancel(&sim->queue, &end->arrival);
    sim_event_cancel(&sim->queue, &end->acknowledgement);
    if (end->is_stalled) {
        list_remove(&sim->stalled_streams, &end->stalled_link);
    }
    discard(&end->travelling);
    discard(&end->arrived);
}

// Takes the end from its machine, and frees the connection if no one else has it.
static void abandon(struct end *end)
{
    list_remove(&end->machine->streams, &end->machine_link);
    end->state = END_GONE;
    end->reader = NULL;
    end->writer = NULL;
    if (end->peer->state == END_GONE || end->peer->state == END_UNBORN) {
        forget(end);
        forget(end->peer);
        free(end->connection);
    }
}

static void accept_or_refuse(struct end *server)
{
    server->core = network_accept(server->machine, &server->stream);
    if (server->core == NULL) {
        server->state = END_GONE;
        send_reset(server);
        return;
    }
    server->state = END_OPEN;
    list_append(&server->machine->streams, &server->machine_link);
    server->machine->sim->counters.connections++;
    send_packet(server, PACKET_ACCEPT, 0);
}

static void receive(struct end *end, struct packet *packet)
{
    if (end->state == END_GONE || end->is_reset) {
        send_reset(end);
    } else if (packet->kind == PACKET_DATA) {
        list_append(&end->arrived, &packet->link);
        return;
    } else if (packet->kind == PACKET_OPEN) {
        accept_or_refuse(end);
    } else if (packet->kind == PACKET_ACCEPT) {
        end->state = END_OPEN;
    } else if (packet->kind == PACKET_END) {
        end->saw_end = true;
    } else {
        end->is_reset = true;
        machine_wake(end->core, end->writer);
    }
    free(packet);
}

static void on_arrival(struct sim_event *event)
{
    struct end *end = CONTAINER_OF(event, struct end, arrival);
    const struct sim_machine *from = end->peer->machine;
    bool is_handshake = end->state == END_UNBORN;
    if (!sim_reaches(from, end->machine) || (is_handshake && !sim_reaches(end->machine, from))) {
        stall(end);
        return;
    }
    while (!list_is_empty(&end->travelling) &&
           packet_of(end->travelling.first)->arrival <= end->machine->sim->now) {
        if (from->narrow_to[end->machine->index] &&
            packet_of(end->travelling.first)->size > NARROW_SEGMENT_BYTES) {
            stall(end);
            machine_wake(end->core, end->reader);
            return;
        }
        receive(end, packet_of(list_take_first(&end->travelling)));
    }
    schedule_arrival(end);
    machine_wake(end->core, end->reader);
}

// A writer whose buffer is full learns what its peer has read, or that the peer is no more.
static void on_acknowledgement(struct sim_event *event)
{
    struct end *end = CONTAINER_OF(event, struct end, acknowledgement);
    struct end *peer = end->peer;
    if (!sim_reaches(peer->machine, end->machine) || peer->machine->state == MACHINE_OFF) {
        stall(end);
    } else if (peer->state == END_GONE) {
        send_reset(peer);
    } else if (end->freed_bytes > 0) {
        end->buffered_bytes -= end->freed_bytes;
        end->freed_bytes = 0;
        machine_wake(end->core, end->writer);
    }
}

static void schedule_acknowledgement(struct end *end)
{
    struct sim *sim = end->machine->sim;
    if (end->writer != NULL && end->acknowledgement.place == 0) {
        sim_after(sim, &end->acknowledgement, sim_draw_delay(sim, &sim->conditions.network));
    }
}

void streams_retry(struct sim *sim)
{
    for (struct list_link *link; (link = list_take_first(&sim->stalled_streams)) != NULL;) {
        struct end *end = CONTAINER_OF(link, struct end, stalled_link);
        end->is_stalled = false;
        if (!list_is_empty(&end->travelling)) {
            sim_after(sim, &end->arrival, random_below(&sim->random, RETRANSMIT_MAX));
        }
        schedule_acknowledgement(end);
    }
}

static struct end *own_end(struct stream *stream)
{
    struct end *end = CONTAINER_OF(stream, struct end, stream);
    ASSERT(end->state == END_OPEN && end->core == machine_current_core());
    return end;
}

static size_t maybe_split(struct sim *sim, size_t size)
{
    if (!sim_chance(sim, sim->conditions.split_permille)) {
        return size;
    }
    // Headers are where splits find faults, so half of them come early.
    return 1 + random_below(&sim->random, sim_chance(sim, 500) ? min_u64(size, 64) : size);
}

static size_t take_arrived(struct end *end, uint8_t *into, size_t capacity)
{
    size_t done = 0;
    while (done < capacity && !list_is_empty(&end->arrived)) {
        struct packet *packet = packet_of(end->arrived.first);
        size_t size = min_u64(packet->size - packet->consumed, capacity - done);
        memcpy(into + done, packet->bytes + packet->consumed, size);
        packet->consumed += size;
        done += size;
        if (packet->consumed == packet->size) {
            free(packet_of(list_take_first(&end->arrived)));
        }
    }
    end->peer->freed_bytes += done;
    schedule_acknowledgement(end->peer);
    return done;
}

static int64_t read_stream(struct stream *stream, void *into, size_t capacity, uint64_t deadline)
{
    struct end *end = own_end(stream);
    ASSERT(capacity > 0);
    for (bool in_time = true;; in_time = machine_park(&end->reader, deadline)) {
        if (end->is_shut_down) {
            return -ESHUTDOWN;
        }
        if (!list_is_empty(&end->arrived)) {
            return (int64_t)take_arrived(end, into, maybe_split(end->machine->sim, capacity));
        }
        if (end->saw_end) {
            return 0;
        }
        if (end->is_reset) {
            return -ECONNRESET;
        }
        if (!in_time) {
            return -ETIMEDOUT;
        }
    }
}

static int write_stream(struct stream *stream, const struct payload *payload)
{
    struct end *end = own_end(stream);
    struct sim *sim = end->machine->sim;
    size_t done = 0;
    while (!end->is_shut_down && !end->is_reset) {
        size_t limit = sim->conditions.stream_buffer_bytes;
        if (done == payload->size) {
            return 0;
        }
        if (end->buffered_bytes >= limit) {
            sim_after(sim, &end->acknowledgement, sim_draw_delay(sim, &sim->conditions.network));
            machine_park(&end->writer, NEVER);
            continue;
        }
        size_t size = maybe_split(sim, min_u64(payload->size - done, limit - end->buffered_bytes));
        struct packet *packet = send_packet(end, PACKET_DATA, size);
        payload_copy_out(payload, done, packet->bytes, size);
        sim_digest_bytes(sim, packet->bytes, size);
        sim->counters.network_bytes += size;
        end->buffered_bytes += size;
        done += size;
    }
    return end->is_shut_down ? -EPIPE : -ECONNRESET;
}

static void shut_down_stream(struct stream *stream)
{
    struct end *end = own_end(stream);
    if (!end->is_shut_down) {
        end->is_shut_down = true;
        lose_tail(end);
        send_reset(end);
        wake_both(end);
    }
}

static void close_stream(struct stream *stream)
{
    struct end *end = own_end(stream);
    ASSERT(end->reader == NULL && end->writer == NULL);
    if (!end->sent_reset) {
        send_packet(end, PACKET_END, 0);
    }
    if (!list_is_empty(&end->arrived)) {
        send_reset(end);
    }
    abandon(end);
}

static void set_up_end(struct connection *connection, struct end *end, struct sim_machine *machine,
                       struct net_address local, struct net_address remote)
{
    static const struct stream_operations operations = {
        .read = read_stream,
        .write = write_stream,
        .shutdown = shut_down_stream,
        .close = close_stream,
    };
    end->stream = (struct stream){.operations = &operations, .local = local, .remote = remote};
    end->connection = connection;
    end->peer = end == &connection->client ? &connection->server : &connection->client;
    end->machine = machine;
    end->arrival.fire = on_arrival;
    end->acknowledgement.fire = on_acknowledgement;
}

int streams_connect(struct network *network, struct net_address address, uint64_t deadline,
                    struct stream **stream)
{
    struct sim_core *core = CONTAINER_OF(network, struct sim_core, network);
    ASSERT(core == machine_current_core());
    struct sim_machine *machine = core->machine;
    struct sim_machine *target = network_machine_at(machine->sim, address.ip);
    if (target == NULL) {
        return -EHOSTUNREACH;
    }

    machine->last_port = (machine->last_port + 1) % EPHEMERAL_PORTS;
    struct net_address local = {sim_machine_ip(machine), FIRST_EPHEMERAL_PORT + machine->last_port};
    struct connection *connection = MEMORY_NEW(struct connection);
    struct end *client = &connection->client;
    set_up_end(connection, client, machine, local, address);
    set_up_end(connection, &connection->server, target, address, local);
    client->core = core;
    client->state = END_CONNECTING;
    list_append(&machine->streams, &client->machine_link);
    send_packet(client, PACKET_OPEN, 0);

    bool in_time = true;
    while (client->state == END_CONNECTING && !client->is_reset && in_time) {
        in_time = machine_park(&client->reader, deadline);
    }
    if (client->state == END_OPEN) {
        *stream = &client->stream;
        return 0;
    }
    int status = client->is_reset ? -ECONNREFUSED : -ETIMEDOUT;
    send_reset(client);
    abandon(client);
    return status;
}

void streams_stop(struct sim_machine *machine)
{
    while (!list_is_empty(&machine->streams)) {
        struct end *end = CONTAINER_OF(machine->streams.first, struct end, machine_link);
        lose_tail(end);
        if (machine->state == MACHINE_CRASHED) {
            send_reset(end);
        }
        discard(&end->arrived);
        schedule_acknowledgement(end->peer);
        abandon(end);
    }
}

void sim_reset_connections(struct sim_machine *machine, uint32_t permille)
{
    report_line(machine->sim, machine->name, LOG_LEVEL_INFO, "*** has connections reset");
    LIST_FOR_EACH (link, &machine->streams) {
        struct end *end = CONTAINER_OF(link, struct end, machine_link);
        if (end->peer->state != END_UNBORN && sim_chance(machine->sim, permille)) {
            lose_tail(end);
            lose_tail(end->peer);
            send_reset(end);
            send_reset(end->peer);
        }
    }
}
