// A local cluster's directory, and the network that its config implies.
#pragma once

#include "admin/local/local.h"
#include "kernel_glue/file.h"

#define SITE_CONFIG_FILE "local.conf"
#define SITE_CREDENTIAL_DIRECTORY "credential"

struct site {
    char directory[PATH_MAX]; // absolute
    struct config *config;
    int lock; // or -1
};

enum site_access {
    SITE_SHARED,
    SITE_EXCLUSIVE, // waits for other commands that start or stop nodes
};

// With a shape, it makes the directory and its config if there is none, and otherwise refuses a
// shape that differs. The site needs site_close() even after a failure.
int site_open(const char *directory, const struct local_shape *shape, enum site_access sharing,
              struct site *site, struct error *error);
void site_close(struct site *site);

struct file_path site_path(const struct site *site, const char *name);
struct file_path site_node_path(const struct site *site, const struct config_node *node,
                                const char *name);

bool site_is_created(const struct site *site);
int site_mark_created(const struct site *site, struct error *error);

// Makes the credential and the drives that are missing. Only for a cluster that is not created.
int site_provision(const struct site *site, struct error *error);

// The same for one node that is new.
int site_provision_node(const struct site *site, const struct config_node *node,
                        uint64_t drive_bytes, struct error *error);

int site_write_environment(const struct site *site, struct error *error);

// ---- settings.c

// Chooses a name, addresses and ports, and writes them as a config. The caller frees `*text`.
int site_compose_config(const struct local_shape *shape, char **text, struct error *error);
int site_check_shape(const struct site *site, const struct local_shape *shape, struct error *error);

// These change the config file, and load it anew, which ends all pointers into the old one.
int site_append_node(struct site *site, struct error *error);
int site_append_drive(struct site *site, const struct config_node *node, const char *path,
                      struct error *error);

// ---- namespace.c. A cluster whose subnet is not on loopback runs on lwIP.

struct site_name {
    char text[CONFIG_NAME_BYTES + sizeof "weft-"];
};

bool site_uses_lwip(const struct site *site);
struct site_name site_namespace(const struct site *site);
struct site_name site_interface(const struct site *site, const struct config_node *node);

// The kernel's address on the namespace's bridge, from which clients connect.
uint32_t site_client_address(struct config_subnet subnet);

// Moves this thread into the cluster's namespace, if it has one. `is_idle` says that no node runs,
// in which case it is made anew.
int site_enter_network(const struct site *site, bool is_idle, struct error *error);
int site_plug_in(const struct site *site, const struct config_node *node,
                 struct error *error); // once entered
int site_remove_network(const struct site *site, struct error *error);
