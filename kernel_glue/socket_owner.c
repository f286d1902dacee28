#include "kernel_glue/socket_owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

struct question {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
};

// Attributes follow, which recv() cuts off.
struct answer {
    struct nlmsghdr header;
    struct inet_diag_msg body;
};

// The kernel has answered by the time that send() returns.
static int ask(const struct question *question, struct answer *answer)
{
    int diag = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (diag < 0) {
        return -errno;
    }
    int status = 0;
    if (send(diag, question, sizeof *question, 0) < 0 ||
        recv(diag, answer, sizeof *answer, MSG_DONTWAIT) < 0) {
        status = -errno;
    }
    close(diag);
    return status;
}

int socket_owner_find(const struct sockaddr_in *peer, const struct sockaddr_in *local,
                      uint32_t *user)
{
    struct question question = {
        .header = {.nlmsg_len = sizeof question,
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST},
        .body = {.sdiag_family = AF_INET, .sdiag_protocol = IPPROTO_TCP},
    };
    question.body.id = (struct inet_diag_sockid){
        .idiag_sport = peer->sin_port,
        .idiag_dport = local->sin_port,
        .idiag_src = {peer->sin_addr.s_addr},
        .idiag_dst = {local->sin_addr.s_addr},
        .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE},
    };
    struct answer answer = {0};
    int status = ask(&question, &answer);
    if (status != 0) {
        return status;
    }
    // Lacking the connection, the kernel answers with a listener on the peer's port, if any. And a
    // socket that was closed has no inode, and may be reported as root's.
    if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || answer.body.idiag_state == TCP_LISTEN ||
        answer.body.idiag_inode == 0) {
        return -ENOENT;
    }
    *user = answer.body.idiag_uid;
    return 0;
}
