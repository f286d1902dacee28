#include "net/lwip/recovery.h"

#include <lwip/priv/tcp_priv.h>

#define TIMEOUT_MIN (10 * MILLISECOND)
#define TIMEOUT_FIRST (50 * MILLISECOND)
#define TIMEOUT_MAX (500 * MILLISECOND)

// Added when one small segment is in flight. Linux puts off its ACK for 40 ms.
#define PEER_ACK_DELAY (45 * MILLISECOND)

void lwip_recovery_start(struct lwip_recovery *recovery, const struct tcp_pcb *pcb)
{
    *recovery = (struct lwip_recovery){
        .deadline = NEVER,
        .timeout = TIMEOUT_FIRST,
        .acknowledged = pcb->lastack,
        .sent = pcb->lastack,
    };
}

static void add_sample(struct lwip_recovery *recovery, uint64_t rtt)
{
    if (recovery->smoothed_rtt == 0) {
        recovery->smoothed_rtt = rtt;
        recovery->rtt_variation = rtt / 2;
    } else {
        uint64_t error =
            max_u64(rtt, recovery->smoothed_rtt) - min_u64(rtt, recovery->smoothed_rtt);
        recovery->rtt_variation = (3 * recovery->rtt_variation + error) / 4;
        recovery->smoothed_rtt = (7 * recovery->smoothed_rtt + rtt) / 8;
    }
    uint64_t timeout = recovery->smoothed_rtt + 4 * recovery->rtt_variation;
    recovery->timeout = min_u64(max_u64(timeout, TIMEOUT_MIN), TIMEOUT_MAX);
}

static void begin_repair(struct lwip_recovery *recovery, const struct tcp_pcb *pcb)
{
    recovery->is_repairing = true;
    recovery->repair_end = pcb->snd_nxt;
    recovery->sample_start = 0; // an ACK could be for either copy
}

static void take_progress(struct lwip_recovery *recovery, struct tcp_pcb *pcb, uint64_t now)
{
    recovery->acknowledged = pcb->lastack;
    recovery->expiry_count = 0;
    recovery->deadline = NEVER;
    if (recovery->sample_start != 0 && TCP_SEQ_GEQ(pcb->lastack, recovery->sample_end)) {
        add_sample(recovery, now - recovery->sample_start);
        recovery->sample_start = 0;
    }
    if (recovery->is_repairing && TCP_SEQ_GEQ(pcb->lastack, recovery->repair_end)) {
        recovery->is_repairing = false;
    } else if (recovery->is_repairing && !tcp_is_flag_set(pcb, TF_INFR)) {
        tcp_rexmit(pcb); // the ACK stopped at the next hole
    }
}

void lwip_recovery_observe(struct lwip_recovery *recovery, struct tcp_pcb *pcb, uint64_t now)
{
    if (pcb->lastack != recovery->acknowledged) {
        take_progress(recovery, pcb, now);
    }
    if (tcp_is_flag_set(pcb, TF_INFR)) {
        if (!recovery->is_repairing) {
            begin_repair(recovery, pcb);
        }
        // lwIP adds one of our large segments for each duplicate ACK, which stands for a small one.
        pcb->cwnd = LWIP_MIN(pcb->cwnd, pcb->ssthresh + 3U * pcb->mss);
    }
    pcb->cwnd = LWIP_MIN(pcb->cwnd, TCP_SND_BUF);

    // Keep lwIP's own timer from retransmitting, and from giving up.
    pcb->rto = INT16_MAX;
    if (pcb->state != SYN_SENT) {
        pcb->nrtx = 0;
    }
}

void lwip_recovery_arm(struct lwip_recovery *recovery, const struct tcp_pcb *pcb, uint16_t wire_mss,
                       bool has_more, uint64_t now)
{
    if (pcb->snd_nxt != recovery->sent && recovery->sample_start == 0 && !recovery->is_repairing) {
        recovery->sample_start = now;
        recovery->sample_end = pcb->snd_nxt;
    }
    recovery->sent = pcb->snd_nxt;

    uint32_t outstanding = pcb->snd_nxt - pcb->lastack;
    if (pcb->unacked == NULL && pcb->unsent == NULL && !has_more) {
        recovery->deadline = NEVER;
    } else if (recovery->deadline == NEVER) {
        recovery->deadline =
            now + recovery->timeout + (outstanding <= wire_mss ? PEER_ACK_DELAY : 0);
    }
}

void lwip_recovery_expire(struct lwip_recovery *recovery, struct tcp_pcb *pcb, uint16_t wire_mss)
{
    recovery->deadline = NEVER;
    recovery->timeout = min_u64(2 * recovery->timeout, TIMEOUT_MAX);
    recovery->sample_start = 0;
    if (pcb->unacked == NULL) {
        tcp_keepalive(pcb); // draws an ACK, in case the news of an open window was lost
        return;
    }
    if (recovery->expiry_count++ > 0 || pcb->state == SYN_SENT) {
        // A real time-out: start again from the first hole, one segment at first.
        recovery->is_repairing = false;
        tcp_clear_flags(pcb, TF_INFR);
        pcb->cwnd = pcb->mss;
        pcb->bytes_acked = 0;
        tcp_rexmit_rto_prepare(pcb);
        return;
    }
    // The peer may only be slow, so the first expiry costs no more than duplicate ACKs would.
    if (!recovery->is_repairing && pcb->snd_nxt - pcb->lastack > wire_mss) {
        pcb->ssthresh = LWIP_MAX(pcb->cwnd / 2, 2U * pcb->mss);
        pcb->cwnd = pcb->ssthresh;
    }
    begin_repair(recovery, pcb);
    tcp_rexmit(pcb);
}
