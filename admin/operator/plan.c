#include "admin/operator/plan.h"

#include <mbedtls/md.h>

#include "admin/api/node.h"
#include "base/memory.h"
#include "cluster/formation.h"
#include "config/capacity.h"
#include "nvme/drive.h"

#define DERIVED_BYTES 16

struct planning {
    const struct config *config;
    const struct tls_key *key;
    struct formation formation;
    uint32_t drive_count;
};

// Bytes that look random to anyone who lacks the authority's key.
static void derive(const struct planning *planning, const char *purpose, uint32_t number,
                   uint8_t into[DERIVED_BYTES])
{
    uint8_t message[64];
    struct wire_writer writer = wire_writer(message, sizeof message);
    wire_put_string(&writer, purpose);
    wire_put_bytes(&writer, planning->formation.id, MAP_ID_BYTES);
    wire_put_u32(&writer, number);
    uint8_t digest[MBEDTLS_MD_MAX_SIZE];
    ASSERT(!writer.failed);
    ASSERT(mbedtls_md_hmac(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), planning->key->der,
                           planning->key->size, message, writer.size, digest) == 0);
    memcpy(into, digest, DERIVED_BYTES);
}

static uint64_t choose_chunk_bytes(const struct config *config, const struct plan_node *nodes)
{
    if (config->cluster.chunk_bytes != 0) {
        return config->cluster.chunk_bytes;
    }
    uint64_t smallest = UINT64_MAX;
    uint64_t largest = 0;
    for (const struct plan_node *node = nodes; node < nodes + config->node_count; node++) {
        for (uint32_t i = 0; i < node->drive_count; i++) {
            smallest = min_u64(smallest, node->drive_bytes[i]);
            largest = max_u64(largest, node->drive_bytes[i]);
        }
    }
    return max_u64(config_default_chunk_bytes(smallest), drive_smallest_chunk_bytes(largest));
}

static int compare_drives(const void *left, const void *right)
{
    const struct formation_drive *a = left;
    const struct formation_drive *b = right;
    return (a->chunk_count > b->chunk_count) - (a->chunk_count < b->chunk_count);
}

// Drives are numbered by size, since a reboot can change the order in which a node finds them.
static int plan_drives(struct planning *planning, const struct plan_node *node,
                       struct formation_drive *drives, struct error *error)
{
    uint64_t chunk_bytes = planning->formation.chunk_bytes;
    for (uint32_t i = 0; i < node->drive_count; i++) {
        int status =
            node_count_chunks(node->drive_bytes[i], chunk_bytes, &drives[i].chunk_count, error);
        if (status != 0) {
            return status;
        }
    }
    qsort(drives, node->drive_count, sizeof *drives, compare_drives);
    for (uint32_t i = 0; i < node->drive_count; i++) {
        derive(planning, "weft drive", ++planning->drive_count, drives[i].uuid);
    }
    return 0;
}

int plan_map(const struct config *config, const struct plan_node *nodes,
             const uint8_t cluster_id[MAP_ID_BYTES], const struct tls_key *authority_key,
             struct cluster_map **map, struct error *error)
{
    struct formation_node *members = memory_zeroed(config->node_count, sizeof *members);
    struct formation_drive *drives =
        memory_zeroed(config->node_count * CONFIG_LIST_MAX, sizeof *drives);
    struct planning planning = {
        .config = config,
        .key = authority_key,
        .formation = {.name = config->cluster.name,
                      .data_pieces = config->cluster.stripe.data_pieces,
                      .parity_pieces = config->cluster.stripe.parity_pieces,
                      .chunk_bytes = choose_chunk_bytes(config, nodes),
                      .nodes = members,
                      .node_count = config->node_count},
    };
    memcpy(planning.formation.id, cluster_id, MAP_ID_BYTES);
    derive(&planning, "weft secret", 0, planning.formation.secret);

    int status = 0;
    for (size_t i = 0; i < config->node_count && status == 0; i++) {
        const struct config_node *listed = &config->nodes[i];
        struct formation_drive *own = &drives[planning.drive_count];
        members[i] = (struct formation_node){
            .name = listed->name,
            .address = {listed->address, config->network.ports.rpc},
            .domain = listed->domain,
            .core_count = nodes[i].core_count,
            .drives = own,
            .drive_count = nodes[i].drive_count,
        };
        status = plan_drives(&planning, &nodes[i], own, error);
        if (status != 0) {
            error_prefix(error, status, "%s", listed->name);
        }
    }
    if (status == 0) {
        status = formation_build(&planning.formation, map, error);
    }
    free(drives);
    free(members);
    return status;
}
