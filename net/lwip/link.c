#include "net/lwip/link.h"

#include <lwip/etharp.h>
#include <netif/ethernet.h>
#include <string.h>

#include "base/core.h"
#include "base/memory.h"
#include "net/address.h"
#include "net/lwip/link_receive.h"
#include "net/lwip/link_send.h"

struct lwip_link {
    struct netif netif;
    struct lwip_receiver *receiver;
    struct lwip_sender sender;
};

static err_t send_frame(struct netif *netif, struct pbuf *frame)
{
    lwip_sender_queue(&CONTAINER_OF(netif, struct lwip_link, netif)->sender, frame);
    return ERR_OK;
}

static err_t set_up_netif(struct netif *netif)
{
    const struct lwip_host *host = netif->state;
    netif->output = etharp_output;
    netif->linkoutput = send_frame;
    netif->mtu = (uint16_t)min_u64(host->link.mtu, TCP_MSS);
    netif->flags = NETIF_FLAG_BROADCAST | NETIF_FLAG_ETHARP | NETIF_FLAG_ETHERNET;
    netif->hwaddr_len = NETLINK_MAC_BYTES;
    memcpy(netif->hwaddr, host->link.mac, NETLINK_MAC_BYTES);
    return ERR_OK;
}

struct lwip_link *lwip_link_create(const struct lwip_host *host)
{
    uint32_t index = core_index(core_current());
    ASSERT(index < host->options.core_count);
    struct lwip_link *link = MEMORY_NEW(struct lwip_link);
    link->sender.sockets = host->sockets[index];
    link->sender.speaks_for_host = index == 0;

    ip_addr_t ip = lwip_ip(host->options.ip);
    ip_addr_t mask = lwip_ip(net_prefix_mask(host->options.prefix_length));
    ip_addr_t gateway = lwip_ip(host->options.gateway);
    netif_add(&link->netif, &ip, &mask, &gateway, (void *)host, set_up_netif, ethernet_input);
    if (host->options.gateway != 0) {
        netif_set_default(&link->netif);
    }
    netif_set_link_up(&link->netif);
    netif_set_up(&link->netif); // which announces the address
    link->receiver = lwip_receiver_create(&link->netif, host->sockets[index]);
    return link;
}

struct netif *lwip_link_netif(struct lwip_link *link)
{
    return &link->netif;
}

void lwip_link_flush(struct lwip_link *link)
{
    lwip_sender_flush(&link->sender);
}

void lwip_link_release(struct lwip_link *link, struct slice slice)
{
    lwip_sender_release(&link->sender, slice);
}
