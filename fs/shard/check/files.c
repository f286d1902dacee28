#include "fs/shard/check/files.h"

#include <inttypes.h>

#include "fs/shard/check/entries.h"
#include "fs/shard/check/pass.h"
#include "fs/shard/check/space.h"
#include "fs/shard/data/extent_map.h"
#include "fs/shard/names/inode.h"

// An inode's records follow its own, so one pass adds them up.
struct sums {
    bool is_open;
    struct fs_handle file;
    struct inode inode; // as it was when the sums began
    uint64_t damaged;   // of the pass, at that time
    uint64_t entries;
    uint64_t subdirectories;
    uint64_t used_bytes;
    uint64_t extents_end;
};

struct file_pass {
    struct pass pass;
    struct sums sums;
};

// One record, in the transaction that looks at it.
struct visit {
    struct census *census;
    struct operation *operation;
    struct sums *sums;
    struct fs_handle file;
    bool exists;
    struct inode inode;
};

static void compare_sums(struct census *census, const struct sums *sums)
{
    const struct fs_attributes *attributes = &sums->inode.attributes;

    if (sums->entries != sums->inode.entry_count) {
        census_fault(census, CHECK_KIND_ENTRY_COUNT, sums->file,
                     "it counts %" PRIu64 " entries, and has %" PRIu64, sums->inode.entry_count,
                     sums->entries);
    }
    if (attributes->type == FS_TYPE_DIRECTORY && attributes->links != 2 + sums->subdirectories) {
        census_fault(census, CHECK_KIND_LINK_COUNT, sums->file,
                     "it counts %u links, and has %" PRIu64 " subdirectories", attributes->links,
                     sums->subdirectories);
    }
    if (sums->used_bytes != attributes->used_bytes) {
        census_fault(census, CHECK_KIND_USED_BYTES, sums->file,
                     "it counts %" PRIu64 " bytes, and its extents hold %" PRIu64,
                     attributes->used_bytes, sums->used_bytes);
    }
}

static int close_sums(struct operation *operation, void *argument)
{
    struct file_pass *files = argument;
    struct census *census = files->pass.census;
    struct sums *sums = &files->sums;
    struct check_totals before = census->report.totals;
    struct inode now;

    if (!sums->is_open || sums->damaged != files->pass.damaged) {
        sums->is_open = false;
        return 0;
    }
    sums->is_open = false;
    compare_sums(census, sums);
    if (check_fault_count(&census->report.totals) == check_fault_count(&before)) {
        return 0;
    }

    // Trimming is the one thing that changes the sums and not the change count.
    operation->file = sums->file;
    bool exists = inode_find(operation, sums->file.inode, &now);
    if (!exists || now.attributes.change != sums->inode.attributes.change ||
        now.attributes.used_bytes != sums->inode.attributes.used_bytes) {
        census->report.totals = before;
        census_count(census, CHECK_COUNT_UNSETTLED, exists);
    }
    return 0;
}

static bool find_trim(const struct visit *visit, uint64_t *from)
{
    struct wire_reader value;
    struct key key;

    key_of_shard(&key, KEYS_TRIM, visit->file.filesystem, visit->file.inode);
    if (!operation_get(visit->operation, &key, &value)) {
        return false;
    }
    *from = wire_get_u64(&value);
    return true;
}

static void check_target(const struct visit *visit)
{
    uint64_t size = visit->inode.attributes.size;
    struct wire_reader target;
    struct key key;

    key_of_file(&key, visit->file, FILE_SYMLINK, 0);
    if (!operation_get(visit->operation, &key, &target) || target.remaining != size) {
        census_fault(visit->census, CHECK_KIND_SYMLINK_TARGET, visit->file,
                     "it has no target of %" PRIu64 " bytes", size);
    }
}

static void check_inode(const struct visit *visit)
{
    const struct inode *inode = &visit->inode;
    struct census *census = visit->census;
    struct wire_reader intent;
    struct key key;
    uint64_t from;

    if (inode->attributes.inode != visit->file.inode ||
        inode_shard(visit->file.inode) != census->shard->id) {
        census_fault(census, CHECK_KIND_UNREADABLE, visit->file,
                     "its record is that of another inode or shard");
    }
    if (inode->attributes.type == FS_TYPE_SYMLINK) {
        check_target(visit);
    }
    key_of_shard(&key, KEYS_INTENT, inode->locked_by, 0);
    if (inode->locked_by != 0 && !operation_get(visit->operation, &key, &intent)) {
        census_fault(census, CHECK_KIND_STUCK, visit->file,
                     "it is locked by plan %" PRIx64 ", which has no intent", inode->locked_by);
    }
    if (inode->trimming && !find_trim(visit, &from)) {
        census_fault(census, CHECK_KIND_STUCK, visit->file,
                     "it waits for a trim that has no record");
    }

    if (visit->file.inode != MOVES_INODE) {
        census_count(census, CHECK_COUNT_INODES, 1);
        census_count(census, CHECK_COUNT_DIRECTORIES, inode->attributes.type == FS_TYPE_DIRECTORY);
        census_count(census, CHECK_COUNT_USED_BYTES, inode->attributes.used_bytes);
    }
    notes_add(&census->notes,
              &(struct note){NOTE_INODE, visit->file, .value = inode->attributes.change});
}

