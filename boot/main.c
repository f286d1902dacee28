#include "admin/cli/commands.h"
#include "boot/appliance/appliance.h"
#include "boot/hosted.h"

// In the order in which `weft --help` lists them.
// clang-format off
static const struct cli_command *const commands[] = {
    &command_config_check,
    &command_credential_create,
    &command_image_build,
    &command_image_serve,
    &command_cluster_create,
    &command_status,
    &command_fs_check,
    &command_node_list,
    &command_node_add,
    &command_node_drain,
    &command_node_remove,
    &command_node_run,
    &command_drive_list,
    &command_drive_add,
    &command_drive_replace,
    &command_drive_drain,
    &command_drive_remove,
    &command_drive_wipe,
    &command_scrub_start,
    &command_scrub_status,
    &command_local_up,
    &command_local_down,
    &command_local_kill,
    &command_local_start,
    &command_local_add_node,
    &command_local_add_drive,
    &command_version,
};
// clang-format on

int main(int argument_count, char **arguments)
{
    if (argument_count > 0 && appliance_is_init(arguments[0])) {
        appliance_main();
    }
    return cli_main(commands, ARRAY_LENGTH(commands), argument_count, arguments);
}
