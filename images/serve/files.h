// The image's files over HTTP, for the addresses of the config's nodes only.
#pragma once

#include "images/serve/server.h"
#include "net/http/server.h"

// An http_handler, whose context is the struct image_site. It reads a file anew for each request,
// so an image that has been built again is served at once.
void image_files_answer(void *site, const struct http_request *request,
                        struct http_response *response);
