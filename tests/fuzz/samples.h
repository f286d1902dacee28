// Valid values that several targets start from.
#pragma once

#include "base/buffer.h"
#include "cluster/map_codec.h"

// The first map of five nodes at 2+2. It lasts as long as the process.
const struct cluster_map *sample_map(void);
struct slice sample_encoded_map(void);
