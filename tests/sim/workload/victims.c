#include "tests/sim/workload/victims.h"

bool victims_have(const struct victims *victims, uint32_t id)
{
    for (uint32_t i = 0; i < victims->count; i++) {
        if (victims->ids[i] == id) {
            return true;
        }
    }
    return false;
}

void victims_add(struct victims *victims, uint32_t id)
{
    if (!victims_have(victims, id)) {
        ASSERT(victims->count < VICTIMS_MAX);
        victims->ids[victims->count++] = id;
    }
}

struct victims victims_all_domains(struct run *run)
{
    struct victims domains = {0};
    for (uint32_t node = 1; node <= rack_node_count(run->rack); node++) {
        if (rack_has_node(run->rack, node)) {
            victims_add(&domains, rack_domain_of(run->rack, node));
        }
    }
    return domains;
}

struct victims victims_pick(struct run *run, uint32_t count, bool whole, struct victims *taken)
{
    struct victims left = victims_all_domains(run);
    struct victims chosen = {0};
    while (chosen.count < count && left.count > 0) {
        uint32_t *place = &left.ids[run_below(run, left.count)];
        bool is_spared = run->shelter != 0 && *place == rack_domain_of(run->rack, run->shelter);
        if (!is_spared && !victims_have(taken, *place)) {
            victims_add(&chosen, *place);
            victims_add(taken, *place);
        }
        *place = left.ids[--left.count];
    }
    struct victims nodes = {0};
    for (uint32_t node = 1; node <= rack_node_count(run->rack); node++) {
        if (rack_has_node(run->rack, node) &&
            victims_have(&chosen, rack_domain_of(run->rack, node)) &&
            (whole || nodes.count == 0 || run_one_in(run, 2))) {
            victims_add(&nodes, node);
        }
    }
    return nodes;
}

uint32_t victims_pick_node(struct run *run, struct victims *taken)
{
    struct victims nodes = victims_pick(run, 1, true, taken);
    return nodes.ids[run_below(run, nodes.count)];
}

struct victims victims_drives_of(struct run *run, uint32_t node)
{
    struct victims drives = {0};
    for (uint32_t drive = 1; drive <= rack_drive_count(run->rack); drive++) {
        if (rack_host_of(run->rack, drive) == node) {
            victims_add(&drives, drive);
        }
    }
    return drives;
}

uint32_t victims_pick_drive(struct run *run, uint32_t node)
{
    struct victims drives = victims_drives_of(run, node);
    return drives.ids[run_below(run, drives.count)];
}
