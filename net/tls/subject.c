// An identity as a certificate's subject:
//
//     O=Weft, OU=ROLE, CN=NAME
//     O=Weft, OU=node, CN=NAME, serialNumber=CLUSTER-NODE
//
// CLUSTER is the cluster's id, and NODE the node's, as 32 and 8 hexadecimal digits.
#include <mbedtls/oid.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net/tls/library.h"

#define ORGANIZATION "Weft"
#define CLUSTER_DIGITS (2 * TLS_CLUSTER_ID_BYTES)
#define NODE_DIGITS 8
#define HEX_DIGITS "0123456789abcdef"

static const char *const role_names[] = {
    [TLS_ROLE_AUTHORITY] = "authority",
    [TLS_ROLE_OPERATOR] = "operator",
    [TLS_ROLE_NODE] = "node",
    [TLS_ROLE_UNCERTIFIED] = "uncertified",
};

int tls_subject_name(const struct tls_identity *identity, char text[TLS_SUBJECT_NAME_BYTES],
                     struct error *error)
{
    ASSERT(identity->role > TLS_ROLE_NONE && identity->role < ARRAY_LENGTH(role_names));
    size_t length = strnlen(identity->name, TLS_NAME_BYTES);
    if (length == 0 || length == TLS_NAME_BYTES) {
        return error_set(error, -EINVAL, "a certificate needs a name of 1 to %d bytes",
                         TLS_NAME_BYTES - 1);
    }

    // Every byte of the name is escaped, so that none can start another attribute.
    char *next = text + sprintf(text, "O=" ORGANIZATION ",OU=%s,CN=", role_names[identity->role]);
    for (size_t i = 0; i < length; i++) {
        next += sprintf(next, "\\%02X", (uint8_t)identity->name[i]);
    }
    if (identity->role == TLS_ROLE_NODE) {
        next += sprintf(next, ",serialNumber=");
        for (size_t i = 0; i < TLS_CLUSTER_ID_BYTES; i++) {
            next += sprintf(next, "%02x", identity->cluster_id[i]);
        }
        sprintf(next, "-%08x", identity->node);
    }
    return 0;
}

// Leaves `value` empty unless the attribute is there, and is text that fits.
static void read_attribute(const mbedtls_x509_name *subject, const char *oid,
                           char value[TLS_NAME_BYTES])
{
    const mbedtls_asn1_named_data *found = mbedtls_asn1_find_named_data(subject, oid, strlen(oid));
    memset(value, 0, TLS_NAME_BYTES);
    if (found != NULL && found->val.len < TLS_NAME_BYTES &&
        memchr(found->val.p, 0, found->val.len) == NULL) {
        memcpy(value, found->val.p, found->val.len);
    }
}

static enum tls_role read_role(const mbedtls_x509_name *subject)
{
    char value[TLS_NAME_BYTES];
    read_attribute(subject, MBEDTLS_OID_AT_ORGANIZATION, value);
    if (strcmp(value, ORGANIZATION) != 0) {
        return TLS_ROLE_NONE;
    }
    read_attribute(subject, MBEDTLS_OID_AT_ORG_UNIT, value);
    for (size_t role = TLS_ROLE_NONE + 1; role < ARRAY_LENGTH(role_names); role++) {
        if (strcmp(value, role_names[role]) == 0) {
            return (enum tls_role)role;
        }
    }
    return TLS_ROLE_NONE;
}

static bool read_node(const mbedtls_x509_name *subject, struct tls_identity *identity)
{
    char value[TLS_NAME_BYTES];
    read_attribute(subject, MBEDTLS_OID_AT_SERIAL_NUMBER, value);
    const char *node = value + CLUSTER_DIGITS + 1;
    if (strspn(value, HEX_DIGITS) != CLUSTER_DIGITS || value[CLUSTER_DIGITS] != '-' ||
        strspn(node, HEX_DIGITS) != NODE_DIGITS || node[NODE_DIGITS] != '\0') {
        return false;
    }
    for (size_t i = 0; i < TLS_CLUSTER_ID_BYTES; i++) {
        char pair[] = {value[2 * i], value[2 * i + 1], '\0'};
        identity->cluster_id[i] = strtoul(pair, NULL, 16);
    }
    identity->node = strtoul(node, NULL, 16);
    return true;
}

int tls_subject_read(const mbedtls_x509_crt *certificate, struct tls_subject *subject,
                     struct error *error)
{
    memset(subject, 0, sizeof *subject);
    struct tls_identity *identity = &subject->identity;
    identity->role = read_role(&certificate->subject);
    read_attribute(&certificate->subject, MBEDTLS_OID_AT_CN, identity->name);
    if (identity->role == TLS_ROLE_NODE && !read_node(&certificate->subject, identity)) {
        identity->role = TLS_ROLE_NONE;
    }
    return tls_public_key_store(&certificate->pk, &subject->public_key, error);
}

int tls_forgive_clock(void *unused, mbedtls_x509_crt *certificate, int depth, uint32_t *flags)
{
    *flags &= ~(uint32_t)MBEDTLS_X509_BADCERT_FUTURE;
    enum tls_role role = read_role(&certificate->subject);
    if (role == TLS_ROLE_NODE || role == TLS_ROLE_AUTHORITY) {
        *flags &= ~(uint32_t)MBEDTLS_X509_BADCERT_EXPIRED;
    }
    return 0;
}
