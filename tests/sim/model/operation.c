#include "tests/sim/model/operation.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const kind_names[OPERATION_KIND_COUNT] = {
    "get_attributes", "access", "lookup", "read_link", "list",  "read",   "write",
    "set_attributes", "create", "link",   "unlink",    "rmdir", "rename",
};

PRINTF_LIKE(2, 3) static void add(struct operation_text *into, const char *format, ...)
{
    size_t used = strlen(into->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(into->text + used, sizeof into->text - used, format, arguments);
    va_end(arguments);
}

static void add_settings(struct operation_text *into, const struct fs_settings *settings)
{
    add(into, " which=%#x", settings->which);
    if (settings->which & FS_SET_MODE) {
        add(into, " mode=%o", settings->mode);
    }
    if (settings->which & (FS_SET_UID | FS_SET_GID)) {
        add(into, " owner=%u:%u", settings->uid, settings->gid);
    }
    if (settings->which & FS_SET_SIZE) {
        add(into, " size=%" PRIu64, settings->size);
    }
}

static void add_result(struct operation_text *into, const struct operation *operation)
{
    const struct result *result = &operation->result;
    const struct fs_attributes *attributes = &result->attributes;
    if (result->status != 0) {
        add(into, " -> %d (%s)", result->status, strerror(-result->status));
        return;
    }
    add(into, " -> %" PRIx64 " type=%d mode=%o owner=%u:%u links=%u size=%" PRIu64,
        attributes->inode, attributes->type, attributes->mode, attributes->uid, attributes->gid,
        attributes->links, attributes->size);
    if (operation->kind == OPERATION_READ) {
        add(into, ", %zu bytes", result->data.size);
    }
    if (operation->kind == OPERATION_LIST) {
        add(into, ", %zu entries", result->entry_count);
    }
    if (result->is_replayed) {
        add(into, ", replayed");
    }
}

struct operation_text operation_describe(const struct operation *operation)
{
    struct operation_text text = {0};
    add(&text, "%s by %u", kind_names[operation->kind], operation->caller->uid);
    if (operation->file != 0) {
        add(&text, " %" PRIx64, operation->file);
    }
    if (operation->directory != 0) {
        add(&text, " %" PRIx64 "/%.12s", operation->directory,
            operation->name != NULL ? operation->name : "");
    }
    if (operation->to_directory != 0) {
        add(&text, " to %" PRIx64 "/%.12s", operation->to_directory, operation->to_name);
    }
    if (operation->kind == OPERATION_READ || operation->kind == OPERATION_WRITE ||
        operation->kind == OPERATION_LIST) {
        add(&text, " %" PRIu64 "+%zu", operation->offset, operation->size);
    }
    if (operation->kind == OPERATION_SET_ATTRIBUTES) {
        add_settings(&text, &operation->settings);
    }
    if (operation->kind == OPERATION_CREATE) {
        add(&text, " type=%d", operation->creation.type);
        add_settings(&text, &operation->creation.settings);
    }
    if (operation->ended != 0) {
        add_result(&text, operation);
    }
    return text;
}

void result_release(struct result *result)
{
    slice_release(&result->data);
    free(result->entries);
    result->entries = NULL;
}
