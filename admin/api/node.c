#include "admin/api/node.h"

#include <string.h>

#include "config/values.h"

const char *node_phase_name(enum node_phase phase)
{
    static const char *const names[] = {
        [NODE_STARTING] = "starting", [NODE_UNCLAIMED] = "unclaimed", [NODE_CLAIMED] = "claimed",
        [NODE_RUNNING] = "running",   [NODE_REMOVED] = "removed",     [NODE_STUCK] = "stuck",
    };
    return names[phase];
}

enum node_phase node_phase_named(const char *name)
{
    enum node_phase phase = NODE_STARTING;
    while (phase < NODE_STUCK && strcmp(name, node_phase_name(phase)) != 0) {
        phase++;
    }
    return phase;
}

int node_count_chunks(uint64_t drive_bytes, uint64_t chunk_bytes, uint32_t *count,
                      struct error *error)
{
    *count = drive_chunk_count(drive_bytes, chunk_bytes);
    if (*count == 0 || chunk_bytes < drive_smallest_chunk_bytes(drive_bytes)) {
        return error_set(error, -EINVAL, "a drive of %s is too %s for chunks of %s",
                         config_size_text(drive_bytes).text, *count == 0 ? "small" : "large",
                         config_size_text(chunk_bytes).text);
    }
    return 0;
}
