#include "images/serve/files.h"

#include <string.h>

#include "base/log.h"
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

static const struct config_node *node_at(const struct config *config, uint32_t address)
{
    for (size_t i = 0; i < config->node_count; i++) {
        if (config->nodes[i].address == address) {
            return &config->nodes[i];
        }
    }
    return NULL;
}

static bool is_served(const char *path)
{
    for (size_t i = 0; i < ARRAY_LENGTH(served_paths); i++) {
        if (strcmp(path, served_paths[i]) == 0) {
            return true;
        }
    }
    return false;
}

void image_files_answer(void *context, const struct http_request *request,
                        struct http_response *response)
{
    const struct image_site *site = context;
    const struct config_node *node = node_at(site->config, request->remote.ip);
    struct slice contents;
    struct error error;
    if (node == NULL) {
        log_warning("refused %s, which is no node of the config",
                    net_ip_text(request->remote.ip).text);
        http_respond(response, 403, "text/plain", "This address is no node of the config.\n");
    } else if (strcmp(request->method, "GET") != 0) {
        http_response_add_header(response, "Allow", "GET, HEAD");
        http_respond(response, 405, "text/plain", "The files can only be read.\n");
    } else if (!is_served(request->path)) {
        http_respond(response, 404, "text/plain", "The image has no such file.\n");
    } else if (image_read_input(file_path("%s%s", site->directory, request->path).text, &contents,
                                &error) != 0) {
        log_error("%s: %s", node->name, error.message);
        http_respond(response, 500, "text/plain", "The file cannot be read.\n");
    } else {
        log_info("%s: sending %s", node->name, request->path + 1);
        response->content_type = "application/octet-stream";
        payload_append(&response->body, contents);
    }
}
