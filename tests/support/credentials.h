// Authorities and credentials for tests.
#pragma once

#include "net/tls/tls.h"

// The result's `key` and `certificate` are the authority's own.
struct tls_options credentials_authority(void);

// Options for a new key, certified as `issue` says, that trust `authority`.
struct tls_options credentials_issue(const struct tls_options *authority, struct tls_issue issue);

// A node at 127.0.0.1, in the cluster whose id is all `cluster_byte`.
struct tls_options credentials_node(const struct tls_options *authority, uint8_t cluster_byte,
                                    uint32_t node);
struct tls_options credentials_operator(const struct tls_options *authority);

// Writes NAME.key and NAME.pem in test_directory().
void credentials_save(const struct tls_options *options, const char *name);
