#include "net/http/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "net/http/http.h"

const char *http_header_find(struct http_headers headers, const char *name)
{
    for (size_t i = 0; i < headers.count; i++) {
        if (strcasecmp(headers.items[i].name, name) == 0) {
            return headers.items[i].value;
        }
    }
    return NULL;
}

bool http_decode(const char *text, size_t length, bool is_query, char *into, size_t capacity)
{
    size_t size = 0;
    for (size_t i = 0; i < length && size < capacity; i++) {
        char byte = text[i];
        if (byte == '%') {
            if (length - i < 3 || !isxdigit((uint8_t)text[i + 1]) ||
                !isxdigit((uint8_t)text[i + 2])) {
                return false;
            }
            char pair[] = {text[i + 1], text[i + 2], '\0'};
            byte = (char)strtoul(pair, NULL, 16);
            i += 2;
        } else if (byte == '+' && is_query) {
            byte = ' ';
        }
        if (byte == '\0') {
            return false;
        }
        into[size++] = byte;
    }
    if (size == capacity) {
        return false;
    }
    into[size] = '\0';
    return true;
}

int http_query_find(const char *query, const char *name, char *value, size_t capacity)
{
    while (*query != '\0') {
        size_t length = strcspn(query, "&");
        size_t name_length = strcspn(query, "=&");
        if (name_length == strlen(name) && strncmp(query, name, name_length) == 0) {
            size_t start = min_u64(name_length + 1, length);
            return http_decode(query + start, length - start, true, value, capacity) ? 0 : -EINVAL;
        }
        query += length + (query[length] == '&');
    }
    return -ENOENT;
}

bool http_is_token(const char *text)
{
    for (const char *next = text; *next != '\0'; next++) {
        if (!isalnum((uint8_t)*next) && strchr("!#$%&'*+-.^_`|~", *next) == NULL) {
            return false;
        }
    }
    return *text != '\0';
}

bool http_is_field_value(const char *text)
{
    for (; *text != '\0'; text++) {
        if (iscntrl((uint8_t)*text) && *text != '\t') {
            return false;
        }
    }
    return true;
}

void http_append_header(struct payload *lines, const char *name, const char *value)
{
    struct slice line = slice_allocate(strlen(name) + strlen(value) + strlen(": \r\n"));
    struct wire_writer out = wire_writer(line.data, line.size);
    wire_put_bytes(&out, name, strlen(name));
    wire_put_bytes(&out, ": ", 2);
    wire_put_bytes(&out, value, strlen(value));
    wire_put_bytes(&out, "\r\n", 2);
    payload_append(lines, line);
}

void http_send_text(struct connection *connection, const char *text)
{
    connection_send_bytes(connection, text, strlen(text));
}
