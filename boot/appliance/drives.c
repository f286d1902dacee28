#include "boot/appliance/drives.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "boot/appliance/patience.h"
#include "config/values.h"
#include "kernel_glue/hardware.h"
#include "nvme/passthrough.h"

// The driver has already waited for each controller that it found, as long as that one asked.
#define LATE_DRIVE_TIME (30 * SECOND)

static void wait_for_paths(const struct life_options *life)
{
    struct patience patience = patience_begin(life->console);
    for (;;) {
        struct error error;
        struct passthrough_path *paths = NULL;
        int count = passthrough_find(&paths, &error);
        free(paths);
        uint32_t expected =
            max_u64(hardware_nvme_controller_count(), life->config->cluster.drives_per_node);
        if (count < 0) {
            patience_wait(&patience, "waiting for the list of drives: %s", error.message);
        } else if (count == 0) {
            patience_wait(&patience, "waiting for an NVMe drive; none has a namespace yet");
        } else if ((uint32_t)count >= expected) {
            return;
        } else if (patience_elapsed(&patience) < LATE_DRIVE_TIME) {
            patience_wait(&patience, "waiting for NVMe drives: %d of %u are there", count,
                          expected);
        } else {
            console_print(life->console, "warning: going on with %d of %u NVMe drives", count,
                          expected);
            return;
        }
    }
}

static int list_paths(void *context, struct config_strings *paths, struct error *error)
{
    struct passthrough_path *found = NULL;
    int count = passthrough_find(&found, error);
    for (int i = 0; i < count; i++) {
        bays_add_path(paths, found[i].text);
    }
    free(found);
    return count < 0 ? count : 0;
}

struct opening {
    const char *path;
    struct block_device *device;
    struct error *error;
    int status;
    atomic_bool is_done;
};

static void *open_on_thread(void *argument)
{
    struct opening *opening = argument;
    opening->status = passthrough_open(opening->path, &opening->device, opening->error);
    opening->is_done = true;
    return NULL;
}

// Identifying a drive blocks its thread for as long as a sick drive likes, which a core cannot
// afford.
static int open_device(const char *path, struct block_device **device, struct error *error)
{
    struct opening opening = {.path = path, .error = error};
    pthread_t thread;
    int status = -pthread_create(&thread, NULL, open_on_thread, &opening);
    if (status != 0) {
        return error_set_errno(error, status, "cannot open %s", path);
    }
    while (!opening.is_done) {
        fiber_sleep(MILLISECOND);
    }
    pthread_join(thread, NULL);
    *device = opening.device;
    if (opening.status == 0) {
        log_info("drive %s: %s, serial %s, %s in sectors of %u bytes", (*device)->name,
                 (*device)->model, (*device)->serial, config_size_text((*device)->size_bytes).text,
                 (*device)->sector_bytes);
    }
    return opening.status;
}

void drives_wait(struct life_options *life)
{
    wait_for_paths(life);
    life->drives = (struct bay_source){list_paths, open_device, passthrough_close, NULL};
}
