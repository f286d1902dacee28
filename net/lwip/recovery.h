// Loss recovery for one connection, in place of lwIP's, whose clock ticks twice a second.
//
// It times round trips, retransmits on a time-out of milliseconds, repairs several losses of one
// window without waiting (NewReno), and probes a closed window. lwIP still counts duplicate ACKs.
#pragma once

#include <lwip/tcp.h>

// How long we put off the ACK of a lone small segment, in the hope of a reply to carry it.
#define LWIP_ACK_DELAY (20 * MILLISECOND)

struct lwip_recovery {
    uint64_t deadline; // for lwip_recovery_expire(), or NEVER
    uint64_t timeout;
    uint32_t expiry_count; // since the last progress
    uint32_t acknowledged;

    uint64_t smoothed_rtt;
    uint64_t rtt_variation;
    uint64_t sample_start; // 0 if no segment is being timed
    uint32_t sample_end;

    bool is_repairing;
    uint32_t repair_end;
    uint32_t sent;
};

void lwip_recovery_start(struct lwip_recovery *recovery, const struct tcp_pcb *pcb);

// Call the first before sending, to take in what has been acknowledged, and the second after.
// `has_more` says that bytes are waiting for the window to open.
void lwip_recovery_observe(struct lwip_recovery *recovery, struct tcp_pcb *pcb, uint64_t now);
void lwip_recovery_arm(struct lwip_recovery *recovery, const struct tcp_pcb *pcb, uint16_t wire_mss,
                       bool has_more, uint64_t now);

// Marks segments to be sent again, or sends a probe.
void lwip_recovery_expire(struct lwip_recovery *recovery, struct tcp_pcb *pcb, uint16_t wire_mss);
