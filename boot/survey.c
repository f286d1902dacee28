#include "boot/survey.h"

#include <string.h>

#include "base/memory.h"
#include "base/sync.h"

enum ownership {
    OWNED,
    HALF_OWNED, // a claim was cut short before the identity was stored
    NOT_OWNED,
};

// The drives that one node of one cluster claimed.
struct group {
    struct drive *drives;
    uint32_t drive_count;
    struct node_state *state;
    struct identity identity;
    enum ownership ownership;
    struct error why_not;
};

struct look {
    const struct node_bay *bay;
    struct drive drive;
    bool is_open;
};

static void look_at(void *argument)
{
    struct look *look = argument;
    if (look->bay->inspection.state == DRIVE_CLAIMED) {
        struct error error;
        look->is_open = drive_open(look->bay->device, &look->drive, &error) == 0;
        if (!look->is_open) {
            log_error("%s", error.message);
        }
    }
}

static bool same_cluster(const struct drive *a, const struct drive *b)
{
    return memcmp(a->label.identity.cluster_id, b->label.identity.cluster_id, DRIVE_ID_BYTES) == 0;
}

static bool same_owner(const struct drive *a, const struct drive *b)
{
    return a->label.identity.node_id == b->label.identity.node_id && same_cluster(a, b);
}

// Moves the first look's drive, and all that have the same owner, into a group.
static struct group gather(struct look *looks, uint32_t count)
{
    struct group group = {.drives = memory_zeroed(count, sizeof(struct drive))};
    for (struct look *look = looks; look < looks + count; look++) {
        if (look->is_open && same_owner(&look->drive, &looks->drive)) {
            group.drives[group.drive_count++] = look->drive;
            look->is_open = false;
        }
    }
    return group;
}

static int check_no_copies(const struct group *group, struct error *error)
{
    for (const struct drive *a = group->drives; a < group->drives + group->drive_count; a++) {
        for (const struct drive *b = group->drives; b < a; b++) {
            if (a->label.identity.drive_id == b->label.identity.drive_id) {
                return error_set(error, -EEXIST, "it and drive %s have the same label",
                                 (b == group->drives ? a : b)->device->name);
            }
        }
    }
    return 0;
}

static int check_certificate(const struct life_options *options, const struct group *group,
                             struct error *error)
{
    struct tls_subject subject;
    if (tls_certificate_verify(&group->identity.certificate, &options->authority, &subject,
                               error) != 0) {
        return error_set(error, -EKEYREJECTED,
                         "it belongs to a cluster that was made with another credential");
    }
    if (strcmp(subject.identity.name, options->self->name) != 0) {
        return error_set(error, -EINVAL, "it belongs to node %s", subject.identity.name);
    }
    return 0;
}

static enum ownership judge(const struct life_options *options, struct group *group)
{
    if (check_no_copies(group, &group->why_not) != 0) {
        return NOT_OWNED;
    }
    group->state = node_state_open(group->drives, group->drive_count);
    int status = identity_load(group->state, &group->identity, &group->why_not);
    if (status == -ENOENT) {
        return HALF_OWNED;
    }
    if (status != 0 || check_certificate(options, group, &group->why_not) != 0) {
        return NOT_OWNED;
    }
    return OWNED;
}

static void release_group(struct group *group)
{
    if (group->state != NULL) {
        node_state_close(group->state);
    }
    free(group->drives);
}

// Returns the node's own group, or NULL. Where that is not clear, the node is stuck.
static struct group *choose(struct group *groups, uint32_t count, struct node_report *report)
{
    struct group *owned = NULL;
    const struct group *alien = NULL;
    for (struct group *group = groups; group < groups + count; group++) {
        if (group->ownership == OWNED && owned != NULL &&
            !same_cluster(group->drives, owned->drives)) {
            report->phase = NODE_STUCK;
            error_set(&report->obstacle, -EEXIST,
                      "drives %s and %s are this node's in two different clusters; take one out",
                      owned->drives->device->name, group->drives->device->name);
            return NULL;
        }
        // A node that replaces another takes its name, and a higher id.
        if (group->ownership == OWNED &&
            (owned == NULL ||
             group->drives->label.identity.node_id > owned->drives->label.identity.node_id)) {
            owned = group;
        }
        alien = group->ownership == NOT_OWNED ? group : alien;
    }
    if (owned != NULL) {
        report->phase = NODE_CLAIMED;
        return owned;
    }
    if (alien != NULL) {
        report->phase = NODE_STUCK;
        error_set(&report->obstacle, -EEXIST,
                  "drive %s cannot be used: %s; take it out, or see `weft drive wipe`",
                  alien->drives->device->name, alien->why_not.message);
        return NULL;
    }
    return count > 0 ? groups : NULL;
}

