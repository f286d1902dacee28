// The drives that are attached to a machine, found by scans that can be repeated while it runs.
//
// A device is known by the inode at its path. So one that is pulled and pushed back, or a file that
// is replaced, is a new device, and one that is only renamed is not.
#pragma once

#include "admin/api/node.h"

// How a world finds and opens its devices.
struct bay_source {
    // Adds the paths to an empty list, with bays_add_path().
    int (*list)(void *context, struct config_strings *paths, struct error *error);
    int (*open)(const char *path, struct block_device **device, struct error *error);
    void (*close)(struct block_device *device);
    void *context;
};

// Ready for use when zeroed but for its source.
struct bays {
    struct bay_source source;
    struct node_bay *items;
    uint32_t count;
    struct error trouble; // why the last scan left a drive out, or empty
};

void bays_add_path(struct config_strings *paths, const char *path);

// Opens the devices that are new, and closes those that are gone and were never lent to the node.
// Returns the failure that `trouble` describes, of which -EBUSY, another process's drive, comes
// first. It reads nothing from the drives, and blocks the fiber.
int bays_scan(struct bays *bays);

// Inspects the devices that the node does not hold.
void bays_inspect(struct bays *bays);

// Finds the one device with this serial number, this path, or this end of a path after a slash.
int bays_find(struct bays *bays, const char *name, struct node_bay **bay, struct error *error);
