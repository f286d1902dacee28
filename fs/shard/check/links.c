#include "fs/shard/check/links.h"

#include <inttypes.h>

#include "fs/shard/check/ancestry.h"
#include "fs/shard/names/births.h"
#include "fs/shard/names/inode.h"

#define INQUIRIES_AT_ONCE 16

// The notes of one inode, so far.
struct tally {
    struct fs_handle file;
    bool was_noted;
    uint64_t change; // as noted
    uint64_t names;
    uint64_t directory; // of the last name
};

// A batch of notes, and those of them that need other shards.
struct link_pass {
    struct census *census;
    const struct notes_cursor *cursor;
    size_t next;
    size_t end;
    struct tally tally;
    size_t inquiry_count;
    uint16_t inquiries[NOTES_PER_READ];
};

struct inquiry {
    struct census *census;
    const struct note *note;
    int status;
};

static void judge(struct census *census, const struct tally *tally, const struct inode *inode)
{
    const struct fs_attributes *attributes = &inode->attributes;
    bool is_directory = attributes->type == FS_TYPE_DIRECTORY;
    bool is_fixed = tally->file.inode == FS_ROOT_INODE || tally->file.inode == MOVES_INODE;
    uint64_t names = is_fixed ? 0 : is_directory ? 1 : max_u64(attributes->links, 1);
    uint64_t parent = is_fixed ? tally->file.inode : tally->directory;

    if (tally->names == names &&
        (is_directory ? attributes->parent == parent : attributes->links > 0)) {
        return;
    }
    if (attributes->change != tally->change || inode->locked_by != 0) {
        census_count(census, CHECK_COUNT_UNSETTLED, 1);
    } else if (tally->names == 0 && !is_fixed) {
        census_fault(census, CHECK_KIND_ORPHAN_INODE, tally->file, "it has no name");
    } else if (!is_directory) {
        census_fault(census, CHECK_KIND_LINK_COUNT, tally->file,
                     "it counts %u links, and has %" PRIu64 " names", attributes->links,
                     tally->names);
    } else if (tally->names != names) {
        census_fault(census, CHECK_KIND_LINK_COUNT, tally->file,
                     "it is a directory, and has %" PRIu64 " names", tally->names);
    } else {
        census_fault(census, CHECK_KIND_WRONG_PARENT, tally->file,
                     "it lies in directory %" PRIu64 ", and calls %" PRIu64 " its parent", parent,
                     attributes->parent);
    }
}

// Inodes that were made after the notes were taken, or have gone, are not judged.
static int close_tally(struct operation *operation, void *argument)
{
    const struct link_pass *links = argument;
    struct inode inode;

    operation->file = links->tally.file;
    if (links->tally.was_noted && inode_find(operation, operation->file.inode, &inode)) {
        judge(links->census, &links->tally, &inode);
    }
    return 0;
}

// Returns whether the note needs an inquiry.
static bool add_note(struct link_pass *links, struct operation *operation, const struct note *note)
{
    struct tally *tally = &links->tally;
    struct inode inode;

    if (note->file.inode != tally->file.inode || note->file.filesystem != tally->file.filesystem) {
        close_tally(operation, links);
        *tally = (struct tally){.file = note->file};
    }
    operation->file = note->file;
    bool exists = inode_find(operation, note->file.inode, &inode);

    if (note->directory == 0) {
        tally->was_noted = true;
        tally->change = note->value;
        return exists && inode.attributes.type == FS_TYPE_DIRECTORY;
    }
    tally->names++;
    tally->directory = note->directory;
    if (exists && inode.attributes.type != note->value) {
        census_fault(links->census, CHECK_KIND_WRONG_TYPE, note->file,
                     "it is of type %u, and an entry of directory %" PRIu64 " says %" PRIu64,
                     inode.attributes.type, note->directory, note->value);
    }
    return !exists;
}

static int add_notes(struct operation *operation, void *argument)
{
    struct link_pass *links = argument;

    for (; links->next < links->end && !transaction_is_doomed(operation->transaction);
         links->next++) {
        census_count(links->census, CHECK_COUNT_RECORDS, 1);
        if (add_note(links, operation, &links->cursor->notes[links->next])) {
            links->inquiries[links->inquiry_count++] = (uint16_t)links->next;
        }
    }
    return 0;
}

