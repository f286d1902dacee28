#include "admin/cli/target.h"

#include "kernel_glue/netlink.h"

int cli_run_on_target(const struct cli_call *call, remote_job job, void *argument,
                      struct error *error)
{
    struct config *config = NULL;
    struct file_path credential;
    int status = config_load(cli_value(call, "config"), &config, error);
    if (status == 0) {
        status = credential_directory(cli_value(call, "credential"), config->cluster.name,
                                      &credential, error);
    }
    if (status == 0 && cli_value(call, "netns") != NULL) {
        status = netlink_enter_namespace(cli_value(call, "netns"), error);
    }
    if (status == 0) {
        status = remote_run(config, credential.text, job, argument, error);
    }
    config_free(config);
    return status;
}
