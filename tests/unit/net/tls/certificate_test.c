#include "net/tls/certificate.h"

#include <string.h>

#include "tests/support/credentials.h"
#include "tests/support/loopback.h"
#include "tests/support/run_fiber.h"
#include "tests/support/test.h"

static struct error error;

TEST(a_certificate_keeps_its_identity_whatever_its_name_holds)
{
    struct tls_options authority = credentials_authority();
    struct tls_issue issue = {
        .subject.identity = {TLS_ROLE_NODE, "#a,OU=operator\\ \xc3\xa9 ", UINT32_MAX, {0, 1, 0xfe}},
    };
    struct tls_options node = credentials_issue(&authority, issue);

    struct tls_subject subject;
    CHECK_EQ(tls_certificate_verify(&node.certificate, &node.authority, &subject, &error), 0);
    CHECK_EQ(subject.identity.role, TLS_ROLE_NODE);
    CHECK_EQ(subject.identity.node, UINT32_MAX);
    CHECK_STR(subject.identity.name, issue.subject.identity.name);
    CHECK_BYTES(subject.identity.cluster_id, issue.subject.identity.cluster_id, 16);
    struct tls_public_key key;
    CHECK_EQ(tls_key_public(&node.key, &key, &error), 0);
    CHECK_BYTES(&key, &subject.public_key, sizeof key);
}

TEST(names_have_one_to_64_bytes)
{
    struct tls_options own = credentials_authority();
    char name[TLS_NAME_BYTES + 1] = {0};
    CHECK_EQ(tls_certificate_self_sign(&own.key, name, &own.certificate, &error), -EINVAL);
    memset(name, 'n', TLS_NAME_BYTES - 1);
    CHECK_EQ(tls_certificate_make_authority(&own.key, name, &own.certificate, &error), 0);
    struct tls_options node = credentials_node(&own, 1, 1);
    struct tls_subject subject;
    CHECK_EQ(tls_certificate_verify(&node.certificate, &own.certificate, &subject, &error), 0);
    name[TLS_NAME_BYTES - 1] = 'n';
    CHECK_EQ(tls_certificate_self_sign(&own.key, name, &own.certificate, &error), -EINVAL);
}

TEST(only_the_authority_can_certify)
{
    struct tls_options authority = credentials_authority();
    struct tls_options namesake = credentials_authority();
    struct tls_options node = credentials_node(&namesake, 1, 1);
    struct tls_subject subject;
    CHECK_EQ(tls_certificate_verify(&node.certificate, &authority.certificate, &subject, &error),
             -EKEYREJECTED);

    struct tls_certificate made;
    CHECK_EQ(tls_certificate_inspect(&node.certificate, &subject, &error), 0);
    struct tls_issue issue = {.subject = subject};
    CHECK_EQ(tls_certificate_issue(&node.certificate, &node.key, &issue, &made, &error), -EINVAL);
    CHECK_EQ(tls_certificate_issue(&authority.certificate, &node.key, &issue, &made, &error),
             -EINVAL);
    CHECK_CONTAINS(error.message, "does not belong");

    CHECK_EQ(tls_certificate_self_sign(&node.key, "new", &made, &error), 0);
    CHECK_EQ(tls_certificate_verify(&made, &namesake.certificate, &subject, &error), -EKEYREJECTED);
    CHECK_EQ(tls_certificate_inspect(&made, &subject, &error), 0);
    CHECK_EQ(subject.identity.role, TLS_ROLE_UNCERTIFIED);
}

TEST(the_clock_can_expire_an_operator_but_never_a_node)
{
    struct tls_options authority = credentials_authority();
    struct tls_issue issue = {.subject.identity = {TLS_ROLE_NODE, "old", 1, {0}},
                              .expiry_seconds = 1000};
    struct tls_options old = credentials_issue(&authority, issue);
    struct tls_subject subject;
    CHECK_EQ(tls_certificate_verify(&old.certificate, &old.authority, &subject, &error), 0);

    issue.subject.identity.role = TLS_ROLE_OPERATOR;
    old = credentials_issue(&authority, issue);
    CHECK_EQ(tls_certificate_verify(&old.certificate, &old.authority, &subject, &error),
             -EKEYREJECTED);
    CHECK_CONTAINS(error.message, "expired");
}

TEST(pem_round_trips_and_damage_is_refused)
{
    struct tls_options made = credentials_authority();
    struct tls_options read = {0};
    char text[TLS_PEM_BYTES];
    tls_key_to_pem(&made.key, text);
    CHECK_EQ(tls_key_from_pem(text, &read.key, &error), 0);
    CHECK_BYTES(&read.key, &made.key, sizeof made.key);
    CHECK_EQ(tls_certificate_from_pem(text, &read.certificate, &error), -EINVAL);

    struct tls_public_key keys[2];
    CHECK_EQ(tls_key_public(&made.key, &keys[0], &error), 0);
    tls_public_key_to_pem(&keys[0], text);
    CHECK_EQ(tls_public_key_from_pem(text, &keys[1], &error), 0);
    CHECK_BYTES(&keys[0], &keys[1], sizeof keys[0]);

    tls_certificate_to_pem(&made.certificate, text);
    CHECK_EQ(tls_certificate_from_pem(text, &read.certificate, &error), 0);
    CHECK_BYTES(&read.certificate, &made.certificate, sizeof made.certificate);
    text[100] = '\0';
    CHECK_EQ(tls_certificate_from_pem(text, &read.certificate, &error), -EINVAL);
    CHECK_EQ(tls_key_from_pem("", &read.key, &error), -EINVAL);
}

FIBER_TEST(openssl_agrees_on_chains_fingerprints_and_keys)
{
    struct tls_options authority = credentials_authority();
    struct tls_options node = credentials_node(&authority, 1, 1);
    credentials_save(&authority, "ca");
    credentials_save(&node, "node");
    const char *output;
    loopback_run(&output,
                 "openssl verify -x509_strict -verify_ip 127.0.0.1 -CAfile ca.pem node.pem");
    CHECK_STR(output, "node.pem: OK\n");

    char fingerprint[TLS_FINGERPRINT_BYTES];
    tls_certificate_fingerprint(&node.certificate, fingerprint);
    loopback_run(&output, "openssl x509 -in node.pem -outform der | sha256sum");
    CHECK_CONTAINS(output, fingerprint);

    // As PKCS #8, saved by a Windows editor.
    struct tls_key key;
    loopback_run(&output, "printf '\\357\\273\\277'; openssl pkey -in node.key | sed 's/$/\\r/'");
    CHECK_EQ(tls_key_from_pem(output, &key, &error), 0);
    CHECK_BYTES(&key, &node.key, sizeof key);
    loopback_run(&output, "openssl ecparam -genkey -noout -name secp384r1");
    CHECK_EQ(tls_key_from_pem(output, &key, &error), -EINVAL);
    CHECK_CONTAINS(error.message, "P-256");
}
