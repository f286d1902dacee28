// Shorthand over yyjson for the documents that operations take and give.
#pragma once

#include <yyjson.h>

#include "base/common.h"

// An object or array that is being built. Keys must be literals; texts are copied.
struct json {
    yyjson_mut_doc *document;
    yyjson_mut_val *value;
};

// Declares `item`, and runs the block for each of the array's. Anything else counts as empty.
#define JSON_FOR_EACH(item, array)                                                                 \
    for (yyjson_arr_iter item##_iterator = yyjson_arr_iter_with(array);                            \
         yyjson_arr_iter_has_next(&item##_iterator);)                                              \
        for (yyjson_val * (item) = yyjson_arr_iter_next(&item##_iterator); (item) != NULL;         \
             (item) = NULL)

// Returns the root, an object.
struct json json_create(void);
void json_destroy(struct json root);

// The caller frees the text. Bytes that are not UTF-8 become U+FFFD.
char *json_format(struct json root);

// NULL and the empty text both give null.
void json_put_text(struct json object, const char *key, const char *text);
void json_put_number(struct json object, const char *key, uint64_t number);
void json_put_flag(struct json object, const char *key, bool flag);
void json_put_base64(struct json object, const char *key, const void *bytes, size_t size);
void json_put_copy(struct json object, const char *key, yyjson_val *value);
struct json json_put_object(struct json object, const char *key);
struct json json_put_array(struct json object, const char *key);
struct json json_append_object(struct json array);

// A member that is missing or of another type reads as "", 0 or false.
const char *json_get_text(yyjson_val *object, const char *key);
uint64_t json_get_number(yyjson_val *object, const char *key);
bool json_get_flag(yyjson_val *object, const char *key);

// Returns the number of bytes, or 0 if they are missing, malformed or more than `capacity`.
size_t json_get_base64(yyjson_val *object, const char *key, void *into, size_t capacity);
