#include "admin/cli/target.h"

#include <stdarg.h>
#include <stdio.h>

#include "admin/output.h"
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

struct errand {
    const struct cli_call *call;
    cli_job job;
};

static int run_errand(const struct remote *remote, void *argument, struct error *error)
{
    const struct errand *errand = argument;
    return errand->job(remote, errand->call, error);
}

int cli_run_job(const struct cli_call *call, cli_job job, struct error *error)
{
    return cli_run_on_target(call, run_errand, &(struct errand){call, job}, error);
}

int cli_find_node(const struct remote *remote, const char *name, const struct config_node **node,
                  struct error *error)
{
    *node = config_node_named(remote->config, name);
    if (*node == NULL) {
        error_set(error, -ENOENT, "the config has no [node %.64s]", name);
        return -ENOENT;
    }
    return 0;
}

void cli_report(const struct cli_call *call, uint32_t id, const char *state, const char *format,
                ...)
{
    if (cli_flag(call, "json")) {
        struct json output = json_create();
        if (id != 0) {
            json_put_number(output, "id", id);
        }
        json_put_text(output, "state", state);
        output_json(output);
        return;
    }
    char sentence[sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    output_line("%s", sentence);
}
