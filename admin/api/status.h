// The cluster's status as JSON. docs/commands.md lists the members.
#pragma once

#include "admin/json.h"
#include "cluster/status.h"
#include "config/config.h"

struct status_text {
    char text[STATUS_WAITING_BYTES];
};

// One word, as docs/operating.md lists them.
const char *status_drive_state(const struct cluster_map *map, uint32_t id);

// What is being moved, how fast and until when. Empty if nothing is, or is about to be.
struct status_text status_describe_rebuild(const struct cluster_rebuild *rebuild);

// The counts and progress that anyone may see.
void status_put_summary(struct json object, const struct cluster_status *status);

// The rest. The config supplies the names of failure domains, which the map only numbers.
void status_put_cluster(struct json object, const struct cluster_status *status,
                        const struct config *config);
