// HTTP's syntax, for the server and the client. Nothing outside net/http/ includes it.
#pragma once

#include "net/connection.h"

// Percent-decodes into a string, which may be `text` itself. Fails on a bad escape, a NUL, or a
// result that does not fit.
bool http_decode(const char *text, size_t length, bool is_query, char *into, size_t capacity);

// As RFC 9110 defines them, in sections 5.6.2 and 5.5.
bool http_is_token(const char *text);
bool http_is_field_value(const char *text);

// The caller has checked the name and the value.
void http_append_header(struct payload *lines, const char *name, const char *value);

void http_send_text(struct connection *connection, const char *text);
