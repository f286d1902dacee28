/* Each dependency links and works, with musl and with the sanitizers' glibc alike. */
#include "tests/support/test.h"

#include <ini.h>
#include <isa-l/crc.h>
#include <libnvme.h>
#include <liburing.h>
#include <llhttp.h>
#include <mimalloc.h>
#include <openssl/evp.h>
#include <psa/crypto.h>
#include <pthread.h>
#include <raft.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>
#include <yyjson.h>

/* The first bytes of SHA-256("abc"), from FIPS 180-2. */
static const uint8_t ABC_DIGEST[] = {0xba, 0x78, 0x16, 0xbf, 0x8f, 0x01, 0xcf, 0xea};

#ifndef __SANITIZE_ADDRESS__
TEST(mimalloc_serves_the_c_library_too)
{
    char *copy = strdup("weft");
    CHECK(mi_is_in_heap_region(copy));
    free(copy);
}
#endif

TEST(liburing_completes_a_request)
{
    struct io_uring ring;
    struct io_uring_cqe *completion;
    CHECK_EQ(io_uring_queue_init(4, &ring, 0), 0);
    io_uring_prep_nop(io_uring_get_sqe(&ring));
    CHECK_EQ(io_uring_submit(&ring), 1);
    CHECK_EQ(io_uring_wait_cqe(&ring, &completion), 0);
    CHECK_EQ(completion->res, 0);
    io_uring_queue_exit(&ring);
}

TEST(libnvme_names_a_status)
{
    CHECK_CONTAINS(nvme_status_to_string(NVME_SC_LBA_RANGE, false), "LBA Out of Range");
}

TEST(isal_gives_the_check_value_of_crc32c)
{
    unsigned char digits[] = "123456789";
    CHECK_EQ(~crc32_iscsi(digits, 9, UINT32_MAX), 0xe3069283);
}

TEST(libcrypto_hashes)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    CHECK_EQ(EVP_Digest("abc", 3, digest, NULL, EVP_sha256(), NULL), 1);
    CHECK_BYTES(digest, ABC_DIGEST, sizeof(ABC_DIGEST));
}

static void *churn_keys(void *unused)
{
    CHECK_EQ(psa_crypto_init(), PSA_SUCCESS);
    for (int i = 0; i < 20000; i++) {
        psa_key_attributes_t attributes = psa_key_attributes_init();
        psa_key_id_t key;
        psa_set_key_type(&attributes, PSA_KEY_TYPE_AES);
        psa_set_key_bits(&attributes, 128);
        CHECK_EQ(psa_generate_key(&attributes, &key), PSA_SUCCESS);
        CHECK_EQ(psa_destroy_key(key), PSA_SUCCESS);
    }
    return NULL;
}

TEST(threads_share_the_key_store_of_mbedtls)
{
    enum {
        THREADS = 4
    };
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, churn_keys, NULL), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    }
    mbedtls_psa_crypto_free();
}

TEST(raft_starts_as_a_follower)
{
    struct raft raft = {0};
    struct raft_event start = {.type = RAFT_START};
    struct raft_update update;
    CHECK_EQ(raft_init(&raft, NULL, NULL, 1, "1"), 0);
    CHECK_EQ(raft_step(&raft, &start, &update), 0);
    CHECK_EQ(raft_state(&raft), RAFT_FOLLOWER);
    raft_close(&raft, NULL);
}

static int count_entry(void *count, const char *section, const char *name, const char *value)
{
    CHECK_STR(value, "4+2");
    (*(int *)count)++;
    return 1;
}

TEST(inih_parses)
{
    int count = 0;
    CHECK_EQ(ini_parse_string("[cluster]\nstripe = 4+2\n", count_entry, &count), 0);
    CHECK_EQ(count, 1);
}

TEST(yyjson_parses)
{
    yyjson_doc *document = yyjson_read("42", 2, 0);
    CHECK_EQ(yyjson_get_int(yyjson_doc_get_root(document)), 42);
    yyjson_doc_free(document);
}

TEST(llhttp_parses)
{
    const char *request = "PUT / HTTP/1.1\r\n\r\n";
    llhttp_settings_t settings;
    llhttp_t parser;
    llhttp_settings_init(&settings);
    llhttp_init(&parser, HTTP_REQUEST, &settings);
    CHECK_EQ(llhttp_execute(&parser, request, strlen(request)), HPE_OK);
    CHECK_EQ(llhttp_get_method(&parser), HTTP_PUT);
}

TEST(utf8proc_changes_case)
{
    CHECK_EQ(utf8proc_tolower(U'Ä'), U'ä');
}
