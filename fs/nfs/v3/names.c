// The procedures that find, make and remove names.
#include "fs/nfs/v3/request.h"

// For clients that give no mode. An exclusive CREATE cannot, and sets it in a later call.
#define DEFAULT_FILE_MODE 0600
#define DEFAULT_DIRECTORY_MODE 0700
#define SYMLINK_MODE 0777

#define CREATE_ATTEMPTS_MAX 4

// The specification's diropargs3.
struct place {
    struct fs_handle directory;
    char name[FS_NAME_MAX + 1];
};

static bool is_parent_name(const char *name)
{
    return strcmp(name, "..") == 0;
}

// Reads the name of an entry that is to be changed. "." and ".." get `dots_status`.
static void get_entry_name(struct nfs3_request *request, struct place *place,
                           enum nfsstat3 dots_status)
{
    nfs3_get_name(request, place->name);
    if (strcmp(place->name, ".") == 0 || is_parent_name(place->name)) {
        nfs3_refuse(request, dots_status);
    }
}

static void get_place(struct nfs3_request *request, struct place *place, enum nfsstat3 dots_status)
{
    place->directory = nfs3_get_file(request);
    get_entry_name(request, place, dots_status);
}

// ---- LOOKUP

// Fails with -ESTALE if the directory has been moved out of the export, through another one. Its
// ancestors would then lead to the whole file system.
static int check_within_export(struct nfs3_request *request, struct fs_attributes directory)
{
    struct fs_handle ancestor = request->handle.file;
    uint64_t root = request->handle.export_root;

    while (root != FS_ROOT_INODE && directory.inode != root && directory.parent != root) {
        if (directory.parent == FS_ROOT_INODE) {
            return -ESTALE;
        }
        ancestor.inode = directory.parent;
        int result = fs_get_attributes(request->client, ancestor, &directory);
        if (result < 0) {
            return result;
        }
    }
    return 0;
}

void nfs3_lookup(struct nfs3_request *request)
{
    struct fs_handle directory = nfs3_get_file(request);
    struct fs_attributes *directory_attributes = &request->directory_attributes;
    struct fs_attributes found;
    char name[FS_NAME_MAX + 1];

    nfs3_get_name(request, name);
    if (!nfs3_proceed(request)) {
        return;
    }
    if (is_parent_name(name) && directory.inode == request->handle.export_root) {
        name[1] = '\0';
    }
    int result =
        fs_lookup(request->client, &request->caller, directory, name, &found, directory_attributes);
    if (result == 0 && is_parent_name(name)) {
        result = check_within_export(request, found);
    }
    if (result == -ENOENT && directory_attributes->inode == directory.inode) {
        request->refusal_attributes = directory_attributes;
    }
    if (nfs3_check(request, result)) {
        nfs3_put_handle(request, request->results, found.inode);
        nfs3_put_post_op(request, request->results, &found);
        nfs3_put_post_op(request, request->results, directory_attributes);
    }
}

// ---- CREATE, MKDIR, SYMLINK and MKNOD

static void get_creation_settings(struct nfs3_request *request, struct fs_creation *creation)
{
    struct fs_settings *settings = &creation->settings;

    nfs3_get_settings(request, settings);
    if (creation->type == FS_TYPE_SYMLINK) {
        settings->mode = SYMLINK_MODE;
    } else if ((settings->which & FS_SET_MODE) == 0) {
        settings->mode =
            creation->type == FS_TYPE_DIRECTORY ? DEFAULT_DIRECTORY_MODE : DEFAULT_FILE_MODE;
    }
    settings->which |= FS_SET_MODE;

    if (creation->type != FS_TYPE_FILE) {
        settings->which &= ~FS_SET_SIZE;
    }
    // Some clients always name the owner that they expect, which squashing may have changed.
    if (request->caller.uid != 0) {
        settings->which &= ~(FS_SET_UID | FS_SET_GID);
    }
}

