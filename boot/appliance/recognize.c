#include "boot/appliance/recognize.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "boot/appliance/nic.h"
#include "boot/appliance/patience.h"
#include "kernel_glue/hardware.h"

struct match {
    const struct config_node *node;
    const struct config_node *rival; // another node that also matches
    char marks[512];                 // the serial number and MACs, for the operator
};

static void consider(struct match *match, const struct config_node *node)
{
    if (match->node == NULL) {
        match->node = node;
    } else if (node != NULL && node != match->node) {
        match->rival = node;
    }
}

static int look(const struct config *config, struct match *match, struct error *error)
{
    struct netlink_link *links;
    size_t count;
    int status = netlink_list_links(&links, &count, error);
    if (status != 0) {
        return status;
    }
    struct hardware_serial serial = hardware_serial();
    if (serial.text[0] != '\0') {
        consider(match, config_node_with_serial(config, serial.text));
    }
    (void)snprintf(match->marks, sizeof match->marks, "serial \"%s\", MACs%s", serial.text,
                   count == 0 ? " none" : "");
    for (size_t i = 0; i < count; i++) {
        consider(match, config_node_with_mac(config, links[i].mac));
        size_t length = strlen(match->marks);
        (void)snprintf(match->marks + length, sizeof match->marks - length, " %s",
                       nic_mac_text(&links[i]).text);
    }
    free(links);
    return 0;
}

const struct config_node *recognize_machine(const struct config *config, struct console *console)
{
    struct patience patience = patience_begin(console);
    for (;;) {
        struct match match = {0};
        struct error error;
        if (look(config, &match, &error) != 0) {
            patience_wait(&patience, "waiting for the list of NICs: %s", error.message);
        } else if (match.node == NULL) {
            patience_wait(&patience,
                          "unknown machine: %s. Nothing was changed. Add it to the config of %s "
                          "and build the image again; waiting for a NIC that the config lists",
                          match.marks, config->cluster.name);
        } else if (match.rival != NULL) {
            patience_wait(&patience,
                          "ambiguous machine: %s match both %s and %s. Nothing was changed. "
                          "Correct the config and build the image again",
                          match.marks, match.node->name, match.rival->name);
        } else {
            console_print(console, "this is %s of %s: %s", match.node->name, config->cluster.name,
                          match.marks);
            return match.node;
        }
    }
}
