#include "admin/cli/commands.h"

static const struct cli_command *const commands[] = {
    &command_config_check,
    &command_version,
};

int main(int argument_count, char **arguments)
{
    return cli_main(commands, ARRAY_LENGTH(commands), argument_count, arguments);
}
