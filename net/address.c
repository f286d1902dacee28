#include "net/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct net_text net_ip_text(uint32_t ip)
{
    struct net_text result;
    struct in_addr address = {.s_addr = htonl(ip)};
    inet_ntop(AF_INET, &address, result.text, sizeof result.text);
    return result;
}

struct net_text net_address_text(struct net_address address)
{
    struct net_text result = net_ip_text(address.ip);
    size_t length = strlen(result.text);
    snprintf(result.text + length, sizeof result.text - length, ":%u", address.port);
    return result;
}

int net_ip_parse(const char *text, uint32_t *ip)
{
    struct in_addr address;
    if (inet_pton(AF_INET, text, &address) != 1) {
        return -EINVAL;
    }
    *ip = ntohl(address.s_addr);
    return 0;
}

int net_address_parse(const char *text, uint16_t default_port, struct net_address *address)
{
    char ip_text[INET_ADDRSTRLEN] = {0};
    size_t ip_length = strcspn(text, ":");
    if (ip_length >= sizeof ip_text) {
        return -EINVAL;
    }
    memcpy(ip_text, text, ip_length);

    unsigned long port = default_port;
    if (text[ip_length] == ':') {
        const char *digits = text + ip_length + 1;
        if (digits[strspn(digits, "0123456789")] != '\0') {
            return -EINVAL;
        }
        port = strtoul(digits, NULL, 10);
    }
    if (port == 0 || port > UINT16_MAX) {
        return -EINVAL;
    }
    address->port = (uint16_t)port;
    return net_ip_parse(ip_text, &address->ip);
}