// After damage it goes a note at a time, past the inodes that the first phase found unreadable.
static int add_batch(struct link_pass *links)
{
    links->next = 0;
    links->end = links->cursor->count;
    links->inquiry_count = 0;
    int status = census_run(links->census, add_notes, links, sizeof *links);
    if (status != -EIO) {
        return status;
    }
    for (size_t i = 0; i < links->cursor->count && (status == 0 || status == -EIO); i++) {
        links->next = i;
        links->end = i + 1;
        status = census_run(links->census, add_notes, links, sizeof *links);
        if (status == -EIO) {
            census_fault(links->census, CHECK_KIND_UNREADABLE, links->cursor->notes[i].file,
                         "its names cannot be checked");
        }
    }
    return status == -EIO ? 0 : status;
}

static int find_born(struct operation *operation, void *argument)
{
    struct inode inode;

    if (inode_find(operation, operation->file.inode, &inode)) {
        return 0;
    }
    return births_is_pending(operation, operation->file.inode) ? -EAGAIN : -ENOENT;
}

// A name goes before or with its inode, and numbers are never reused. So it dangles if it still
// stands after the inode was seen to be gone.
static int check_dangling(struct census *census, const struct note *note)
{
    struct operation operation = operation_in_background(census->shard);
    struct fs_handle directory = {note->file.filesystem, note->directory};
    char name[FS_NAME_MAX + 1];
    struct shard_call call;
    int status;

    operation.file = note->file;
    do {
        status = operation_run(&operation, find_born, NULL);
        status = status == -ENOENT ? operation_settle(&operation, status) : status;
    } while (census_retries(census, &status));
    if (status == 0 || status == -ECANCELED) {
        return status;
    }

    census_call_begin(&call, CHECK_MESSAGE_ENTRY, directory);
    wire_put_u64(&call.arguments, note->cookie);
    status = census_ask(census, &call);
    uint64_t named = wire_get_u64(&call.rpc.results);
    wire_get_string(&call.rpc.results, name, sizeof name);
    status = shard_call_end(&call, status);
    if (status == 0 && named == note->file.inode) {
        census_fault(census, CHECK_KIND_DANGLING_ENTRY, directory,
                     "its entry \"%s\" names inode %" PRIu64 ", which does not exist", name, named);
    }
    return status;
}

static void inquire(void *argument)
{
    struct inquiry *inquiry = argument;
    const struct note *note = inquiry->note;

    inquiry->status = note->directory == 0 ? ancestry_check(inquiry->census, note->file)
                                           : check_dangling(inquiry->census, note);
}

// Damage that an inquiry meets is reported by the shard that has it.
static int run_inquiries(const struct link_pass *links)
{
    for (size_t first = 0; first < links->inquiry_count; first += INQUIRIES_AT_ONCE) {
        struct inquiry inquiries[INQUIRIES_AT_ONCE];
        size_t count = min_u64(INQUIRIES_AT_ONCE, links->inquiry_count - first);

        for (size_t i = 0; i < count; i++) {
            const struct note *note = &links->cursor->notes[links->inquiries[first + i]];
            inquiries[i] = (struct inquiry){links->census, .note = note};
        }
        fiber_for_each(inquire, inquiries, count, sizeof inquiries[0]);
        for (size_t i = 0; i < count; i++) {
            if (inquiries[i].status != 0 && inquiries[i].status != -EIO) {
                return inquiries[i].status;
            }
        }
    }
    return 0;
}

int links_check(struct census *census)
{
    struct notes_cursor cursor = {.kind = NOTE_INODE};
    struct link_pass links = {census, .cursor = &cursor};
    int status;

    while ((status = census_read_notes(census, &cursor)) > 0 && (status = add_batch(&links)) == 0 &&
           (status = run_inquiries(&links)) == 0) {
    }
    return status != 0 ? status : census_run(census, close_tally, &links, sizeof links);
}
