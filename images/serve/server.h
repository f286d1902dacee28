// Boots the config's machines over PXE: dnsmasq for DHCP and TFTP, and our own HTTP for the rest.
//
//     the NIC's firmware   DHCP, then iPXE by TFTP (unless the firmware is iPXE already)
//     iPXE                 DHCP, then the script and the image by HTTP
#pragma once

#include "config/config.h"

struct image_site {
    const struct config *config;
    const char *directory; // as image_build() filled it
    const char *interface;
    uint16_t http_port;
};

// Serves until SIGINT, SIGTERM or SIGHUP, and logs each file that it sends. It needs root. What
// `site` points to must last as long as the process, which should end when this returns.
int image_serve(const struct image_site *site, struct error *error);
