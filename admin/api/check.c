#include "admin/api/check.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/sync.h"
#include "fs/client/check.h"

#define ANSWER_DELAY SECOND
#define ABANDONED_AFTER (30 * SECOND)

// Programs that read JSON keep this many bits of a number.
#define ID_LIMIT ((uint64_t)1 << 53)

// A node has one, which serves for each check in turn.
struct check_job {
    struct fs_client *client;
    uint64_t id;
    uint64_t asked_at;
    bool is_running;
    struct waitlist ended;
    int status;
    struct error error;
    struct fs_check check;
};

static void watch(void *argument)
{
    struct check_job *job = argument;

    while (job->is_running) {
        job->check.is_cancelled = clock_now() > job->asked_at + ABANDONED_AFTER;
        waitlist_wait_until(&job->ended, clock_now() + ANSWER_DELAY);
    }
}

static void run(void *argument)
{
    struct check_job *job = argument;

    job->status = fs_check_run(job->client, &job->check, &job->error);
    job->is_running = false;
    waitlist_wake_all(&job->ended);
}

static void start(struct check_job *job, struct fs_client *client)
{
    memset(&job->check, 0, sizeof job->check);
    job->client = client;
    job->id = 1 + random_below(random_of_core(), ID_LIMIT - 1);
    job->is_running = true;
    fiber_spawn(run, job);
    fiber_spawn(watch, job);
}

static void put_fault(struct json object, const struct check_fault *fault)
{
    json_put_text(object, "kind", check_kind_name(fault->kind));
    json_put_number(object, "shard", fault->shard);
    json_put_number(object, "filesystem", fault->file.filesystem);
    json_put_number(object, "inode", fault->file.inode);
    json_put_text(object, "text", fault->text);
}

static void put_report(struct json output, const struct check_report *report)
{
    json_put_number(output, "fault_count", check_fault_count(&report->totals));
    struct json counts = json_put_object(output, "counts");
    for (enum check_count count = 0; count < CHECK_COUNT_END; count++) {
        json_put_number(counts, check_count_name(count), report->totals.counts[count]);
    }
    struct json kinds = json_put_object(output, "faults_by_kind");
    for (enum check_kind kind = 0; kind < CHECK_KIND_END; kind++) {
        if (report->totals.faults[kind] > 0) {
            json_put_number(kinds, check_kind_name(kind), report->totals.faults[kind]);
        }
    }
    struct json faults = json_put_array(output, "faults");
    for (size_t i = 0; i < report->totals.listed; i++) {
        put_fault(json_append_object(faults), &report->faults[i]);
    }
}

static int answer(struct operation_call *call, const struct check_job *job, uint64_t id)
{
    const struct fs_check *check = &job->check;

    if (id != job->id) {
        return error_set(&call->error, -EINVAL, "\"id\" is not that of this node's last check");
    }
    if (!job->is_running && job->status != 0) {
        call->error = job->error;
        return job->status;
    }
    json_put_number(call->output, "id", job->id);
    json_put_flag(call->output, "finished", !job->is_running);
    json_put_number(call->output, "round", check->round);
    json_put_number(call->output, "shard_count", check->shard_count);
    if (job->is_running) {
        json_put_text(call->output, "phase", check_phase_name(check->phase));
        json_put_number(call->output, "shards_done", check->shards_done);
        json_put_number(call->output, "records_read", check->records_read);
    } else {
        put_report(call->output, &check->report);
    }
    return 0;
}

int check_operation_run(struct operation_call *call)
{
    struct admin_node *node = call->node;
    struct fs_client *client = node->client(node);
    uint64_t id = json_get_number(call->input, "id");

    if (client == NULL) {
        return error_set(&call->error, -EAGAIN, "it is not running; see `weft status`");
    }
    if (node->check == NULL) {
        node->check = MEMORY_NEW(struct check_job);
    }
    struct check_job *job = node->check;
    if (id == 0 && !job->is_running) {
        start(job, client);
    }
    id = id != 0 ? id : job->id;
    job->asked_at = clock_now();
    if (id == job->id && job->is_running) {
        waitlist_wait_until(&job->ended, clock_now() + ANSWER_DELAY);
    }
    return answer(call, job, id);
}
