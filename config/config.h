// The config file: one INI file that describes the whole rack. docs/config.md is its reference.
//
// A parsed config has been checked and has its defaults filled in. It never changes, so any thread
// may read it. IPv4 addresses are in host byte order.
#pragma once

#include "base/error.h"

#define CONFIG_NAME_BYTES 64
#define CONFIG_MAC_BYTES 6
#define CONFIG_FILE_MAX (4 * MIB)
#define CONFIG_NODES_MAX 1024
#define CONFIG_EXPORTS_MAX 1024
#define CONFIG_LIST_MAX 256 // items in one value
#define CONFIG_THREADS_MAX 256
#define CONFIG_DATA_PIECES_MIN 2
#define CONFIG_DATA_PIECES_MAX 16
#define CONFIG_PARITY_PIECES_MIN 2
#define CONFIG_PARITY_PIECES_MAX 4
#define CONFIG_CHUNK_MIN (1 * MIB)
#define CONFIG_CHUNK_MAX (256 * MIB)
#define CONFIG_MEMORY_MIN (64 * MIB)
#define CONFIG_FAILURE_TIMEOUT_MS_MIN 100
#define CONFIG_FAILURE_TIMEOUT_MS_MAX (600 * 1000)
#define CONFIG_PERIOD_MS_MIN 100
#define CONFIG_PERIOD_MS_MAX (45U * 24 * 3600 * 1000)
#define CONFIG_DEFAULT_FILESYSTEM "default"

struct config_subnet {
    uint32_t address;
    uint32_t prefix_bits;
};

struct config_subnets {
    struct config_subnet *items;
    size_t count;
};

struct config_mac {
    uint8_t bytes[CONFIG_MAC_BYTES];
};

struct config_macs {
    struct config_mac *items;
    size_t count;
};

struct config_strings {
    char **items;
    size_t count;
};

struct config_stripe {
    uint32_t data_pieces;   // k
    uint32_t parity_pieces; // m
};

struct config_cluster {
    char name[CONFIG_NAME_BYTES];
    struct config_stripe stripe;
    uint64_t chunk_bytes; // 0: from the smallest drive, by config_default_chunk_bytes()
    uint32_t failure_timeout_ms;
    uint32_t rebuild_grace_ms; // how long a drive or node may be away before it is rebuilt
    uint32_t scrub_period_ms;
    uint32_t threads;      // per node; 0: from the machine
    uint64_t memory_bytes; // per node; 0: from the machine
    // What the operator plans to install. Only `weft config check` uses these; 0 if not given.
    uint32_t drives_per_node;
    uint64_t drive_bytes;
};

// The same on every node.
struct config_ports {
    uint16_t rpc;
    uint16_t admin;
    uint16_t health;
    uint16_t nfs;
    uint16_t mount;
    uint16_t portmap;
};

struct config_network {
    struct config_subnet subnet;
    uint32_t gateway; // or 0
    uint32_t mtu;
    struct config_ports ports;
};

struct config_boot {
    char *console;                  // the value of the kernel's console=, such as "ttyS0,115200n8"
    struct config_strings modules;  // beyond those that every image has
    struct config_strings firmware; // paths below the kernel's firmware folder
    char *server_interface;         // where `weft image serve` listens, or NULL
    uint32_t server_address;        // its address in the subnet, or 0
};

// A machine has MACs, a serial number or both. A hosted node has drives, and needs neither.
struct config_node {
    char name[CONFIG_NAME_BYTES];
    struct config_macs macs;
    char *serial; // or NULL
    uint32_t address;
    char domain_name[CONFIG_NAME_BYTES]; // the node's own name unless given
    uint32_t domain;                     // counted from 0, in order of first appearance
    struct config_strings drives;        // as written: relative ones start at the config's folder
};

enum config_squash {
    CONFIG_SQUASH_ROOT,
    CONFIG_SQUASH_NONE,
    CONFIG_SQUASH_ALL,
};

struct config_user {
    bool is_set;
    uint32_t id;
};

// Clients mount it as /NAME.
struct config_export {
    char name[CONFIG_NAME_BYTES];
    char filesystem[CONFIG_NAME_BYTES];
    char *path; // within the file system, from "/"
    struct config_subnets clients;
    bool read_only;
    enum config_squash squash;
    bool privileged_ports;         // admit only source ports below 1024
    struct config_user local_user; // admit only this user of the node's own machine, and root
};

struct config {
    struct config_cluster cluster;
    struct config_network network;
    struct config_boot boot;
    struct config_node *nodes; // in the file's order
    size_t node_count;
    uint32_t domain_count;
    struct config_export *exports;
    size_t export_count;
    char *text; // the file as it was given, with a NUL added
    size_t text_size;
};

// Errors read "FILE:LINE: cause", with `file_name` as FILE.
int config_parse(const char *file_name, const char *text, size_t size, struct config **config,
                 struct error *error);
int config_load(const char *path, struct config **config, struct error *error);
void config_free(struct config *config);

// These return NULL if no node matches. Letter case does not count, nor spaces around a serial.
const struct config_node *config_node_named(const struct config *config, const char *name);
const struct config_node *config_node_with_mac(const struct config *config,
                                               const uint8_t mac[CONFIG_MAC_BYTES]);
const struct config_node *config_node_with_serial(const struct config *config, const char *serial);

static inline uint32_t config_subnet_mask(struct config_subnet subnet)
{
    return subnet.prefix_bits == 0 ? 0 : UINT32_MAX << (32 - subnet.prefix_bits);
}

static inline bool config_subnet_contains(struct config_subnet subnet, uint32_t address)
{
    return (address & config_subnet_mask(subnet)) == subnet.address;
}
