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

// ---- Drives

struct drive_news {
    struct member *member;
    struct local_drive drive;
};

struct posted_scrub {
    struct member *member;
    struct shard_scrub scrub;
};

static struct local_drive *find_drive(struct member *member, uint32_t id)
{
    for (uint32_t i = 0; i < member->drive_count; i++) {
        if (member->drives[i].id == id) {
            return &member->drives[i];
        }
    }
    return NULL;
}

static void post_drive_news(struct member *member, fiber_function file, struct local_drive drive)
{
    struct drive_news news = {member, drive};
    // Posting from core 0 would let a later member_remove_drive() overtake it.
    if (core_current() == member->first_core) {
        file(memory_duplicate(&news, sizeof news));
    } else {
        core_post(member->first_core, file, memory_duplicate(&news, sizeof news));
    }
}

static void file_drive(void *argument)
{
    struct drive_news *news = argument;
    struct member *member = news->member;
    struct local_drive *drive = find_drive(member, news->drive.id);
    if (drive == NULL) {
        member->drives = memory_resize(member->drives, member->drive_count + 1, sizeof *drive);
        drive = &member->drives[member->drive_count++];
    }
    *drive = news->drive;
    member_post_news(member);
    free(news);
}

void member_add_drive(struct member *member, struct member_drive drive)
{
    post_drive_news(member, file_drive, (struct local_drive){.id = drive.id, .store = drive.store});
}

void member_drop_drive(struct member *member, uint32_t drive)
{
    post_drive_news(member, file_drive, (struct local_drive){.id = drive});
}

static void forget_drive(void *argument)
{
    struct drive_news *news = argument;
    struct member *member = news->member;
    struct local_drive *drive = find_drive(member, news->drive.id);
    if (drive != NULL && drive->store != NULL) {
        *drive = member->drives[--member->drive_count];
        member_post_news(member);
    }
}

void member_remove_drive(struct member *member, uint32_t drive)
{
    core_call(member->first_core, forget_drive, &(struct drive_news){member, {.id = drive}});
}

static void file_slowness(void *argument)
{
    struct drive_news *news = argument;
    struct local_drive *drive = find_drive(news->member, news->drive.id);
    if (drive != NULL && drive->slow != news->drive.slow) {
        drive->slow = news->drive.slow;
        member_post_news(news->member);
    }
    free(news);
}

void member_set_drive_slow(struct member *member, uint32_t drive, bool slow)
{
    post_drive_news(member, file_slowness, (struct local_drive){.id = drive, .slow = slow});
}

static void file_node_scrub(void *argument)
{
    struct posted_scrub *posted = argument;
    posted->member->scrub = posted->scrub;
    posted->member->report_edition++;
    free(posted);
}

void member_report_scrub(struct member *member, const struct shard_scrub *scrub)
{
    struct posted_scrub posted = {member, *scrub};
    core_post(member->first_core, file_node_scrub, memory_duplicate(&posted, sizeof posted));
}

// ---- Into the heartbeat

static void list_drives(const struct member *member, struct heartbeat *heartbeat)
{
    heartbeat->drives = memory_zeroed(member->drive_count, sizeof *heartbeat->drives);
    heartbeat->drive_count = member->drive_count;
    for (uint32_t i = 0; i < member->drive_count; i++) {
        const struct local_drive *drive = &member->drives[i];
        heartbeat->drives[i] = (struct heartbeat_drive){
            .id = drive->id,
            .usage =
                drive->store != NULL ? chunk_store_usage(drive->store) : (struct chunk_usage){0},
            .failed = drive->store == NULL,
            .slow = drive->slow,
        };
    }
}

static void list_shards(const struct member *member, struct heartbeat *heartbeat)
{
    heartbeat->serving = memory_zeroed(member->report_count, sizeof *heartbeat->serving);
    for (uint32_t i = 0; i < member->report_count; i++) {
        const struct shard_report *report = &member->reports[i];
        if (report->serving) {
            heartbeat->serving[heartbeat->serving_count++] =
                (struct heartbeat_shard){report->shard, report->epoch};
        } else if (heartbeat->waiting_for[0] == '\0') {
            heartbeat->waiting_shard = report->shard;
            memcpy(heartbeat->waiting_for, report->waiting_for, HEARTBEAT_WAITING_BYTES);
        }
    }
}

void reports_fill_in(const struct member *member, uint32_t leader, struct heartbeat *heartbeat)
{
    list_drives(member, heartbeat);
    list_shards(member, heartbeat);
    heartbeat->reports_since = leader == member->reports_holder ? member->reports_held : 0;
    heartbeat->reports_until = member->report_edition;
    if (heartbeat->reports_since == heartbeat->reports_until) {
        return;
    }
    heartbeat->scrub = member->scrub;
    heartbeat->reports = memory_zeroed(member->report_count, sizeof *heartbeat->reports);
    for (uint32_t i = 0; i < member->report_count; i++) {
        const struct shard_report *report = &member->reports[i];
        if (report->edition > heartbeat->reports_since) {
            heartbeat->reports[heartbeat->report_count++] = (struct heartbeat_report){
                report->shard, report->epoch, report->protection, report->scrub};
        }
    }
}
