// The bytes of RPC, all little-endian. After authentication the caller sends a hello, and the
// other side answers with its own:
//
//     u32 magic   u16 oldest version   u16 newest version   u32 node   u32 core
//
// Both then use the newest version that they share. The hello's layout can never change. In
// version 1 a message is a header, a head (the arguments or results), and a payload:
//
//     u8 kind   u8 flags   u16 method   i32 status   u64 call id   u32 head size
//     u32 payload size   u32 CRC32C of head and payload   u32 CRC32C of the header before it
//
// The header has a CRC of its own, so that no size is believed before it is checked.
#pragma once

#include "net/connection.h"

struct rpc_hello {
    uint32_t node;
    uint32_t core; // with the lane in its upper half
};

enum rpc_kind {
    RPC_KIND_REQUEST = 1,
    RPC_KIND_REPLY = 2,
    RPC_KIND_PING = 3, // the other side's reader sends it straight back
};

struct rpc_header {
    enum rpc_kind kind;
    bool payload_is_checked;
    uint16_t method;
    int32_t status;
    uint64_t id;
};

struct rpc_message {
    struct rpc_header header;
    struct slice head;
    struct payload payload;
};

void rpc_hello_send(struct connection *connection, uint32_t node, uint8_t lane);

// Fails with -EPROTO, or with -EPROTONOSUPPORT if there is no version in common.
int rpc_hello_receive(struct connection *connection, uint64_t deadline, struct rpc_hello *hello);

// `head` and `payload` may be NULL, and are within their limits.
void rpc_message_send(struct connection *connection, const struct rpc_header *header,
                      const struct wire_writer *head, const struct payload *payload);

// Fails with -EBADMSG for a wrong CRC, -EPROTO, or an error of the connection, and then leaves
// nothing to release.
int rpc_message_receive(struct connection *connection, struct rpc_message *message);

void rpc_message_release(struct rpc_message *message);

// Warns if a connection ended for bad bytes, and not merely because its peer went away.
void rpc_report_ending(uint32_t peer, int status);
