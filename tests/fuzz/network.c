#include "tests/fuzz/network.h"

#include "base/memory.h"

#define CLIENT_ADDRESS ((struct net_address){FUZZ_CLIENT_IP, 700})

struct scripted_stream {
    struct stream stream;
    struct slice bytes; // a copy, since the stream may outlast its input
    size_t position;
    size_t piece_bytes;
    struct wire_writer *sent;
    bool is_shut_down;
};

static struct scripted_stream *scripted(struct stream *stream)
{
    return CONTAINER_OF(stream, struct scripted_stream, stream);
}

static int64_t read_piece(struct stream *stream, void *into, size_t capacity, uint64_t deadline)
{
    struct scripted_stream *script = scripted(stream);
    size_t size = min_u64(script->bytes.size - script->position, capacity);

    if (size == 0) {
        fiber_gather(); // so that replies are written before the stream ends
    }
    if (script->is_shut_down) {
        return -ECONNRESET;
    }
    size = script->piece_bytes > 0 ? min_u64(size, script->piece_bytes) : size;
    memcpy(into, script->bytes.data + script->position, size);
    script->position += size;
    return (int64_t)size;
}

static int take_written(struct stream *stream, const struct payload *payload)
{
    struct scripted_stream *script = scripted(stream);
    uint8_t *room = script->sent != NULL ? wire_reserve(script->sent, payload->size) : NULL;

    if (room != NULL) {
        payload_copy_out(payload, 0, room, payload->size);
    }
    return script->is_shut_down ? -ECONNRESET : 0;
}

static void shut_down(struct stream *stream)
{
    scripted(stream)->is_shut_down = true;
}

static void close_stream(struct stream *stream)
{
    slice_release(&scripted(stream)->bytes);
    free(scripted(stream));
}

struct stream *fuzz_stream(struct wire_reader input, struct wire_writer *sent)
{
    static const struct stream_operations operations = {
        .read = read_piece,
        .write = take_written,
        .shutdown = shut_down,
        .close = close_stream,
    };
    struct scripted_stream *script = MEMORY_NEW(struct scripted_stream);

    script->stream = (struct stream){.operations = &operations, .remote = CLIENT_ADDRESS};
    script->piece_bytes = wire_get_u8(&input);
    script->bytes = slice_copy(input.next, input.remaining);
    script->sent = sent;
    return &script->stream;
}

static struct fuzz_network *network_of(struct network *network)
{
    return CONTAINER_OF(network, struct fuzz_network, network);
}

static int note_listener(struct network *network, struct net_address address,
                         stream_handler handler, void *context)
{
    struct fuzz_network *fuzz = network_of(network);

    ASSERT(fuzz->listener_count < FUZZ_PORTS_MAX);
    fuzz->listeners[fuzz->listener_count++] =
        (struct fuzz_listener){address.port, handler, context};
    return 0;
}

static int connect_to_script(struct network *network, struct net_address address, uint64_t deadline,
                             struct stream **stream)
{
    *stream = fuzz_stream(network_of(network)->replies, NULL);
    return 0;
}

static int64_t receive_datagram(struct datagram_socket *socket, void *into, size_t capacity,
                                struct net_address *from)
{
    struct fuzz_network *network = CONTAINER_OF(socket, struct fuzz_network, socket);

    while (!network->has_datagram) {
        waitlist_wait(&network->datagram_moved);
    }
    size_t size = min_u64(network->datagram.remaining, capacity);
    wire_get_bytes(&network->datagram, into, size);
    *from = CLIENT_ADDRESS;
    network->has_datagram = false;
    waitlist_wake_all(&network->datagram_moved);
    return (int64_t)size;
}

static int drop_datagram(struct datagram_socket *socket, const void *bytes, size_t size,
                         struct net_address to)
{
    free(memory_duplicate(bytes, size)); // has the sanitizer check the size
    return 0;
}

static int bind_socket(struct network *network, struct net_address address,
                       struct datagram_socket **socket)
{
    *socket = &network_of(network)->socket;
    return 0;
}

void fuzz_network_init(struct fuzz_network *network)
{
    static const struct network_operations operations = {
        .listen = note_listener,
        .connect = connect_to_script,
        .bind = bind_socket,
    };
    static const struct datagram_operations datagrams = {receive_datagram, drop_datagram};

    *network = (struct fuzz_network){.network = {&operations}, .socket = {&datagrams}};
}

void fuzz_network_serve(struct fuzz_network *network, uint16_t port, struct wire_reader input,
                        struct wire_writer *sent)
{
    const struct fuzz_listener *listener = network->listeners;

    while (listener->port != port) {
        listener++;
        ASSERT(listener < network->listeners + network->listener_count);
    }
    listener->handler(listener->context, fuzz_stream(input, sent));
    fiber_gather(); // for the last replies
}

void fuzz_network_deliver(struct fuzz_network *network, struct wire_reader datagram)
{
    network->datagram = datagram;
    network->has_datagram = true;
    waitlist_wake_all(&network->datagram_moved);
    while (network->has_datagram) {
        waitlist_wait(&network->datagram_moved);
    }
}