// Reports a record that no inode of this type owns.
static bool is_owned(const struct visit *visit, enum fs_type type, const char *what)
{
    bool owned = visit->exists && visit->inode.attributes.type == type;

    if (!owned) {
        census_fault(visit->census, CHECK_KIND_ORPHAN_RECORD, visit->file, "it %s, yet has %s",
                     visit->exists ? "is of another type" : "does not exist", what);
    }
    return owned;
}

static void check_entry(const struct visit *visit, struct bytes key, struct wire_reader *value)
{
    struct stored_entry entry;

    if (entries_decode(visit->operation, key, value, &entry) &&
        is_owned(visit, FS_TYPE_DIRECTORY, "an entry")) {
        entries_check(visit->census, visit->operation, &entry);
        if (entry.record == FILE_ENTRY) {
            census_count(visit->census, CHECK_COUNT_NAMES, 1);
            visit->sums->entries++;
            visit->sums->subdirectories += entry.type == FS_TYPE_DIRECTORY;
        }
    }
}

static void check_extent_order(const struct visit *visit, const struct extent *extent)
{
    struct sums *sums = visit->sums;
    struct extent before;

    // Since the last stride, the mover may have joined this one with those before it.
    if (extent->offset < sums->extents_end &&
        extent_map_find_ending(visit->operation, visit->file, sums->extents_end, &before)) {
        census_fault(visit->census, CHECK_KIND_EXTENT_OVERLAP, visit->file,
                     "the extents at %" PRIu64 " and %" PRIu64 " overlap", before.offset,
                     extent->offset);
    }

    // Or it may have split this one, and put the first parts behind the pass.
    uint64_t start = extent->offset;
    while (start > sums->extents_end &&
           extent_map_find_ending(visit->operation, visit->file, start, &before)) {
        start = before.offset;
    }
    sums->used_bytes += extent_end(extent) - max_u64(start, sums->extents_end);
    sums->extents_end = extent_end(extent);
}

static void check_extent(const struct visit *visit, struct bytes key, struct wire_reader *value)
{
    struct record record = {key, .value = {value->next, value->remaining}};
    uint64_t size = visit->exists ? visit->inode.attributes.size : 0;
    struct fs_handle file;
    struct extent extent;
    uint64_t from;

    if (!extent_map_parse(&record, &file, &extent)) {
        transaction_report_damage(visit->operation->transaction, "an extent");
        return;
    }
    census_count(visit->census, CHECK_COUNT_EXTENTS, 1);
    check_extent_order(visit, &extent);
    if (extent.segment != 0) {
        space_check_extent(visit->census, visit->operation, &extent);
    }

    bool is_past_end = extent_end(&extent) > size;
    bool awaits_trim = is_past_end && (!visit->exists || visit->inode.trimming) &&
                       find_trim(visit, &from) && extent.offset >= from;
    if (!awaits_trim && is_owned(visit, FS_TYPE_FILE, "an extent") && is_past_end) {
        census_fault(visit->census, CHECK_KIND_EXTENT_PAST_END, file,
                     "an extent ends at %" PRIu64 ", past its size of %" PRIu64,
                     extent_end(&extent), size);
    }
}

static void visit_record(struct pass *pass, struct operation *operation, struct bytes key,
                         struct wire_reader *value)
{
    struct file_pass *files = CONTAINER_OF(pass, struct file_pass, pass);
    struct sums *sums = &files->sums;
    struct visit visit = {pass->census, operation, .sums = sums};
    enum file_record record;
    uint64_t number;

    key_parse_file(key, &visit.file, &record, &number);
    if (visit.file.inode != sums->file.inode || visit.file.filesystem != sums->file.filesystem) {
        close_sums(operation, files);
        *sums = (struct sums){.file = visit.file, .damaged = pass->damaged};
    }
    operation->file = visit.file;
    visit.exists = inode_find(operation, visit.file.inode, &visit.inode);

    if (record == FILE_INODE && number == 0 && visit.exists) {
        sums->is_open = true;
        sums->inode = visit.inode;
        check_inode(&visit);
    } else if (record == FILE_SYMLINK) {
        is_owned(&visit, FS_TYPE_SYMLINK, "a link target");
    } else if (record == FILE_ENTRY || record == FILE_COOKIE) {
        check_entry(&visit, key, value);
    } else if (record == FILE_EXTENT) {
        check_extent(&visit, key, value);
    } else {
        transaction_report_damage(operation->transaction, "a record of a file");
    }
}

int files_check(struct census *census)
{
    struct file_pass files = {
        .pass = {census, sizeof files, visit_record, .reports_damage = true},
    };
    int status = pass_over_space(&files.pass, KEYS_FILE);

    return status != 0 ? status : census_run(census, close_sums, &files, sizeof files);
}
