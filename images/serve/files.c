#include "images/serve/files.h"

#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/memory.h"
#include "images/build/input.h"
#include "images/layout.h"
#include "kernel_glue/file.h"
#include "net/address.h"

// Whatever else lies in the directory is not served.
static const char *const served_paths[] = {
    "/" IMAGE_SCRIPT_FILE,
    "/" IMAGE_KERNEL_FILE,
    "/" IMAGE_INITRAMFS_FILE,
    "/" IMAGE_EFI_FILE,
};

struct served_file {
    struct slice contents;
    ino_t inode;
    struct timespec changed;
};

struct image_files {
    struct image_site site;
    struct served_file served[ARRAY_LENGTH(served_paths)];
};

struct image_files *image_files_create(const struct image_site *site)
{
    struct image_files *files = MEMORY_NEW(struct image_files);
    files->site = *site;
    return files;
}

static const struct config_node *node_at(const struct config *config, uint32_t address)
{
    for (size_t i = 0; i < config->node_count; i++) {
        if (config->nodes[i].address == address) {
            return &config->nodes[i];
        }
    }
    return NULL;
}

static struct served_file *find_file(struct image_files *files, const char *path)
{
    for (size_t i = 0; i < ARRAY_LENGTH(served_paths); i++) {
        if (strcmp(path, served_paths[i]) == 0) {
            return &files->served[i];
        }
    }
    return NULL;
}

static int refresh(struct served_file *file, const char *path, struct error *error)
{
    struct stat now;
    if (stat(path, &now) != 0) {
        return error_set_errno(error, -errno, "cannot read %s", path);
    }
    if (now.st_ino == file->inode && now.st_ctim.tv_sec == file->changed.tv_sec &&
        now.st_ctim.tv_nsec == file->changed.tv_nsec) {
        return 0;
    }
    slice_release(&file->contents);
    int status = image_read_input(path, &file->contents, error);
    file->inode = status == 0 ? now.st_ino : 0;
    file->changed = now.st_ctim;
    return status;
}

void image_files_answer(void *context, const struct http_request *request,
                        struct http_response *response)
{
    struct image_files *files = context;
    const struct image_site *site = &files->site;
    const struct config_node *node = node_at(site->config, request->remote.ip);
    struct served_file *file = find_file(files, request->path);
    struct error error;
    if (node == NULL) {
        log_warning("refused %s, which is no node of the config",
                    net_ip_text(request->remote.ip).text);
        http_respond(response, 403, "text/plain", "This address is no node of the config.\n");
    } else if (strcmp(request->method, "GET") != 0) {
        http_response_add_header(response, "Allow", "GET, HEAD");
        http_respond(response, 405, "text/plain", "The files can only be read.\n");
    } else if (file == NULL) {
        http_respond(response, 404, "text/plain", "The image has no such file.\n");
    } else if (refresh(file, file_path("%s%s", site->directory, request->path).text, &error) != 0) {
        log_error("%s: %s", node->name, error.message);
        http_respond(response, 500, "text/plain", "The file cannot be read.\n");
    } else {
        log_info("%s: sending %s", node->name, request->path + 1);
        response->content_type = "application/octet-stream";
        payload_append(&response->body, slice_share(file->contents, 0, file->contents.size));
    }
}
