#include "tests/support/credentials.h"

#include <stdio.h>
#include <string.h>

#include "tests/support/loopback.h"
#include "tests/support/test.h"

struct tls_options credentials_authority(void)
{
    struct tls_options options = {0};
    struct error error;
    CHECK_EQ(tls_key_generate(&options.key, &error), 0);
    CHECK_EQ(tls_certificate_make_authority(&options.key, "rack", &options.certificate, &error), 0);
    options.authority = options.certificate;
    return options;
}

struct tls_options credentials_issue(const struct tls_options *authority, struct tls_issue issue)
{
    struct tls_options options = {.authority = authority->certificate};
    struct error error;
    CHECK_EQ(tls_key_generate(&options.key, &error), 0);
    CHECK_EQ(tls_key_public(&options.key, &issue.subject.public_key, &error), 0);
    CHECK_EQ(tls_certificate_issue(&authority->certificate, &authority->key, &issue,
                                   &options.certificate, &error),
             0);
    return options;
}

struct tls_options credentials_node(const struct tls_options *authority, uint8_t cluster_byte,
                                    uint32_t node)
{
    struct tls_issue issue = {
        .subject.identity = {.role = TLS_ROLE_NODE, .name = "server", .node = node},
        .ip = LOOPBACK_IP,
    };
    memset(issue.subject.identity.cluster_id, cluster_byte, TLS_CLUSTER_ID_BYTES);
    return credentials_issue(authority, issue);
}

struct tls_options credentials_operator(const struct tls_options *authority)
{
    struct tls_issue issue = {.subject.identity = {.role = TLS_ROLE_OPERATOR, .name = "admin"}};
    return credentials_issue(authority, issue);
}

static void save(const char *name, const char *suffix, const char *text)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.%s", test_directory(), name, suffix);
    FILE *file = fopen(path, "w");
    CHECK(file != NULL);
    CHECK(fputs(text, file) >= 0);
    CHECK_EQ(fclose(file), 0);
}

void credentials_save(const struct tls_options *options, const char *name)
{
    char text[TLS_PEM_BYTES];
    tls_key_to_pem(&options->key, text);
    save(name, "key", text);
    tls_certificate_to_pem(&options->certificate, text);
    save(name, "pem", text);
}
