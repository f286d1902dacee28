// READDIR and READDIRPLUS. Cookies stay valid whatever changes, so their verifier is always zero.
#include "fs/nfs/v3/request.h"

#define COOKIE_SELF 1
#define COOKIE_PARENT 2

// The directory's attributes and the verifier, and then the end of the list and the eof flag.
#define HEAD_BYTES (XDR_UNIT + NFS3_ATTRIBUTES_BYTES + NFS3_VERIFIER_BYTES)
#define END_BYTES (2 * XDR_UNIT)

// What an entry takes beside its name: its link in the list, inode and cookie. READDIRPLUS adds
// optional attributes and an optional handle.
#define ENTRY_BYTES (XDR_UNIT + 2 * sizeof(uint64_t))
#define PLUS_BYTES (XDR_UNIT + NFS3_ATTRIBUTES_BYTES + 2 * XDR_UNIT + NFS_HANDLE_BYTES)

struct page {
    struct nfs3_request *request;
    struct fs_handle directory;
    bool plus;
    uint64_t cookie; // of the last entry given
    size_t entry_count;
    size_t bytes_left;      // for whole entries
    size_t name_bytes_left; // for entries without what READDIRPLUS adds
    bool full;
    bool at_end;
    bool searchable;
    struct wire_writer writer;
};

struct fetch {
    struct page *page;
    uint64_t inode;
    int result;
    struct fs_attributes attributes;
};

// Takes the room for one entry, or marks the page as full.
static bool claim_room(struct page *page, const char *name)
{
    size_t name_bytes = ENTRY_BYTES + xdr_opaque_bytes(strlen(name));
    size_t bytes = name_bytes + (page->plus ? PLUS_BYTES : 0);

    if (page->full || bytes > page->bytes_left ||
        (name_bytes > page->name_bytes_left && page->entry_count > 0)) {
        page->full = true;
        return false;
    }
    page->bytes_left -= bytes;
    page->name_bytes_left -= min_u64(name_bytes, page->name_bytes_left);
    page->entry_count++;
    return true;
}

// The most entries that can still fit.
static size_t entries_left(const struct page *page)
{
    size_t name_bytes = ENTRY_BYTES + xdr_opaque_bytes(1);
    size_t bytes = name_bytes + (page->plus ? PLUS_BYTES : 0);

    return min_u64(page->bytes_left / bytes, page->name_bytes_left / name_bytes);
}

static void put_entry(struct page *page, uint64_t inode, const char *name, uint64_t cookie,
                      const struct fs_attributes *attributes)
{
    struct wire_writer *writer = &page->writer;

    xdr_put_bool(writer, true);
    wire_put_be64(writer, inode);
    xdr_put_string(writer, name);
    wire_put_be64(writer, cookie);
    if (page->plus) {
        nfs3_put_post_op(page->request, writer, attributes);
        xdr_put_bool(writer, attributes != NULL);
        if (attributes != NULL) {
            nfs3_put_handle(page->request, writer, inode);
        }
    }
    page->cookie = cookie;
}

// ".." comes without a handle, which only LOOKUP can check against the export.
static void put_dots(struct page *page, const struct fs_attributes *directory)
{
    bool is_root = directory->inode == page->request->handle.export_root;

    if (page->cookie < COOKIE_SELF && claim_room(page, ".")) {
        put_entry(page, directory->inode, ".", COOKIE_SELF, directory);
    }
    if (page->cookie < COOKIE_PARENT && claim_room(page, "..")) {
        put_entry(page, is_root ? directory->inode : directory->parent, "..", COOKIE_PARENT,
                  is_root ? directory : NULL);
    }
}

static void fetch_attributes(void *argument)
{
    struct fetch *fetch = argument;
    struct fs_handle file = {fetch->page->directory.filesystem, fetch->inode};

    fetch->result = fs_get_attributes(fetch->page->request->client, file, &fetch->attributes);
}

