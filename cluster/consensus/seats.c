#include <stdio.h>

#include "cluster/consensus/private.h"

const char *seats_address(uint64_t seat, char address[ADDRESS_BYTES])
{
    snprintf(address, ADDRESS_BYTES, "%llu", (unsigned long long)seat);
    return address;
}

struct raft_configuration seats_configuration(struct voter_list voters)
{
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    for (uint32_t i = 0; i < voters.count; i++) {
        char address[ADDRESS_BYTES];
        int status = raft_configuration_add(&configuration, voters.seats[i],
                                            seats_address(voters.seats[i], address), RAFT_VOTER);
        ASSERT(status == 0);
    }
    return configuration;
}

// The library only compares a configuration's index with those of others, so the map's will do.
struct raft_snapshot_metadata seats_metadata(const struct cluster_map *map)
{
    return (struct raft_snapshot_metadata){
        .index = map->version,
        .term = map->term,
        .configuration = seats_configuration(map_voters(map)),
        .configuration_index = map->version,
    };
}

bool seats_convert_entry(struct raft_entry *entry)
{
    struct voter_list voters;
    if (!map_change_has_voters(entry->buf.base, entry->buf.len, &voters)) {
        return false;
    }
    struct raft_configuration configuration = seats_configuration(voters);
    int status = raft_configuration_encode(&configuration, &entry->buf);
    ASSERT(status == 0);
    raft_configuration_close(&configuration);
    entry->type = RAFT_CHANGE;
    return true;
}

bool seats_has(const struct raft *raft, uint64_t seat)
{
    for (unsigned i = 0; i < raft->configuration.n; i++) {
        if (raft->configuration.servers[i].id == seat) {
            return true;
        }
    }
    return false;
}
