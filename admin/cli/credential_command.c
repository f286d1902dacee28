#include "admin/cli/commands.h"
#include "admin/operator/credential.h"
#include "admin/output.h"
#include "config/config.h"

static int run(const struct cli_call *call, struct error *error)
{
    struct config *config = NULL;
    struct file_path directory;
    bool made = false;
    int status = config_load(cli_value(call, "config"), &config, error);
    if (status == 0) {
        status = credential_directory(cli_value(call, "credential"), config->cluster.name,
                                      &directory, error);
    }
    if (status == 0) {
        status = credential_ensure(directory.text, config->cluster.name, &made, error);
    }
    if (status == 0) {
        output_line(made ? "Made the credential in %s. Keep a copy: nodes obey no other."
                         : "%s already holds a credential, which is kept.",
                    directory.text);
    }
    config_free(config);
    return status;
}

const struct cli_command command_credential_create = {
    .name = "credential create",
    .summary = "Make the operator's credential, unless there is one",
    .details = "`weft image build` and `weft local up` do this themselves. It is needed only for\n"
               "nodes that you start with `weft node run`.",
    .options = {CLI_OPTION_CONFIG, CLI_OPTION_CREDENTIAL},
    .run = run,
};