// Who may read a directory but not search it gets the names alone, since a handle opens the file.
static void check_searchable(void *argument)
{
    struct page *page = argument;
    struct nfs3_request *request = page->request;
    struct fs_attributes attributes;
    uint32_t granted = 0;

    int result =
        fs_access(request->client, &request->caller, page->directory, &granted, &attributes);
    page->searchable = result == 0 && (granted & FS_ACCESS_EXECUTE) != 0;
}

// An entry whose attributes cannot be had, as when it was just removed, goes without them.
static void put_entries_plus(struct page *page, const struct fs_entry *entries, size_t count)
{
    struct semaphore *budget = &page->request->gateway->fetches;
    struct fetch fetches[FS_LIST_MAX];
    struct fiber_group check = {0};

    for (size_t i = 0; i < count; i++) {
        fetches[i] = (struct fetch){.page = page, .inode = entries[i].inode};
    }
    semaphore_acquire(budget, count);
    if (!page->searchable) {
        fiber_group_spawn(&check, check_searchable, page);
    }
    fiber_for_each(fetch_attributes, fetches, count, sizeof *fetches);
    fiber_group_wait(&check);
    semaphore_release(budget, count);

    for (size_t i = 0; i < count; i++) {
        bool shown = page->searchable && fetches[i].result == 0;
        put_entry(page, entries[i].inode, entries[i].name, entries[i].cookie,
                  shown ? &fetches[i].attributes : NULL);
    }
}

static void put_listing(struct page *page, const struct fs_listing *listing)
{
    size_t count = 0;

    while (count < listing->count && claim_room(page, listing->entries[count].name)) {
        count++;
    }
    if (page->plus && count > 0) {
        put_entries_plus(page, listing->entries, count);
    } else {
        for (size_t i = 0; i < count; i++) {
            const struct fs_entry *entry = &listing->entries[i];
            put_entry(page, entry->inode, entry->name, entry->cookie, NULL);
        }
    }
    page->at_end = listing->at_end && !page->full;
}

static int fill(struct page *page)
{
    struct nfs3_request *request = page->request;
    struct fs_listing listing;
    bool first = true;

    do {
        size_t limit = min_u64(max_u64(entries_left(page), 1), FS_LIST_MAX);
        int result = fs_list(request->client, &request->caller, page->directory, page->cookie,
                             limit, &listing);
        if (result < 0) {
            return result;
        }
        // The oldest attributes, so that a change during the listing makes the client list again.
        if (first) {
            nfs3_put_post_op(request, request->results, &listing.directory);
            wire_put_zeros(request->results, NFS3_VERIFIER_BYTES);
            put_dots(page, &listing.directory);
            first = false;
        }
        put_listing(page, &listing);
    } while (!page->full && !page->at_end && listing.count > 0 && entries_left(page) > 0);
    return 0;
}

static void list(struct nfs3_request *request, bool plus)
{
    struct page page = {.request = request, .plus = plus, .directory = nfs3_get_file(request)};

    page.cookie = wire_get_be64(request->arguments);
    wire_take(request->arguments, NFS3_VERIFIER_BYTES);
    page.name_bytes_left = plus ? wire_get_be32(request->arguments) : SIZE_MAX;
    size_t size = min_u64(wire_get_be32(request->arguments), NFS3_LISTING_MAX);

    if (page.cookie > INT64_MAX) {
        nfs3_refuse(request, NFS3ERR_BAD_COOKIE);
    }
    if (size < HEAD_BYTES + END_BYTES) {
        nfs3_refuse(request, NFS3ERR_TOOSMALL);
    }
    if (!nfs3_proceed(request)) {
        return;
    }
    struct slice room = slice_allocate(size);
    page.writer = wire_writer(room.data, room.size);
    page.bytes_left = size - HEAD_BYTES - END_BYTES;

    if (nfs3_check(request, fill(&page)) && page.entry_count == 0 && page.full) {
        nfs3_refuse(request, NFS3ERR_TOOSMALL);
    }
    xdr_put_bool(&page.writer, false);
    xdr_put_bool(&page.writer, page.at_end);
    onc_append_written(request->call, room, &page.writer);
}

void nfs3_readdir(struct nfs3_request *request)
{
    list(request, false);
}

void nfs3_readdirplus(struct nfs3_request *request)
{
    list(request, true);
}
