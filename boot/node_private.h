// What the files of boot/node.h share.
#pragma once

#include "boot/node.h"

// node_claim.c: the label that the map's drive `id` gets when it is claimed.
struct drive_identity node_identity_in_map(const struct cluster_map *map, uint32_t id);

// node_drives.c. Attaches the drive in the background, once the node's map has caught up with it.
void node_attach_drive_later(struct node *node, const struct drive *drive);

// Whether the map has the drive, in any node, and has not removed it.
bool node_map_has_drive(const struct cluster_map *map, const struct drive *drive);

// Makes a guest one of the node's own drives if the map gives it to the node. Its store must not be
// open yet. A failure is logged, and leaves it unusable until the next start.
int node_adopt_drive(struct node *node, const struct cluster_map *map, struct drive *drive);
