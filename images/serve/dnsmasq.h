// DHCP and TFTP, by a dnsmasq that runs as nobody, and ends with this process at the latest.
#pragma once

#include <sys/types.h>

#include "images/serve/server.h"
#include "kernel_glue/file.h"

struct dnsmasq {
    pid_t process;              // or 0
    struct file_path directory; // temporary, with its settings and TFTP's files
};

// `address` is the server's on the site's interface. dnsmasq logs to standard error. Call
// dnsmasq_stop() whether it succeeds or not.
int dnsmasq_start(struct dnsmasq *dnsmasq, const struct image_site *site, uint32_t address,
                  struct error *error);
void dnsmasq_stop(struct dnsmasq *dnsmasq);
