// What the HTTP/1.1 server and client share.
#pragma once

#include "base/buffer.h"

#define HTTP_HEAD_MAX (16 * KIB) // the first line and all headers
#define HTTP_HEADERS_MAX 100

struct http_header {
    const char *name;
    const char *value;
};

struct http_headers {
    const struct http_header *items;
    size_t count;
};

// The value of the first header of that name, in any letter case, or NULL.
const char *http_header_find(struct http_headers headers, const char *name);

// Decodes the first parameter of that name in a query such as "a=1&b=x%20y". Returns 0, -ENOENT, or
// -EINVAL if it is malformed, holds a NUL, or does not fit `capacity` with its own NUL.
int http_query_find(const char *query, const char *name, char *value, size_t capacity);
