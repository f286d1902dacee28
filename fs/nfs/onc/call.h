// ONC RPC (RFC 5531): the messages of one call, and the programs that answer it.
//
// A transport decodes a call's header, finds room for what the call needs, reads the rest, and
// answers it in a fiber of its own. Nothing here does I/O.
#pragma once

#include "fs/nfs/onc/xdr.h"
#include "net/network.h"

// onc_decode() needs no more of a record than this.
#define ONC_PREFIX_BYTES ((size_t)1024)

// Room for a reply's header and `results`. Longer results go into the tail.
#define ONC_REPLY_BYTES ((size_t)4608)

#define AUTH_SYS_GROUPS_MAX 16

enum onc_flavor {
    AUTH_NONE = 0,
    AUTH_SYS = 1,
};

// How a call ends. The first six are the specification's accept_stat.
enum onc_outcome {
    ONC_SUCCESS = 0,
    ONC_PROG_UNAVAIL = 1,
    ONC_PROG_MISMATCH = 2,
    ONC_PROC_UNAVAIL = 3,
    ONC_GARBAGE_ARGS = 4,
    ONC_SYSTEM_ERR = 5,
    ONC_RPC_MISMATCH,
    ONC_AUTH_BADCRED,
    ONC_AUTH_BADVERF,
    ONC_NO_REPLY,
};

struct onc_credentials {
    enum onc_flavor flavor; // the rest is set for AUTH_SYS only
    uint32_t uid;
    uint32_t gid;
    uint32_t group_count;
    uint32_t groups[AUTH_SYS_GROUPS_MAX];
};

// What a program can tell from the start of a call's arguments.
struct onc_needs {
    size_t tail_bytes;  // the most that the reply's tail will hold
    size_t bulk_offset; // where the arguments go on with file data, or 0
};

struct onc_call;

// One version of a program.
struct onc_program {
    uint32_t number;
    uint32_t version;
    uint32_t procedure_count;
    bool over_udp;
    // Optional. `arguments` may be cut short.
    struct onc_needs (*measure)(const struct onc_call *call, struct wire_reader arguments);
    // Runs in a fiber, for any procedure but 0. It must not act on arguments that failed to decode,
    // and need not report them.
    enum onc_outcome (*serve)(struct onc_call *call);
};

struct onc_service {
    const struct onc_program *const *programs;
    size_t program_count;
    void *context;
    // Whether the address is one of the service's clients. Others are answered too, but get few
    // connections and one call at a time.
    bool (*knows)(void *context, uint32_t ip);
};

struct onc_call {
    // Set by the transport.
    const struct onc_service *service;
    struct net_address local;
    struct net_address remote;
    struct net_user remote_user; // never known over UDP
    bool over_udp;

    // Set by onc_decode().
    uint32_t xid;
    uint32_t program_number;
    uint32_t procedure;
    const struct onc_program *program;
    struct onc_credentials credentials;
    enum onc_outcome outcome;
    size_t header_bytes;
    struct onc_needs needs;

    // Set by the transport. With a `bulk_offset`, the arguments end there and `bulk` has the rest,
    // so that file data is received into a buffer of its own.
    struct wire_reader arguments;
    struct slice bulk;

    // Filled by the program. The reply is `results` and then `tail`, which is sent by reference
    // and padded to a whole XDR unit.
    struct wire_writer results;
    struct payload tail;
};

// Decodes the header from the first ONC_PREFIX_BYTES of a record, or from all of a shorter one.
// Returns false for what is not a call, and so cannot be answered.
bool onc_decode(struct onc_call *call, struct wire_reader prefix);

// Runs or rejects a decoded call. Returns false if it gets no reply. Otherwise `results`, which
// lies in `reply`, and `tail` hold the whole message, and the caller releases `tail`.
bool onc_answer(struct onc_call *call, uint8_t reply[ONC_REPLY_BYTES]);

// Replaces the reply that onc_answer() made with a refusal.
void onc_refuse(struct onc_call *call, enum onc_outcome outcome);

// For results that may outgrow ONC_REPLY_BYTES: appends what `writer` has put into `room` to the
// tail, and takes over the slice.
void onc_append_written(struct onc_call *call, struct slice room, const struct wire_writer *writer);
