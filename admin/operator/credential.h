// The operator's credential: a directory that only its owner can read.
//
//     authority.crt   the cluster's CA; public, and baked into the image
//     authority.key   certifies nodes, so only `weft cluster create` and `node add` read it
//     operator.crt    the client certificate that nodes obey, issued by the CA
//     operator.key
#pragma once

#include "kernel_glue/file.h"
#include "net/tls/certificate.h"

#define CREDENTIAL_AUTHORITY_FILE "authority.crt"

struct credential {
    struct tls_certificate authority;
    struct tls_certificate certificate;
    struct tls_key key;
};

// Gives `given` unless it is NULL, and otherwise weft/CLUSTER in $XDG_CONFIG_HOME or ~/.config.
int credential_directory(const char *given, const char *cluster, struct file_path *directory,
                         struct error *error);

// Makes a credential, wholly or not at all, unless the directory has one. It never replaces one.
// `made` says which happened.
int credential_ensure(const char *directory, const char *cluster, bool *made, struct error *error);

// Both refuse a key that others than its owner can read.
int credential_load(const char *directory, struct credential *credential, struct error *error);
int credential_load_authority_key(const char *directory, struct tls_key *key, struct error *error);

int credential_read_certificate(const char *path, struct tls_certificate *certificate,
                                struct error *error);