static void put_created(struct nfs3_request *request, const struct fs_attributes *created,
                        const struct fs_change *directory_change)
{
    xdr_put_bool(request->results, true);
    nfs3_put_handle(request, request->results, created->inode);
    nfs3_put_post_op(request, request->results, created);
    nfs3_put_wcc(request, directory_change);
}

static void create_new(struct nfs3_request *request, const struct place *place,
                       const struct fs_creation *creation)
{
    struct fs_attributes created;
    struct fs_change change;

    if (nfs3_proceed(request) &&
        nfs3_check(request, fs_create(request->client, &request->caller, place->directory,
                                      place->name, creation, &created, &change))) {
        put_created(request, &created, &change);
    }
}

// An exclusive CREATE keeps its verifier in the file's times, until the client sets them.
static void get_verifier(struct nfs3_request *request, struct fs_settings *settings)
{
    settings->which = FS_SET_MODE | FS_SET_ACCESSED | FS_SET_MODIFIED;
    settings->mode = DEFAULT_FILE_MODE;
    settings->modified.seconds = wire_get_be32(request->arguments);
    settings->accessed.seconds = wire_get_be32(request->arguments);
}

static bool has_verifier(const struct fs_attributes *file, const struct fs_settings *settings)
{
    return file->size == 0 && file->modified.seconds == settings->modified.seconds &&
           file->accessed.seconds == settings->accessed.seconds;
}

// Answers a CREATE whose name is taken. Of the attributes given, only the size applies.
static int use_existing(struct nfs3_request *request, const struct place *place,
                        enum createmode3 mode, const struct fs_settings *settings)
{
    struct fs_change directory = {0};
    struct fs_change file = {0};

    int result = fs_lookup(request->client, &request->caller, place->directory, place->name,
                           &file.after, &directory.after);
    if (result < 0) {
        return result;
    }
    if (file.after.type != FS_TYPE_FILE ||
        (mode == EXCLUSIVE && !has_verifier(&file.after, settings))) {
        return -EEXIST;
    }
    if ((settings->which & FS_SET_SIZE) != 0) {
        struct fs_handle handle = {place->directory.filesystem, file.after.inode};
        struct fs_settings resize = {.which = FS_SET_SIZE, .size = settings->size};

        request->caller.retry.slot++;
        result = fs_set_attributes(request->client, &request->caller, handle, &resize, &file);
    }
    if (result == 0) {
        put_created(request, &file.after, &directory);
    }
    return result;
}

// The name may go away between finding it taken and using it. Each step has a slot of its own.
static int create_or_use(struct nfs3_request *request, const struct place *place,
                         enum createmode3 mode, const struct fs_creation *creation)
{
    for (uint64_t attempt = 0; attempt < CREATE_ATTEMPTS_MAX; attempt++) {
        struct fs_attributes created;
        struct fs_change change;

        request->caller.retry.slot = request->retry.slot + 2 * attempt;
        int result = fs_create(request->client, &request->caller, place->directory, place->name,
                               creation, &created, &change);
        if (result == 0) {
            put_created(request, &created, &change);
        }
        if (result != -EEXIST) {
            return result;
        }
        result = use_existing(request, place, mode, &creation->settings);
        if (result != -ENOENT && result != -ESTALE) {
            return result;
        }
    }
    return -EAGAIN;
}

void nfs3_create(struct nfs3_request *request)
{
    struct place place;
    struct fs_creation creation = {.type = FS_TYPE_FILE};

    get_place(request, &place, NFS3ERR_EXIST);
    enum createmode3 mode = xdr_get_enum(request->arguments, EXCLUSIVE);
    if (mode == EXCLUSIVE) {
        get_verifier(request, &creation.settings);
    } else {
        get_creation_settings(request, &creation);
    }

    if (mode == GUARDED) {
        create_new(request, &place, &creation);
    } else if (nfs3_proceed(request)) {
        nfs3_check(request, create_or_use(request, &place, mode, &creation));
    }
}

