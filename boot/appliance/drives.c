#include "boot/appliance/drives.h"

#include <string.h>

#include "base/memory.h"
#include "boot/appliance/patience.h"
#include "config/values.h"
#include "kernel_glue/hardware.h"
#include "nvme/passthrough.h"

// The driver has already waited for each controller that it found, as long as that one asked.
#define LATE_DRIVE_TIME (30 * SECOND)

static void set_trouble(struct life_options *life, const struct error *error)
{
    console_print(life->console, "warning: %s", error->message);
    if (life->device_trouble == NULL) {
        life->device_trouble = memory_duplicate(error->message, strlen(error->message) + 1);
    }
}

static uint32_t wait_for_paths(struct life_options *life, struct passthrough_path **paths)
{
    struct patience patience = patience_begin(life->console);
    for (;;) {
        struct error error;
        int count = passthrough_find(paths, &error);
        uint32_t expected =
            max_u64(hardware_nvme_controller_count(), life->config->cluster.drives_per_node);
        if (count < 0) {
            patience_wait(&patience, "waiting for the list of drives: %s", error.message);
        } else if (count == 0) {
            patience_wait(&patience, "waiting for an NVMe drive; none has a namespace yet");
        } else if ((uint32_t)count >= expected) {
            return count;
        } else if (patience_elapsed(&patience) < LATE_DRIVE_TIME) {
            patience_wait(&patience, "waiting for NVMe drives: %d of %u are there", count,
                          expected);
        } else {
            console_print(life->console, "warning: going on with %d of %u NVMe drives", count,
                          expected);
            return count;
        }
        free(*paths);
    }
}

void drives_wait(struct life_options *life)
{
    struct passthrough_path *paths;
    uint32_t count = wait_for_paths(life, &paths);
    struct block_device **devices = memory_zeroed(count, sizeof *devices);
    life->devices = devices;
    for (uint32_t i = 0; i < count; i++) {
        struct block_device *device;
        struct error error;
        if (passthrough_open(paths[i].text, &device, &error) != 0) {
            set_trouble(life, &error);
            continue;
        }
        console_print(life->console, "drive %s: %s, serial %s, %s in sectors of %u bytes",
                      device->name, device->model, device->serial,
                      config_size_text(device->size_bytes).text, device->sector_bytes);
        devices[life->device_count++] = device;
    }
    free(paths);
}
