#include "admin/cli/commands.h"
#include "admin/output.h"
#include "admin/version.h"

static int run(const struct cli_call *call, struct error *error)
{
    if (cli_flag(call, "json")) {
        struct json root = json_create();
        json_put_text(root, "version", WEFT_VERSION);
        output_json(root);
    } else {
        output_line("weft %s", WEFT_VERSION);
    }
    return 0;
}

const struct cli_command command_version = {
    .name = "version",
    .summary = "Show this program's version",
    .options = {CLI_OPTION_JSON},
    .run = run,
};
