// How the node and its cluster are doing, for the health port, `weft status` and the console.
#include <stdio.h>

#include "base/clock.h"
#include "boot/life_private.h"
#include "config/values.h"
#include "net/address.h"

#define ASKING_PERIOD_MIN (5 * MILLISECOND)
#define WATCH_PERIOD (1 * SECOND)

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
static const char *awaited(const struct life *life)
{
    const struct node_report *report = &life->survey.report;
    if (life->phase == NODE_STARTING) {
        return "its drives to open";
    }
    if (report->obstacle.message[0] != '\0') {
        return "the operator, because ";
    }
    return report->has_cluster ? "`weft cluster create` to finish; run it again if it has stopped"
                               : "`weft cluster create`";
}

struct node_health life_health(struct admin_node *admin)
{
    struct life *life = life_of(admin);
    struct node_health health = {.phase = life->phase, .health = CLUSTER_UNAVAILABLE};
    if (life->phase != NODE_RUNNING) {
        (void)snprintf(health.waiting_for, sizeof health.waiting_for, "%s%s", awaited(life),
                       life->phase != NODE_STARTING ? life->survey.report.obstacle.message : "");
        return health;
    }
    health.status = current_status(life);
    health.health = health.status->health;
    health.failures_tolerated = health.status->failures_tolerated;
    (void)snprintf(health.waiting_for, sizeof health.waiting_for, "%s", health.status->waiting_for);
    return health;
}

void life_show_drives(const struct life *life, const struct survey *before)
{
    const struct node_report *report = &life->survey.report;
    for (uint32_t i = 0; i < report->device_count; i++) {
        const struct block_device *device = report->devices[i];
        const char *description = report->inspections[i].description;
        if (before->report.inspections == NULL ||
            strcmp(before->report.inspections[i].description, description) != 0) {
            console_print(life->options.console, "drive %s (%s%s%s) %s", device->name,
                          config_size_text(device->size_bytes).text,
                          device->serial[0] != '\0' ? ", serial " : "", device->serial,
                          description);
        }
    }
}

struct line {
    char text[2 * STATUS_WAITING_BYTES];
};

static struct line describe(const struct life *life, const struct node_health *health)
{
    const struct life_options *options = &life->options;
    struct line line;
    (void)snprintf(
        line.text, sizeof line.text,
        "%s at %s: %s, %u of %u drives in use, health %s, failures tolerated %u%s%s",
        options->self->name, net_ip_text(options->self->address).text,
        node_phase_name(health->phase), health->phase == NODE_RUNNING ? life->node->drive_count : 0,
        options->device_count, cluster_health_name(health->health), health->failures_tolerated,
        health->waiting_for[0] != '\0' ? "; waiting for " : "", health->waiting_for);
    return line;
}

void life_watch(void *argument)
{
    struct life *life = argument;
    struct line shown = {""};
    for (;;) {
        struct node_health health = life_health(&life->admin);
        struct line line = describe(life, &health);
        if (strcmp(line.text, shown.text) != 0) {
            console_print(life->options.console, "%s", line.text);
            shown = line;
        }
        if (life->phase == NODE_RUNNING) {
            fiber_sleep(health.health == CLUSTER_HEALTHY ? WATCH_PERIOD : WATCH_PERIOD / 4);
        } else {
            waitlist_wait(&life->phase_changed);
        }
    }
}
