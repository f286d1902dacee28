#include "admin/api/node.h"

#include <string.h>

const char *node_phase_name(enum node_phase phase)
{
    static const char *const names[] = {
        [NODE_STARTING] = "starting", [NODE_UNCLAIMED] = "unclaimed", [NODE_CLAIMED] = "claimed",
        [NODE_RUNNING] = "running",   [NODE_STUCK] = "stuck",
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
