// The commands of this folder. boot/main.c has the table of all.
#pragma once

#include "admin/cli/cli.h"

extern const struct cli_command command_version;
extern const struct cli_command command_config_check;
extern const struct cli_command command_credential_create;
extern const struct cli_command command_image_build;
extern const struct cli_command command_image_serve;
extern const struct cli_command command_cluster_create;
extern const struct cli_command command_fs_check;
extern const struct cli_command command_status;
extern const struct cli_command command_node_list;
extern const struct cli_command command_node_add;
extern const struct cli_command command_node_drain;
extern const struct cli_command command_node_remove;
extern const struct cli_command command_drive_list;
extern const struct cli_command command_drive_add;
extern const struct cli_command command_drive_replace;
extern const struct cli_command command_drive_drain;
extern const struct cli_command command_drive_remove;
extern const struct cli_command command_drive_wipe;
extern const struct cli_command command_scrub_start;
extern const struct cli_command command_scrub_status;
extern const struct cli_command command_local_up;
extern const struct cli_command command_local_down;
extern const struct cli_command command_local_kill;
extern const struct cli_command command_local_start;
extern const struct cli_command command_local_add_node;
extern const struct cli_command command_local_add_drive;

#define CLI_OPTION_CONFIG                                                                          \
    {.name = "config",                                                                             \
     .value = "FILE",                                                                              \
     .help = "The cluster's config",                                                               \
     .variable = "WEFT_CONFIG",                                                                    \
     .required = true}

// Pass its value to credential_directory().
#define CLI_OPTION_CREDENTIAL                                                                      \
    {.name = "credential",                                                                         \
     .value = "DIR",                                                                               \
     .help = "The operator's keys; by default ~/.config/weft/CLUSTER",                             \
     .variable = "WEFT_CREDENTIAL"}
