#include "boot/bays.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/sync.h"

#define MADE_UP_SERIAL_BITS 48

void bays_add_path(struct config_strings *paths, const char *path)
{
    paths->items = memory_grow(paths->items, paths->count, sizeof *paths->items);
    paths->items[paths->count++] = memory_duplicate(path, strlen(path) + 1);
}

static int take_path(struct bays *bays, const char *path, struct error *error)
{
    struct stat file;
    if (stat(path, &file) != 0) {
        return error_set_errno(error, -errno, "cannot open %s", path);
    }
    uint64_t attachment = hash_mix(hash_mix(file.st_dev) ^ file.st_ino);
    for (struct node_bay *bay = bays->items; bay < bays->items + bays->count; bay++) {
        if (bay->attachment == attachment) {
            bay->is_gone = false;
            return 0;
        }
    }
    struct block_device *device = NULL;
    int status = bays->source.open(path, &device, error);
    if (status != 0) {
        return status;
    }
    if (device->serial[0] == '\0') {
        (void)snprintf(device->serial, sizeof device->serial, "H%012" PRIX64,
                       attachment >> (64 - MADE_UP_SERIAL_BITS));
    }
    bays->items = memory_resize(bays->items, bays->count + 1, sizeof *bays->items);
    bays->items[bays->count++] = (struct node_bay){.device = device, .attachment = attachment};
    return 0;
}

static void close_gone(struct bays *bays)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < bays->count; i++) {
        if (bays->items[i].is_gone && !bays->items[i].was_lent) {
            bays->source.close(bays->items[i].device);
        } else {
            bays->items[kept++] = bays->items[i];
        }
    }
    bays->count = kept;
}

int bays_scan(struct bays *bays)
{
    struct config_strings paths = {0};
    struct error trouble = {""};
    int status = bays->source.list(bays->source.context, &paths, &trouble);
    for (uint32_t i = 0; i < bays->count && status == 0; i++) {
        bays->items[i].is_gone = true;
    }
    for (size_t i = 0; i < paths.count; i++) {
        struct error error;
        int result = take_path(bays, paths.items[i], &error);
        if (result != 0 && (status == 0 || result == -EBUSY)) {
            status = result;
            trouble = error;
        }
        free(paths.items[i]);
    }
    free(paths.items);
    close_gone(bays);
    if (status != 0 && strcmp(trouble.message, bays->trouble.message) != 0) {
        log_warning("%s", trouble.message);
    }
    bays->trouble = trouble;
    return status;
}

static void inspect(void *argument)
{
    struct node_bay *bay = argument;
    if (!bay->is_held && !bay->is_gone) {
        bay->inspection = drive_inspect(bay->device);
    }
}

void bays_inspect(struct bays *bays)
{
    fiber_for_each(inspect, bays->items, bays->count, sizeof *bays->items);
}

static bool is_named(const struct block_device *device, const char *name)
{
    if (strcasecmp(device->serial, name) == 0 || strcmp(device->name, name) == 0) {
        return true;
    }
    for (const char *slash = strchr(device->name, '/'); slash; slash = strchr(slash + 1, '/')) {
        if (strcmp(slash + 1, name) == 0) {
            return true;
        }
    }
    return false;
}

int bays_find(struct bays *bays, const char *name, struct node_bay **bay, struct error *error)
{
    *bay = NULL;
    for (struct node_bay *next = bays->items; next < bays->items + bays->count; next++) {
        if (next->is_gone || !is_named(next->device, name)) {
            continue;
        }
        if (*bay != NULL) {
            return error_set(error, -EINVAL, "%.64s could be %s or %s; give the path", name,
                             (*bay)->device->name, next->device->name);
        }
        *bay = next;
    }
    if (*bay == NULL) {
        bool has_trouble = bays->trouble.message[0] != '\0';
        return error_set(error, -ENOENT, "it has no drive %.128s; %s", name,
                         has_trouble ? bays->trouble.message : "see `weft drive list`");
    }
    return 0;
}
