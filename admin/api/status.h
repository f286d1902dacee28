// The cluster's status as JSON. docs/commands.md lists the members.
#pragma once

#include "admin/json.h"
#include "cluster/status.h"
#include "config/config.h"

// The config supplies the names of failure domains, which the map only numbers.
void status_put_cluster(struct json object, const struct cluster_status *status,
                        const struct config *config);
