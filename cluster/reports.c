// What the node's cores say of their shards and drives, filed on core 0 for the next heartbeat.
#include <stdio.h>

#include "base/memory.h"
#include "cluster/member_private.h"

struct posted_report {
    struct member *member;
    struct shard_report report;
    void (*file)(struct member *member, struct shard_report *into, const struct shard_report *from);
};

// Returns NULL if the epoch is over.
static struct shard_report *find_report(struct member *member, uint32_t shard, uint32_t epoch)
{
    const struct cluster_map *map = member_map(member);
    if (shard >= map->shard_count || map->shards[shard].epoch != epoch) {
        return NULL;
    }
    for (uint32_t i = 0; i < member->report_count; i++) {
        if (member->reports[i].shard == shard) {
            return &member->reports[i];
        }
    }
    member->reports =
        memory_resize(member->reports, member->report_count + 1, sizeof *member->reports);
    member->reports[member->report_count] = (struct shard_report){.shard = shard, .epoch = epoch};
    return &member->reports[member->report_count++];
}

static void receive_report(void *argument)
{
    struct posted_report *posted = argument;
    struct shard_report *into =
        find_report(posted->member, posted->report.shard, posted->report.epoch);
    if (into != NULL) {
        posted->file(posted->member, into, &posted->report);
    }
    free(posted);
}

static void post_report(struct cluster_view *view, struct posted_report *posted)
{
    posted->member = view_member(view);
    core_post(posted->member->first_core, receive_report, memory_duplicate(posted, sizeof *posted));
}

static void file_state(struct member *member, struct shard_report *into,
                       const struct shard_report *from)
{
    if (into->serving != from->serving) {
        member_post_news(member);
    }
    into->serving = from->serving;
    memcpy(into->waiting_for, from->waiting_for, sizeof into->waiting_for);
}

void cluster_view_report_shard(struct cluster_view *view, uint32_t shard, uint32_t epoch,
                               const char *waiting_for)
{
    struct posted_report posted = {
        .report = {.shard = shard, .epoch = epoch, .serving = waiting_for == NULL},
        .file = file_state,
    };
    if (waiting_for != NULL) {
        snprintf(posted.report.waiting_for, HEARTBEAT_WAITING_BYTES, "%s", waiting_for);
    }
    post_report(view, &posted);
}

static void file_protection(struct member *member, struct shard_report *into,
                            const struct shard_report *from)
{
    into->protection = from->protection;
    into->edition = ++member->report_edition;
}

void cluster_view_report_protection(struct cluster_view *view, uint32_t shard, uint32_t epoch,
                                    const struct shard_protection *protection)
{
    struct shard_report report = {.shard = shard, .epoch = epoch, .protection = *protection};
    post_report(view, &(struct posted_report){.report = report, .file = file_protection});
}

static void file_scrub(struct member *member, struct shard_report *into,
                       const struct shard_report *from)
{
    into->scrub = from->scrub;
    into->edition = ++member->report_edition;
}

void cluster_view_report_scrub(struct cluster_view *view, uint32_t shard, uint32_t epoch,
                               const struct shard_scrub *scrub)
{
    struct shard_report report = {.shard = shard, .epoch = epoch, .scrub = *scrub};
    post_report(view, &(struct posted_report){.report = report, .file = file_scrub});
}
