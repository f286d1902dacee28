#include "admin/operator/progress.h"

#include "admin/operator/inquiry.h"
#include "admin/output.h"
#include "base/clock.h"
#include "base/fiber.h"

#define PAUSE_MIN (50 * MILLISECOND)
#define PAUSE_MAX (2 * SECOND)
#define TELLING_PERIOD (2 * SECOND)
#define LEADERLESS_PATIENCE (60 * SECOND)

// Shards survey their data this many failure time-outs after the drives have changed, and space is
// reported each second. Until then, no work to do proves nothing.
#define SURVEY_DELAY_TIMEOUTS 4
#define REPORT_DELAY SECOND

int progress_await(const struct remote *remote, progress_judge judge, void *context,
                   struct error *error)
{
    uint64_t begun_at = clock_now();
    uint64_t told_at = begun_at;
    uint64_t heard_at = begun_at;
    struct error told = {""};
    for (;;) {
        yyjson_doc *answer = NULL;
        int status = inquiry_current(remote, &answer, error);
        uint64_t now = clock_now();
        if (status == 0) {
            heard_at = now;
            status = judge(context, yyjson_doc_get_root(answer), error);
            yyjson_doc_free(answer);
            if (status != -EAGAIN) {
                return status;
            }
        } else if (now - heard_at > LEADERLESS_PATIENCE) {
            return status;
        }
        if (now - told_at >= TELLING_PERIOD && strcmp(told.message, error->message) != 0) {
            output_note("%s", error->message);
            told = *error;
            told_at = now;
        }
        fiber_sleep(min_u64(PAUSE_MIN + (now - begun_at) / 16, PAUSE_MAX));
    }
}

static int tell_rebuild(yyjson_val *status, struct error *why)
{
    const char *summary = json_get_text(yyjson_obj_get(status, "rebuild"), "summary");
    const char *awaited = json_get_text(status, "waiting_for");
    if (summary[0] != '\0') {
        return error_set(why, -EAGAIN, "%s", summary);
    }
    return error_set(why, -EAGAIN, "waiting for %s",
                     awaited[0] != '\0' ? awaited : "the shards to survey their data");
}

struct balance {
    uint64_t busy_at;
    uint64_t quiet_time;
};

static int judge_balance(void *context, yyjson_val *status, struct error *why)
{
    struct balance *balance = context;
    yyjson_val *rebuild = yyjson_obj_get(status, "rebuild");
    if (json_get_number(rebuild, "left_bytes") > 0 ||
        json_get_number(rebuild, "balance_bytes") > 0 ||
        json_get_number(rebuild, "shards_moving") > 0 ||
        json_get_number(status, "shards_serving") < json_get_number(status, "shard_count")) {
        balance->busy_at = clock_now();
    }
    return clock_now() - balance->busy_at >= balance->quiet_time ? 0 : tell_rebuild(status, why);
}

int progress_await_balance(const struct remote *remote, struct error *error)
{
    uint64_t failure_timeout = remote->config->cluster.failure_timeout_ms * MILLISECOND;
    struct balance balance = {clock_now(), SURVEY_DELAY_TIMEOUTS * failure_timeout + REPORT_DELAY};
    return progress_await(remote, judge_balance, &balance, error);
}

static int judge_removal(yyjson_val *status, yyjson_val *leaver, struct error *why)
{
    if (leaver == NULL) {
        return 0;
    }
    if (!json_get_flag(leaver, "leaving")) {
        return error_set(why, -ECANCELED, "the removal has been cancelled");
    }
    return tell_rebuild(status, why);
}

static int judge_node(void *id, yyjson_val *status, struct error *why)
{
    return judge_removal(status, inquiry_node(status, *(const uint32_t *)id), why);
}

static int judge_drive(void *id, yyjson_val *status, struct error *why)
{
    return judge_removal(status, inquiry_drive(status, *(const uint32_t *)id, NULL), why);
}

int progress_await_node_removal(const struct remote *remote, uint32_t id, struct error *error)
{
    return progress_await(remote, judge_node, &id, error);
}

int progress_await_drive_removal(const struct remote *remote, uint32_t id, struct error *error)
{
    return progress_await(remote, judge_drive, &id, error);
}
