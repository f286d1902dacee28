// lwIP's options. docs/network.md gives the reasons.
#pragma once

#include "net/lwip/port/hooks.h"

// One stack per thread, on the callback interface, with timers that net/lwip/network.c drives.
#define NO_SYS 1
#define SYS_LIGHTWEIGHT_PROT 0
#define LWIP_TIMERS 0
#define LWIP_NETCONN 0
#define LWIP_SOCKET 0
#define LWIP_STATS 0

#define MEM_ALIGNMENT 8
#define MEMP_MEM_MALLOC 1
#define MEM_CUSTOM_ALLOCATOR 1
#define MEM_CUSTOM_MALLOC lwip_port_allocate
#define MEM_CUSTOM_CALLOC lwip_port_allocate_zeroed
#define MEM_CUSTOM_FREE lwip_port_free
#define LWIP_SUPPORT_CUSTOM_PBUF 1
#define PBUF_POOL_FREE_OOSEQ 0

// A packet that waits for ARP may outlive the slices that it refers to.
#define PBUF_NEEDS_COPY(pbuf) 1
#define ARP_QUEUEING 1
#define ARP_QUEUE_LEN 16
#define ARP_TABLE_SIZE 2048
#define LWIP_NETIF_HWADDRHINT 1

// The kernel cuts large TCP segments, and joins fragments.
#define IP_FRAG 0
#define IP_REASSEMBLY 0
#define IP_DEFAULT_TTL 64

// The kernel or the NIC makes TCP checksums, and each frame says whether it needs checking.
#define LWIP_CHECKSUM_CTRL_PER_NETIF 1
#define CHECKSUM_GEN_TCP 0
#define LWIP_CHKSUM_ALGORITHM 3

#define TCP_MSS 64960
#define LWIP_DISABLE_TCP_SANITY_CHECKS 1 // they assume an MSS below 16 KiB
#define LWIP_WND_SCALE 1
#define TCP_RCV_SCALE 6
#define TCP_WND (2 * 1024 * 1024)
#define TCP_SND_BUF (2 * 1024 * 1024)
#define TCP_SND_QUEUELEN 16384
#define TCP_OVERSIZE 0
#define TCP_OOSEQ_MAX_PBUFS 2048
#define LWIP_TCP_SACK_OUT 1
#define LWIP_TCP_KEEPALIVE 1
#define LWIP_TCP_RTO_TIME 1000
#define TCP_SYNMAXRTX 12
#define TCP_MSL 5000UL
#define SO_REUSE 1
#define LWIP_TCP_PCB_NUM_EXT_ARGS 1

#define LWIP_HOOK_TCP_ISN(local_ip, local_port, remote_ip, remote_port) lwip_port_secret()
#define LWIP_HOOK_TCP_INPACKET_PCB(pcb, header, size, first_size, rest, data)                      \
    (lwip_hook_admit_segment(pcb, header, data) ? ERR_OK : ERR_MEM)
#define LWIP_HOOK_TCP_OUT_ADD_TCPOPTS(data, header, pcb, options)                                  \
    (lwip_hook_label_segment(pcb, header), (options))