static bool is_own(const struct survey *survey, const struct block_device *device)
{
    for (uint32_t i = 0; i < survey->own_count; i++) {
        if (survey->drives[i].device == device) {
            return true;
        }
    }
    return false;
}

// A cluster takes all of a new node's drives, and only if none can hold anything.
static void find_obstacle(const struct bays *bays, struct survey *survey)
{
    struct node_report *report = &survey->report;
    if (bays->trouble.message[0] != '\0' || bays->count == 0) {
        error_set(&report->obstacle, -ENODEV, "%s",
                  bays->trouble.message[0] != '\0' ? bays->trouble.message : "it has no drives");
        return;
    }
    for (const struct node_bay *bay = bays->items; bay < bays->items + bays->count; bay++) {
        enum drive_state state = bay->inspection.state;
        if (state != DRIVE_BLANK && state != DRIVE_HALF_CLAIMED && !is_own(survey, bay->device)) {
            error_set(&report->obstacle, -EEXIST,
                      "drive %s is not blank: it %s; take it out, or see `weft drive wipe`",
                      bay->device->name, bay->inspection.description);
            return;
        }
    }
}

static void adopt(struct survey *survey, struct group *group)
{
    survey->report.has_cluster = true;
    memcpy(survey->report.cluster_id, group->drives->label.identity.cluster_id, MAP_ID_BYTES);
    survey->report.id = group->drives->label.identity.node_id;
    survey->identity = group->identity;
    survey->drives = group->drives;
    survey->own_count = survey->drive_count = group->drive_count;
    survey->state = group->state;
    *group = (struct group){0};
}

// Of a drive and its copy, there is no telling which has the later data.
static bool has_copy(const struct bays *bays, const struct drive *drive)
{
    for (const struct node_bay *bay = bays->items; bay < bays->items + bays->count; bay++) {
        if (bay->device != drive->device && bay->inspection.state == DRIVE_CLAIMED &&
            memcmp(bay->inspection.label.identity.uuid, drive->label.identity.uuid,
                   DRIVE_ID_BYTES) == 0) {
            return true;
        }
    }
    return false;
}

static void invite(struct survey *survey, const struct bays *bays, const struct group *group)
{
    for (const struct drive *drive = group->drives; drive < group->drives + group->drive_count;
         drive++) {
        if (same_cluster(drive, survey->drives) && !has_copy(bays, drive)) {
            survey->drives = memory_resize(survey->drives, survey->drive_count + 1, sizeof *drive);
            survey->drives[survey->drive_count++] = *drive;
        }
    }
}

void survey_take(const struct life_options *options, const struct bays *bays, struct survey *survey)
{
    uint32_t count = bays->count;
    *survey =
        (struct survey){.report = {.phase = NODE_UNCLAIMED, .core_count = options->core_count}};
    struct look *looks = memory_zeroed(count, sizeof *looks);
    for (uint32_t i = 0; i < count; i++) {
        looks[i].bay = &bays->items[i];
    }
    fiber_for_each(look_at, looks, count, sizeof *looks);

    struct group *groups = memory_zeroed(count, sizeof *groups);
    uint32_t group_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (looks[i].is_open) {
            struct group *group = &groups[group_count++];
            *group = gather(&looks[i], count - i);
            group->ownership = judge(options, group);
        }
    }
    struct group *own = choose(groups, group_count, &survey->report);
    if (own != NULL) {
        adopt(survey, own);
    }
    if (survey->report.phase != NODE_STUCK && survey->identity.stage == IDENTITY_CLAIMED) {
        find_obstacle(bays, survey);
    }
    for (uint32_t i = 0; i < group_count; i++) {
        if (own != NULL && &groups[i] != own) {
            invite(survey, bays, &groups[i]);
        }
        release_group(&groups[i]);
    }
    free(groups);
    free(looks);
}

void survey_close(struct survey *survey)
{
    if (survey->state != NULL) {
        node_state_close(survey->state);
    }
    free(survey->drives);
    survey->state = NULL;
    survey->drives = NULL;
    survey->own_count = survey->drive_count = 0;
}