void nfs3_mkdir(struct nfs3_request *request)
{
    struct place place;
    struct fs_creation creation = {.type = FS_TYPE_DIRECTORY};

    get_place(request, &place, NFS3ERR_EXIST);
    get_creation_settings(request, &creation);
    create_new(request, &place, &creation);
}

void nfs3_symlink(struct nfs3_request *request)
{
    struct place place;
    char target[FS_SYMLINK_MAX + 1];
    struct fs_creation creation = {.type = FS_TYPE_SYMLINK, .target = target};

    get_place(request, &place, NFS3ERR_EXIST);
    get_creation_settings(request, &creation);
    nfs3_check(request, xdr_get_string(request->arguments, target, sizeof target));
    if (target[0] == '\0') {
        nfs3_refuse(request, NFS3ERR_INVAL);
    }
    create_new(request, &place, &creation);
}

void nfs3_mknod(struct nfs3_request *request)
{
    struct place place;
    struct fs_creation creation = {0};

    get_place(request, &place, NFS3ERR_EXIST);
    uint32_t type = wire_get_be32(request->arguments);
    if (type == NF3BLK || type == NF3CHR) {
        creation.type = type == NF3BLK ? FS_TYPE_BLOCK_DEVICE : FS_TYPE_CHARACTER_DEVICE;
        get_creation_settings(request, &creation);
        creation.device_major = wire_get_be32(request->arguments);
        creation.device_minor = wire_get_be32(request->arguments);
    } else if (type == NF3SOCK || type == NF3FIFO) {
        creation.type = type == NF3SOCK ? FS_TYPE_SOCKET : FS_TYPE_FIFO;
        get_creation_settings(request, &creation);
    } else {
        nfs3_refuse(request, NFS3ERR_BADTYPE);
    }
    create_new(request, &place, &creation);
}

// ---- REMOVE, RMDIR, RENAME and LINK

void nfs3_remove(struct nfs3_request *request)
{
    struct place place;
    struct fs_change change;

    get_place(request, &place, NFS3ERR_ISDIR);
    if (nfs3_proceed(request) &&
        nfs3_check(request, fs_unlink(request->client, &request->caller, place.directory,
                                      place.name, &change))) {
        nfs3_put_wcc(request, &change);
    }
}

void nfs3_rmdir(struct nfs3_request *request)
{
    struct place place;
    struct fs_change change;

    get_place(request, &place, NFS3ERR_INVAL);
    if (nfs3_proceed(request) &&
        nfs3_check(request, fs_remove_directory(request->client, &request->caller, place.directory,
                                                place.name, &change))) {
        nfs3_put_wcc(request, &change);
    }
}

void nfs3_rename(struct nfs3_request *request)
{
    struct place from;
    struct place to;
    struct fs_change change;

    get_place(request, &from, NFS3ERR_INVAL);
    to.directory = nfs3_get_other_file(request);
    get_entry_name(request, &to, NFS3ERR_INVAL);
    if (nfs3_proceed(request) &&
        nfs3_check(request, fs_rename(request->client, &request->caller, from.directory, from.name,
                                      to.directory, to.name, &change))) {
        nfs3_put_wcc(request, &change);
        nfs3_put_wcc(request, from.directory.inode == to.directory.inode ? &change : NULL);
    }
}

void nfs3_link(struct nfs3_request *request)
{
    struct fs_handle file = nfs3_get_file(request);
    struct place place;
    struct fs_change change;

    place.directory = nfs3_get_other_file(request);
    get_entry_name(request, &place, NFS3ERR_EXIST);
    if (nfs3_proceed(request) &&
        nfs3_check(request, fs_link(request->client, &request->caller, file, place.directory,
                                    place.name, &change))) {
        nfs3_put_post_op(request, request->results, NULL);
        nfs3_put_wcc(request, &change);
    }
}
