// How the node and its cluster are doing, for the health port, `weft status` and the console.
#include <stdio.h>

#include "admin/api/status.h"
#include "base/clock.h"
#include "boot/life_private.h"
#include "net/address.h"

#define ASKING_PERIOD_MIN (5 * MILLISECOND)
#define WATCH_PERIOD (1 * SECOND)
#define PROGRESS_PERIOD (5 * SECOND)

// The answer is never older than the question. Anyone may ask for health, so callers that wait
// together share one, and the leader hears from a node only so often.
static const struct cluster_status *current_status(struct life *life)
{
    uint64_t wanted_at = clock_now();
    mutex_lock(&life->asking);
    if (life->status_asked_at <= wanted_at) {
        uint64_t since = clock_now() - life->status_asked_at;
        if (since < ASKING_PERIOD_MIN) {
            fiber_sleep(ASKING_PERIOD_MIN - since);
        }
        uint64_t asked_at = clock_now();
        struct cluster_status fresh;
        cluster_status_get(life->node->cores[0].view, &fresh);
        if (life->status_asked_at != 0) {
            cluster_status_release(&life->status);
        }
        life->status = fresh;
        life->status_asked_at = asked_at;
    }
    mutex_unlock(&life->asking);
    return &life->status;
}

// In words that follow "waiting for".
static void explain_wait(const struct life *life, char *text, size_t size)
{
    const struct node_report *report = &life->survey.report;
    const char *name = life->options.self->name;
    if (life->phase == NODE_STARTING) {
        (void)snprintf(text, size, "its drives to open");
    } else if (life->phase == NODE_REMOVED) {
        (void)snprintf(text, size,
                       "nothing, since it has been removed from the cluster; to use it again, run "
                       "`weft drive wipe` on each drive and then `weft node add %s`",
                       name);
    } else if (report->obstacle.message[0] != '\0') {
        (void)snprintf(text, size, "the operator, because %s", report->obstacle.message);
    } else if (report->has_cluster) {
        (void)snprintf(text, size,
                       "`weft cluster create` or `weft node add %s` to finish; run it again if it "
                       "has stopped",
                       name);
    } else {
        (void)snprintf(text, size,
                       "`weft cluster create`, or `weft node add %s` if the cluster exists", name);
    }
}

struct node_health life_health(struct admin_node *admin)
{
    struct life *life = life_of(admin);
    struct node_health health = {.phase = life->phase, .health = CLUSTER_UNAVAILABLE};
    if (life->phase != NODE_RUNNING) {
        explain_wait(life, health.waiting_for, sizeof health.waiting_for);
        return health;
    }
    health.status = current_status(life);
    health.health = health.status->health;
    health.failures_tolerated = health.status->failures_tolerated;
    (void)snprintf(health.waiting_for, sizeof health.waiting_for, "%s", health.status->waiting_for);
    return health;
}

struct line {
    char text[2 * STATUS_WAITING_BYTES];
};

// What the console shows now.
struct display {
    struct line node;
    struct line drives;
    struct line rebuild;
    uint64_t rebuild_shown_at; // 0 while there is nothing to move, so that a start shows at once
};

static struct line describe_node(const struct life *life, const struct node_health *health)
{
    const struct config_node *self = life->options.self;
    struct line line;
    (void)snprintf(line.text, sizeof line.text,
                   "%s at %s: %s, health %s, failures tolerated %u%s%s", self->name,
                   net_ip_text(self->address).text, node_phase_name(health->phase),
                   cluster_health_name(health->health), health->failures_tolerated,
                   health->waiting_for[0] != '\0' ? "; waiting for " : "", health->waiting_for);
    return line;
}

static struct line describe_drives(const struct cluster_status *status)
{
    struct line line = {""};
    size_t length = 0;
    for (uint32_t id = 1; id <= status->map->drive_count && length < sizeof line.text; id++) {
        const struct map_drive *drive = map_drive(status->map, id);
        if (drive->node == status->node && drive->state != MAP_DRIVE_REMOVED) {
            length += (size_t)snprintf(line.text + length, sizeof line.text - length, "%s%u %s",
                                       length == 0 ? "drives: " : ", ", id,
                                       status_drive_state(status->map, id));
        }
    }
    return line;
}

static struct line describe_rebuild(const struct cluster_status *status)
{
    struct status_text words = status_describe_rebuild(&status->rebuild);
    struct line line;
    (void)snprintf(line.text, sizeof line.text, "rebuild: %s",
                   words.text[0] != '\0' ? words.text : "nothing to move");
    return line;
}

// Returns whether the line was new.
static bool show(const struct life *life, struct line *shown, struct line line)
{
    bool is_new = strcmp(line.text, shown->text) != 0;
    if (is_new) {
        console_print(life->options.console, "%s", line.text);
        *shown = line;
    }
    return is_new;
}

void life_watch(void *argument)
{
    struct life *life = argument;
    struct display display = {0};
    for (;;) {
        struct node_health health = life_health(&life->admin);
        show(life, &display.node, describe_node(life, &health));
        if (health.status != NULL && health.status->leader != 0) {
            show(life, &display.drives, describe_drives(health.status));
            bool is_due = display.rebuild_shown_at == 0 ||
                          clock_now() - display.rebuild_shown_at >= PROGRESS_PERIOD;
            if (is_due && show(life, &display.rebuild, describe_rebuild(health.status))) {
                bool is_idle = status_describe_rebuild(&health.status->rebuild).text[0] == '\0';
                display.rebuild_shown_at = is_idle ? 0 : clock_now();
            }
        }
        if (health.phase == NODE_RUNNING) {
            fiber_sleep(health.health == CLUSTER_HEALTHY ? WATCH_PERIOD : WATCH_PERIOD / 4);
        } else {
            waitlist_wait(&life->phase_changed);
        }
    }
}
