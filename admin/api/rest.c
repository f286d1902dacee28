#include "admin/api/rest.h"

#include "admin/api/operations.h"
#include "base/memory.h"
#include "net/address.h"
#include "net/http/server.h"

#define JSON_TYPE "application/json"
#define ADMIN_BODY_MAX (16 * MIB) // the first map of the largest cluster, in base64
#define ADMIN_CONNECTIONS_MAX 16  // on each core
#define PUBLIC_BODY_MAX (1 * KIB)

struct rest {
    struct admin_node *node;
    struct core *home;
};

struct errand {
    const struct operation *operation;
    struct operation_call call;
    int status;
};

static void respond(struct http_response *response, int code, struct json body)
{
    char *text = json_format(body);
    http_respond(response, code, JSON_TYPE, text);
    http_response_add_header(response, "Cache-Control", "no-store");
    free(text);
}

static void refuse(struct http_response *response, int code, const char *message)
{
    struct json body = json_create();
    json_put_text(body, "error", message);
    respond(response, code, body);
    json_destroy(body);
}

static int code_for_failure(int status)
{
    switch (status) {
    case -EINVAL:
        return 400;
    case -ENOENT:
        return 404;
    case -EEXIST:
    case -EBUSY:
    case -ENOSPC:
        return 409;
    case -EAGAIN:
    case -ETIMEDOUT:
        return 503;
    default:
        return 500;
    }
}

static void run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->status = errand->operation->run(&errand->call);
}

static void perform(const struct rest *rest, const struct operation *operation, yyjson_val *input,
                    struct http_response *response)
{
    struct errand errand = {
        .operation = operation,
        .call = {.node = rest->node, .input = input, .output = json_create()},
    };
    core_call(rest->home, run_errand, &errand);
    if (errand.status != 0) {
        refuse(response, code_for_failure(errand.status), errand.call.error.message);
    } else {
        respond(response, errand.call.is_unavailable ? 503 : 200, errand.call.output);
    }
    json_destroy(errand.call.output);
}

static const struct operation *find_operation(const char *path)
{
    for (size_t i = 0; i < OPERATION_COUNT; i++) {
        if (strcmp(operations[i].path, path) == 0) {
            return &operations[i];
        }
    }
    return NULL;
}

// The authority signs nodes' certificates too, and a node must not command its peers.
static bool is_operator(const struct http_request *request)
{
    return request->peer != NULL && request->peer->identity.role == TLS_ROLE_OPERATOR;
}

static void serve(void *context, const struct http_request *request, struct http_response *response)
{
    const struct operation *operation = find_operation(request->path);
    if (operation == NULL) {
        refuse(response, 404, "there is nothing at this path; try /health");
    } else if (!operation->is_public && !is_operator(request)) {
        refuse(response, 403, "this needs the operator's certificate, on the admin port");
    } else if (strcmp(request->method, operation->method) != 0) {
        http_response_add_header(response, "Allow", operation->method);
        refuse(response, 405, "this path does not take that method");
    } else if (strcmp(operation->method, "GET") == 0) {
        perform(context, operation, NULL, response);
    } else {
        yyjson_doc *input = yyjson_read((const char *)request->body.data, request->body.size, 0);
        if (yyjson_is_obj(yyjson_doc_get_root(input))) {
            perform(context, operation, yyjson_doc_get_root(input), response);
        } else {
            refuse(response, 400, "the body is not a JSON object");
        }
        yyjson_doc_free(input);
    }
}

static int open_port(struct network *network, struct net_address address,
                     const struct http_server_options *options, struct error *error)
{
    int status = network_listen(network, address, http_server_serve, http_server_create(options));
    if (status != 0) {
        return error_set_errno(error, status, "cannot listen on %s",
                               net_address_text(address).text);
    }
    return 0;
}

int rest_start(struct admin_node *node, struct core *home, struct network *network,
               const struct tls_options *tls, struct error *error)
{
    struct rest *rest = memory_duplicate(&(struct rest){node, home}, sizeof *rest);
    struct http_server_options admin = {
        .handler = serve,
        .context = rest,
        .tls = tls,
        .body_max_bytes = ADMIN_BODY_MAX,
        .connections_max = ADMIN_CONNECTIONS_MAX,
        .grace = node->config->cluster.failure_timeout_ms * MILLISECOND / 2, // as in RPC
    };
    struct http_server_options health = {
        .handler = serve,
        .context = rest,
        .body_max_bytes = PUBLIC_BODY_MAX,
    };
    uint32_t ip = node->self->address;
    const struct config_ports *ports = &node->config->network.ports;
    int status = open_port(network, (struct net_address){ip, ports->admin}, &admin, error);
    if (status == 0) {
        status = open_port(network, (struct net_address){ip, ports->health}, &health, error);
    }
    return status;
}
