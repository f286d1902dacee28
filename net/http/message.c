#include "net/http/message.h"

#include "base/clock.h"
#include "base/memory.h"

#define BODY_FIRST_BYTES ((size_t)1024)

static int fail(llhttp_t *parser, int status)
{
    struct http_message *message = parser->data;
    message->failure = status;
    return -1;
}

// ---- The head, whose strings arrive in pieces

static int collect_text(llhttp_t *parser, const char *bytes, size_t size)
{
    struct http_message *message = parser->data;
    if (message->has_head) {
        return 0; // trailers are ignored
    }
    if (size >= sizeof message->text - message->text_size) {
        return fail(parser, -E2BIG);
    }
    memcpy(message->text + message->text_size, bytes, size);
    message->text_size += size;
    return 0;
}

// Returns NULL if there is no room.
static char *finish_text(struct http_message *message)
{
    if (message->text_size == sizeof message->text) {
        return NULL;
    }
    char *text = message->text + message->text_start;
    char *end = message->text + message->text_size;
    while (end > text && (end[-1] == ' ' || end[-1] == '\t')) {
        end--;
    }
    *end = '\0';
    message->text_size++;
    message->text_start = message->text_size;
    return text;
}

static int finish_target(llhttp_t *parser)
{
    struct http_message *message = parser->data;
    message->target = finish_text(message);
    return message->target != NULL ? 0 : fail(parser, -E2BIG);
}

static int finish_name(llhttp_t *parser)
{
    struct http_message *message = parser->data;
    if (message->has_head) {
        return 0;
    }
    const char *name = finish_text(message);
    if (name == NULL || message->header_count == HTTP_HEADERS_MAX) {
        return fail(parser, -E2BIG);
    }
    message->headers[message->header_count++] = (struct http_header){.name = name, .value = ""};
    return 0;
}

static int finish_value(llhttp_t *parser)
{
    struct http_message *message = parser->data;
    if (message->has_head) {
        return 0;
    }
    const char *value = finish_text(message);
    if (value == NULL) {
        return fail(parser, -E2BIG);
    }
    message->headers[message->header_count - 1].value = value;
    return 0;
}

static int finish_head(llhttp_t *parser)
{
    struct http_message *message = parser->data;
    message->has_head = true;
    message->keeps_alive = llhttp_should_keep_alive(parser) && !llhttp_get_upgrade(parser);
    // An offer to change protocols is declined, and so must not hide the body from the parser.
    parser->upgrade = 0;
    if (!message->has_no_body && (parser->flags & F_CONTENT_LENGTH) != 0 &&
        parser->content_length > message->body_max_bytes) {
        return fail(parser, -EMSGSIZE);
    }
    return HPE_PAUSED;
}

// ---- The body, whose buffer grows with what really arrives

static void reserve_body(struct http_message *message, size_t size)
{
    if (size <= message->body.size) {
        return;
    }
    size_t doubled = max_u64(2 * message->body.size, BODY_FIRST_BYTES);
    struct slice larger =
        slice_allocate(max_u64(size, min_u64(doubled, message->body_max_bytes + 1)));
    if (message->body_size > 0) {
        memcpy(larger.data, message->body.data, message->body_size);
    }
    slice_release(&message->body);
    message->body = larger;
}

static int collect_body(llhttp_t *parser, const char *bytes, size_t size)
{
    struct http_message *message = parser->data;
    if (size > message->body_max_bytes - message->body_size) {
        return fail(parser, -EMSGSIZE);
    }
    reserve_body(message, message->body_size + size + 1);
    memcpy(message->body.data + message->body_size, bytes, size);
    message->body_size += size;
    return 0;
}

static int finish_message(llhttp_t *parser)
{
    struct http_message *message = parser->data;
    message->is_whole = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_url = collect_text,
    .on_url_complete = finish_target,
    .on_header_field = collect_text,
    .on_header_field_complete = finish_name,
    .on_header_value = collect_text,
    .on_header_value_complete = finish_value,
    .on_headers_complete = finish_head,
    .on_body = collect_body,
    .on_message_complete = finish_message,
};

struct http_message *http_message_create(llhttp_type_t type, size_t body_max_bytes,
                                         bool has_no_body)
{
    struct http_message *message = MEMORY_NEW(struct http_message);
    llhttp_init(&message->parser, type, &settings);
    message->parser.data = message;
    message->body_max_bytes = body_max_bytes;
    message->has_no_body = has_no_body;
    return message;
}

void http_message_destroy(struct http_message *message)
{
    slice_release(&message->body);
    free(message);
}

// Parses until the bytes end or a callback pauses, and returns how many were used.
static int64_t parse(struct http_message *message, const char *bytes, size_t size)
{
    llhttp_errno_t result = llhttp_execute(&message->parser, bytes, size);
    if (result == HPE_OK) {
        return (int64_t)size;
    }
    if (result != HPE_PAUSED) {
        return message->failure != 0 ? message->failure : -EPROTO;
    }
    int64_t used = llhttp_get_error_pos(&message->parser) - bytes;
    llhttp_resume(&message->parser);
    return used;
}

static int64_t parse_more(struct http_message *message, struct connection *connection,
                          uint64_t deadline)
{
    // A read never times out while bytes keep coming, and padding can come for ever.
    if (clock_now() >= deadline) {
        return -ETIMEDOUT;
    }
    struct wire_reader bytes;
    int status = connection_peek(connection, 1, deadline, &bytes);
    if (status != 0) {
        return status;
    }
    int64_t used = parse(message, (const char *)bytes.next, bytes.remaining);
    if (used > 0) {
        connection_consume(connection, used);
    }
    return used;
}

int http_message_read_head(struct http_message *message, struct connection *connection,
                           uint64_t deadline)
{
    // Blank lines and spaces count too, though they are not stored.
    size_t size = 0;
    while (!message->has_head) {
        int64_t used = parse_more(message, connection, deadline);
        if (used < 0) {
            return (int)used;
        }
        size += used;
        if (size > HTTP_HEAD_MAX) {
            return -E2BIG;
        }
    }
    return 0;
}

int http_message_read_body(struct http_message *message, struct connection *connection,
                           uint64_t deadline)
{
    // A message that has no body ends without a further byte.
    int64_t used = message->has_no_body ? 0 : parse(message, "", 0);
    while (used >= 0 && !message->is_whole && !message->has_no_body) {
        used = parse_more(message, connection, deadline);
    }
    if (used == -EPIPE && llhttp_message_needs_eof(&message->parser)) {
        used = 0;
    }
    if (used < 0) {
        return (int)used;
    }
    reserve_body(message, message->body_size + 1);
    message->body.data[message->body_size] = '\0';
    message->body.size = message->body_size;
    return 0;
}
