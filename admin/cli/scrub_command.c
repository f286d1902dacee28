#include <inttypes.h>

#include "admin/cli/target.h"
#include "admin/operator/inquiry.h"
#include "admin/operator/progress.h"
#include "admin/output.h"
#include "base/clock.h"
#include "config/values.h"

// How many failure time-outs a round may stand still while the cluster lacks something.
#define STANDSTILL_TIMEOUTS 15

static void print_scrub(const struct cli_call *call, yyjson_val *scrub)
{
    if (cli_flag(call, "json")) {
        output_json_value(scrub);
        return;
    }
    if (json_get_number(scrub, "round") == 0) {
        output_line("No scrub has run yet.");
        return;
    }
    bool is_running = json_get_flag(scrub, "running");
    output_line("Round:         %" PRIu64 ", started at %s", json_get_number(scrub, "round"),
                json_get_text(scrub, "started_at"));
    if (is_running) {
        output_line("Waiting for:   %s", json_get_text(scrub, "waiting_for"));
    } else {
        output_line("Finished:      %s", json_get_text(scrub, "finished_at"));
    }
    output_line("Checked:       %s%s%s",
                config_size_text(json_get_number(scrub, "checked_bytes")).text,
                is_running ? " of " : "",
                is_running ? config_size_text(json_get_number(scrub, "total_bytes")).text : "");
    output_line("Repaired:      %" PRIu64 " blocks", json_get_number(scrub, "repaired_blocks"));
    output_line("Beyond repair: %" PRIu64 " blocks", json_get_number(scrub, "lost_blocks"));
}

struct watch {
    const struct cli_call *call;
    uint32_t round;
    uint64_t patience;
    uint64_t checked_bytes;
    uint64_t moved_at;
};

static bool lacks_data(yyjson_val *status)
{
    yyjson_val *rebuild = yyjson_obj_get(status, "rebuild");
    bool lacks_drives =
        json_get_number(status, "drives_up") < json_get_number(status, "drive_count");
    return json_get_number(status, "shards_serving") < json_get_number(status, "shard_count") ||
           json_get_number(status, "drives_away") > 0 ||
           (lacks_drives && (json_get_number(rebuild, "left_bytes") > 0 ||
                             json_get_number(rebuild, "stranded_bytes") > 0));
}

// A round that somebody starts meanwhile covers ours.
static int judge(void *context, yyjson_val *status, struct error *why)
{
    struct watch *watch = context;
    yyjson_val *scrub = yyjson_obj_get(status, "scrub");
    uint64_t checked_bytes = json_get_number(scrub, "checked_bytes");
    if (checked_bytes != watch->checked_bytes || !lacks_data(status)) {
        watch->checked_bytes = checked_bytes;
        watch->moved_at = clock_now();
    }
    bool is_over =
        json_get_number(scrub, "round") >= watch->round && !json_get_flag(scrub, "running");
    if (!is_over && clock_now() - watch->moved_at < watch->patience) {
        return error_set(why, -EAGAIN, "checked %s of %s; waiting for %s",
                         config_size_text(checked_bytes).text,
                         config_size_text(json_get_number(scrub, "total_bytes")).text,
                         json_get_text(scrub, "waiting_for"));
    }
    print_scrub(watch->call, scrub);
    if (json_get_number(scrub, "lost_blocks") > 0) {
        return error_set(why, -EIO, "%" PRIu64 " blocks are damaged beyond repair",
                         json_get_number(scrub, "lost_blocks"));
    }
    if (lacks_data(status)) {
        return error_set(why, -EIO, "not all could be checked, since the cluster is waiting for %s",
                         json_get_text(status, "waiting_for"));
    }
    return 0;
}

static int start(const struct remote *remote, const struct cli_call *call, struct error *error)
{
    struct watch watch = {
        .call = call,
        .patience = STANDSTILL_TIMEOUTS * MILLISECOND * remote->config->cluster.failure_timeout_ms,
        .moved_at = clock_now(),
    };
    int status =
        inquiry_change(remote, OPERATION_SCRUB_START, json_create(), "round", &watch.round, error);
    if (status != 0 || cli_flag(call, "wait")) {
        return status != 0 ? status : progress_await(remote, judge, &watch, error);
    }
    if (cli_flag(call, "json")) {
        struct json output = json_create();
        json_put_number(output, "round", watch.round);
        output_json(output);
    } else {
        output_line("Round %u has started; `weft scrub status` follows it.", watch.round);
    }
    return 0;
}

static int show(const struct remote *remote, const struct cli_call *call, struct error *error)
{
    yyjson_doc *answer = NULL;
    int status = inquiry_current(remote, &answer, error);
    if (status == 0) {
        print_scrub(call, yyjson_obj_get(yyjson_doc_get_root(answer), "scrub"));
    }
    yyjson_doc_free(answer);
    return status;
}

CLI_DEFINE_RUN(run_start, start)
CLI_DEFINE_RUN(run_status, show)

const struct cli_command command_scrub_start = {
    .name = "scrub start",
    .summary = "Check and repair all stored data",
    .details = "With --wait, the exit code is 1 if something is beyond repair, or could not be\n"
               "checked.",
    .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON, {"wait", NULL, "Wait until it has finished"}},
    .run = run_start,
};

const struct cli_command command_scrub_status = {
    .name = "scrub status",
    .summary = "Show how far the scrub has got, or what the last one found",
    .options = {CLI_OPTIONS_TARGET, CLI_OPTION_JSON},
    .run = run_status,
};
