#include "admin/operator/credential.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PEM_FILE_MAX (64 * KIB)

enum part {
    AUTHORITY_CERTIFICATE,
    AUTHORITY_KEY,
    OPERATOR_CERTIFICATE,
    OPERATOR_KEY,
    PART_COUNT,
};

static struct file_path part_path(const char *directory, enum part part)
{
    static const char *const names[PART_COUNT] = {
        [AUTHORITY_CERTIFICATE] = CREDENTIAL_AUTHORITY_FILE,
        [AUTHORITY_KEY] = "authority.key",
        [OPERATOR_CERTIFICATE] = "operator.crt",
        [OPERATOR_KEY] = "operator.key",
    };
    return file_path("%s/%s", directory, names[part]);
}

int credential_directory(const char *given, const char *cluster, struct file_path *directory,
                         struct error *error)
{
    const char *settings = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");
    if (given != NULL) {
        *directory = file_path("%s", given);
    } else if (settings != NULL && settings[0] == '/') {
        *directory = file_path("%s/weft/%s", settings, cluster);
    } else if (home != NULL && home[0] != '\0') {
        *directory = file_path("%s/.config/weft/%s", home, cluster);
    } else {
        return error_set(error, -ENOENT, "HOME is not set, so give --credential DIR");
    }
    return 0;
}

static int generate(const char *cluster, char texts[PART_COUNT][TLS_PEM_BYTES], struct error *error)
{
    struct tls_key authority_key;
    struct credential made;
    struct tls_issue issue = {.subject.identity = {.role = TLS_ROLE_OPERATOR, .name = "operator"}};
    int status = tls_key_generate(&authority_key, error);
    if (status == 0) {
        status = tls_certificate_make_authority(&authority_key, cluster, &made.authority, error);
    }
    if (status == 0) {
        status = tls_key_generate(&made.key, error);
    }
    if (status == 0) {
        status = tls_key_public(&made.key, &issue.subject.public_key, error);
    }
    if (status == 0) {
        status = tls_certificate_issue(&made.authority, &authority_key, &issue, &made.certificate,
                                       error);
    }
    if (status == 0) {
        tls_certificate_to_pem(&made.authority, texts[AUTHORITY_CERTIFICATE]);
        tls_key_to_pem(&authority_key, texts[AUTHORITY_KEY]);
        tls_certificate_to_pem(&made.certificate, texts[OPERATOR_CERTIFICATE]);
        tls_key_to_pem(&made.key, texts[OPERATOR_KEY]);
    }
    return status;
}

// Fills a directory beside the final one, and renames it. That replaces only an empty directory.
static int store(const char *directory, char texts[PART_COUNT][TLS_PEM_BYTES], struct error *error)
{
    struct file_path copy = file_path("%s", directory);
    const char *parent = dirname(copy.text);
    int status = file_make_directories(parent, error);
    if (status != 0) {
        return status;
    }
    struct file_path draft = file_path("%s/.credential-XXXXXX", parent);
    if (mkdtemp(draft.text) == NULL) {
        return error_set_errno(error, -errno, "cannot make a directory in %s", parent);
    }
    for (enum part part = 0; part < PART_COUNT && status == 0; part++) {
        status = file_write_private(part_path(draft.text, part).text, texts[part], error);
    }
    if (status == 0 && rename(draft.text, directory) != 0) {
        status = error_set_errno(error, -errno, "cannot put a new credential at %s", directory);
    }
    if (status != 0) {
        for (enum part part = 0; part < PART_COUNT; part++) {
            unlink(part_path(draft.text, part).text);
        }
        rmdir(draft.text);
        return status;
    }
    return file_sync_parent(directory, error);
}

int credential_ensure(const char *directory, const char *cluster, bool *made, struct error *error)
{
    *made = false;
    if (file_exists(part_path(directory, AUTHORITY_CERTIFICATE).text)) {
        return 0;
    }
    char texts[PART_COUNT][TLS_PEM_BYTES];
    int status = generate(cluster, texts, error);
    if (status == 0) {
        status = store(directory, texts, error);
    }
    *made = status == 0;
    return status;
}

int credential_read_certificate(const char *path, struct tls_certificate *certificate,
                                struct error *error)
{
    char *text = NULL;
    int status = file_read(path, PEM_FILE_MAX, &text, NULL, error);
    if (status == 0 && (status = tls_certificate_from_pem(text, certificate, error)) != 0) {
        error_prefix(error, status, "%s", path);
    }
    free(text);
    return status;
}

static int read_key(const char *path, struct tls_key *key, struct error *error)
{
    struct stat file;
    if (stat(path, &file) == 0 && (file.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
        return error_set(error, -EPERM, "%s is open to other users; run chmod 600 on it", path);
    }
    char *text = NULL;
    int status = file_read(path, PEM_FILE_MAX, &text, NULL, error);
    if (status == 0 && (status = tls_key_from_pem(text, key, error)) != 0) {
        error_prefix(error, status, "%s", path);
    }
    free(text);
    return status;
}

int credential_load(const char *directory, struct credential *credential, struct error *error)
{
    int status = credential_read_certificate(part_path(directory, AUTHORITY_CERTIFICATE).text,
                                             &credential->authority, error);
    if (status == -ENOENT) {
        return error_set(error, status,
                         "there is no credential in %s; give --credential the directory that "
                         "`weft image build` made",
                         directory);
    }
    if (status == 0) {
        status = credential_read_certificate(part_path(directory, OPERATOR_CERTIFICATE).text,
                                             &credential->certificate, error);
    }
    if (status == 0) {
        status = read_key(part_path(directory, OPERATOR_KEY).text, &credential->key, error);
    }
    return status;
}

int credential_load_authority_key(const char *directory, struct tls_key *key, struct error *error)
{
    return read_key(part_path(directory, AUTHORITY_KEY).text, key, error);
}
