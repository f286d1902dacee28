#include "admin/json.h"

#include <mbedtls/base64.h>

#include "base/memory.h"

struct json json_create(void)
{
    yyjson_mut_doc *document = yyjson_mut_doc_new(NULL);
    ASSERT(document != NULL);
    struct json root = {document, yyjson_mut_obj(document)};
    yyjson_mut_doc_set_root(document, root.value);
    return root;
}

void json_destroy(struct json root)
{
    yyjson_mut_doc_free(root.document);
}

char *json_format(struct json root)
{
    char *text =
        yyjson_mut_write(root.document,
                         YYJSON_WRITE_PRETTY_TWO_SPACES | YYJSON_WRITE_NEWLINE_AT_END |
                             YYJSON_WRITE_ESCAPE_UNICODE | YYJSON_WRITE_ALLOW_INVALID_UNICODE,
                         NULL);
    ASSERT(text != NULL);
    return text;
}

void json_put_text(struct json object, const char *key, const char *text)
{
    if (text == NULL || text[0] == '\0') {
        yyjson_mut_obj_add_null(object.document, object.value, key);
    } else {
        yyjson_mut_obj_add_strcpy(object.document, object.value, key, text);
    }
}

void json_put_number(struct json object, const char *key, uint64_t number)
{
    yyjson_mut_obj_add_uint(object.document, object.value, key, number);
}

void json_put_flag(struct json object, const char *key, bool flag)
{
    yyjson_mut_obj_add_bool(object.document, object.value, key, flag);
}

void json_put_base64(struct json object, const char *key, const void *bytes, size_t size)
{
    size_t capacity = 4 * divide_up(size, 3) + 1;
    unsigned char *text = memory_zeroed(capacity, 1);
    size_t length = 0;
    ASSERT(mbedtls_base64_encode(text, capacity, &length, bytes, size) == 0);
    json_put_text(object, key, (const char *)text);
    free(text);
}

void json_put_copy(struct json object, const char *key, yyjson_val *value)
{
    yyjson_mut_obj_add_val(object.document, object.value, key,
                           yyjson_val_mut_copy(object.document, value));
}

struct json json_put_object(struct json object, const char *key)
{
    return (struct json){object.document,
                         yyjson_mut_obj_add_obj(object.document, object.value, key)};
}

struct json json_put_array(struct json object, const char *key)
{
    return (struct json){object.document,
                         yyjson_mut_obj_add_arr(object.document, object.value, key)};
}

struct json json_append_object(struct json array)
{
    return (struct json){array.document, yyjson_mut_arr_add_obj(array.document, array.value)};
}

const char *json_get_text(yyjson_val *object, const char *key)
{
    const char *text = yyjson_get_str(yyjson_obj_get(object, key));
    return text != NULL ? text : "";
}

uint64_t json_get_number(yyjson_val *object, const char *key)
{
    yyjson_val *value = yyjson_obj_get(object, key);
    return yyjson_is_uint(value) ? yyjson_get_uint(value) : 0;
}

bool json_get_flag(yyjson_val *object, const char *key)
{
    return yyjson_get_bool(yyjson_obj_get(object, key));
}

size_t json_get_base64(yyjson_val *object, const char *key, void *into, size_t capacity)
{
    const char *text = json_get_text(object, key);
    size_t size = 0;
    int status =
        mbedtls_base64_decode(into, capacity, &size, (const unsigned char *)text, strlen(text));
    return status == 0 ? size : 0;
}
