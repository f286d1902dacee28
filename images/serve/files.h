// The image's files over HTTP, for the addresses of the config's nodes only.
#pragma once

#include "images/serve/server.h"
#include "net/http/server.h"

struct image_files;

// It copies `site`, but not what that points to, and lasts as long as the process.
struct image_files *image_files_create(const struct image_site *site);

// An http_handler, whose context is the struct image_files. All downloads of a file share one copy
// in memory, which is read again when the file has changed.
void image_files_answer(void *context, const struct http_request *request,
                        struct http_response *response);
