#include "boot/appliance/nic.h"

#include <stdlib.h>
#include <string.h>

#include "boot/appliance/patience.h"

// How long NICs get to appear and negotiate, before one that the config does not list is taken.
#define SETTLE_TIME (10 * SECOND)

struct survey {
    const struct config_node *node;
    struct netlink_link *links;
    size_t count;
    struct patience patience;
};

struct config_text nic_mac_text(const struct netlink_link *link)
{
    struct config_mac mac;
    memcpy(mac.bytes, link->mac, sizeof mac.bytes);
    return config_mac_text(&mac);
}

// Only a link that is up can tell, so the answer for one that was down comes at the next look.
static bool has_carrier(const struct netlink_link *link, struct error *trouble)
{
    if (!link->is_up) {
        netlink_set_link(link->name, &(struct netlink_link_settings){.up = true}, trouble);
    }
    return link->has_carrier;
}

static const struct netlink_link *find_link(const struct survey *survey, size_t listed)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct netlink_link *link = &survey->links[i];
        if (memcmp(link->mac, survey->node->macs.items[listed].bytes, CONFIG_MAC_BYTES) == 0) {
            return link;
        }
    }
    return NULL;
}

// Each of these two returns its choice, or NULL and what it is waiting for.

static const struct netlink_link *choose_unlisted(const struct survey *survey, struct error *wanted)
{
    const struct config_macs *macs = &survey->node->macs;
    error_set(wanted, -EAGAIN, "a NIC with a link; this machine has %zu NICs", survey->count);
    const struct netlink_link *chosen = NULL;
    for (size_t i = 0; i < survey->count; i++) {
        const struct netlink_link *link = &survey->links[i];
        if (!has_carrier(link, wanted)) {
            continue;
        }
        if (chosen != NULL) {
            error_set(wanted, -EAGAIN,
                      "a choice of NIC: both %s and %s have a link; give %s the mac of one",
                      nic_mac_text(chosen).text, nic_mac_text(link).text, survey->node->name);
            return NULL;
        }
        chosen = link;
    }
    if (patience_elapsed(&survey->patience) >= SETTLE_TIME) {
        return chosen;
    }
    if (macs->count > 0) {
        error_set(wanted, -EAGAIN, "the NIC %s", config_mac_text(&macs->items[0]).text);
    } else {
        error_set(wanted, -EAGAIN, "all NICs to show whether they have a link");
    }
    return NULL;
}

static const struct netlink_link *choose(const struct survey *survey, struct error *wanted)
{
    bool has_listed = false;
    for (size_t i = 0; i < survey->node->macs.count; i++) {
        const struct netlink_link *link = find_link(survey, i);
        if (link == NULL) {
            continue;
        }
        if (!has_listed) {
            error_set(wanted, -EAGAIN, "a link on %s (%s)", link->name, nic_mac_text(link).text);
        }
        has_listed = true;
        if (has_carrier(link, wanted)) {
            return link;
        }
    }
    return has_listed ? NULL : choose_unlisted(survey, wanted);
}

struct netlink_link nic_wait(const struct config_node *node, struct console *console)
{
    struct survey survey = {.node = node, .patience = patience_begin(console)};
    for (;;) {
        struct error wanted;
        if (netlink_list_links(&survey.links, &survey.count, &wanted) == 0) {
            const struct netlink_link *link = choose(&survey, &wanted);
            struct netlink_link chosen = link != NULL ? *link : (struct netlink_link){0};
            free(survey.links);
            if (chosen.index != 0) {
                return chosen;
            }
        }
        patience_wait(&survey.patience, "waiting for %s", wanted.message);
    }
}
