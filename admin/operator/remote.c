#include "admin/operator/remote.h"

#include "base/clock.h"
#include "base/memory.h"
#include "kernel_glue/reactor.h"
#include "net/address.h"
#include "net/http/client.h"
#include "net/sockets.h"

#define CONNECT_TIMEOUT (5 * SECOND)
#define CHANGE_TIMEOUT (300 * SECOND)

struct errand {
    struct remote remote;
    remote_job job;
    void *argument;
    struct error *error;
    int status;
};

static void run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->remote.network = sockets_network_create(NULL);
    errand->status = errand->job(&errand->remote, errand->argument, errand->error);
}

int remote_run(const struct config *config, const char *credential_directory, remote_job job,
               void *argument, struct error *error)
{
    struct errand errand = {
        .remote = {.config = config, .credential_directory = file_path("%s", credential_directory)},
        .job = job,
        .argument = argument,
        .error = error,
    };
    int status = credential_load(credential_directory, &errand.remote.credential, error);
    if (status == 0) {
        status = reactor_run_fiber(NULL, run_errand, &errand, error);
    }
    return status != 0 ? status : errand.status;
}

int remote_blame(const struct config_node *node, int code, struct error *error)
{
    return error_prefix(error, code, "%s at %s", node->name, net_ip_text(node->address).text);
}

// Comes before anything is sent.
static int check_peer(const struct tls_subject *peer, const struct config_node *node,
                      struct remote_call *call, struct error *error)
{
    if (strcmp(peer->identity.name, node->name) != 0) {
        return error_set(error, -EKEYREJECTED, "the machine at this address is \"%s\"",
                         peer->identity.name);
    }
    if (call->proof == REMOTE_CERTIFIED && peer->identity.role != TLS_ROLE_NODE) {
        return error_set(error, -EKEYREJECTED, "its certificate is not a node's");
    }
    if (call->proof == REMOTE_THIS_KEY &&
        memcmp(&peer->public_key, &call->key, sizeof call->key) != 0) {
        return error_set(error, -EKEYREJECTED, "its key has changed, as it does in a reboot");
    }
    call->key = peer->public_key;
    return 0;
}

static int open_stream(const struct remote *remote, const struct config_node *node,
                       struct remote_call *call, uint64_t deadline, struct stream **stream,
                       struct error *error)
{
    const struct config_ports *ports = &remote->config->network.ports;
    struct net_address address = {node->address,
                                  call->proof == REMOTE_PLAIN ? ports->health : ports->admin};
    int status = network_connect(remote->network, address,
                                 min_u64(deadline, clock_now() + CONNECT_TIMEOUT), stream);
    if (status != 0) {
        return error_set_errno(error, status, "no answer on port %u", address.port);
    }
    if (call->proof == REMOTE_PLAIN) {
        return 0;
    }
    struct tls_options tls = {
        .key = remote->credential.key,
        .certificate = remote->credential.certificate,
        .trust = call->proof == REMOTE_CERTIFIED ? TLS_TRUST_AUTHORITY : TLS_TRUST_ANYONE,
        .authority = remote->credential.authority,
    };
    status = tls_connect(stream, &tls, deadline, error);
    if (status == 0) {
        status = check_peer(tls_peer(*stream), node, call, error);
    } else if (status == -EKEYREJECTED) {
        error_set(error, status, "it is not certified by the credential in %s",
                  remote->credential_directory.text);
    }
    if (status != 0) {
        stream_close(*stream);
    }
    return status;
}

static int take_reply(const struct http_call *http, struct remote_call *call, struct error *error)
{
    call->reply = yyjson_read((const char *)http->reply.data, http->reply.size, 0);
    call->output = yyjson_doc_get_root(call->reply);
    const char *refusal = json_get_text(call->output, "error");
    bool is_result = http->status == 200 || http->status == 503;
    if (is_result && yyjson_is_obj(call->output) && refusal[0] == '\0') {
        return 0;
    }
    int status = refusal[0] != '\0'
                     ? error_set(error, -EREMOTEIO, "%s", refusal)
                     : error_set(error, -EPROTO, "unexpected answer, with status %d", http->status);
    yyjson_doc_free(call->reply);
    call->reply = NULL;
    call->output = NULL;
    return status;
}

int remote_call(const struct remote *remote, const struct config_node *node,
                struct remote_call *call, struct error *error)
{
    static const struct http_header json_type = {"Content-Type", "application/json"};
    struct http_call http = {
        .method = operations[call->operation].method,
        .target = operations[call->operation].path,
        .headers = {&json_type, call->input != NULL ? 1 : 0},
        .body = call->input,
        .body_size = call->input != NULL ? strlen(call->input) : 0,
        .deadline = clock_now() + call->timeout,
    };
    struct stream *stream = NULL;
    int status = open_stream(remote, node, call, http.deadline, &stream, error);
    if (status != 0) {
        return remote_blame(node, status, error);
    }
    status = http_exchange(stream, &http, error);
    if (status == 0) {
        status = take_reply(&http, call, error);
    } else if (status == -EKEYREJECTED) {
        error_set(error, status,
                  "it refuses the credential in %s; it obeys only the one that it was booted with",
                  remote->credential_directory.text);
    }
    http_call_release(&http);
    return status != 0 ? remote_blame(node, status, error) : 0;
}

int remote_change(const struct remote *remote, const struct config_node *node,
                  struct remote_call *call, struct json input, struct error *error)
{
    char *text = json_format(input);
    json_destroy(input);
    call->input = text;
    call->timeout = CHANGE_TIMEOUT;
    int status = remote_call(remote, node, call, error);
    call->input = NULL;
    free(text);
    return status;
}
