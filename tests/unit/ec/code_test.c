#include <stdlib.h>

#include "base/random.h"
#include "ec/code.h"
#include "tests/support/test.h"

#define SIZE 256

static uint8_t storage[CODE_PIECES_MAX][SIZE];

static struct code *encode_noise(uint32_t k, uint32_t m, uint8_t **pieces)
{
    struct code *code = code_create(k, m);
    struct random random = {k};

    for (uint32_t piece = 0; piece < k + m; piece++) {
        pieces[piece] = storage[piece];
        for (size_t i = 0; i < SIZE; i++) {
            storage[piece][i] = (uint8_t)random_next(&random);
        }
    }
    code_encode(code, pieces, SIZE);
    return code;
}

static void check_every_loss(uint32_t k, uint32_t m)
{
    uint8_t *pieces[CODE_PIECES_MAX];
    struct code *code = encode_noise(k, m, pieces);
    uint8_t decoded[SIZE];

    for (uint32_t sources = 0; sources < 1U << (k + m); sources++) {
        for (uint32_t lost = 0; __builtin_popcount(sources) == (int)k && lost < k + m; lost++) {
            if ((sources & 1U << lost) == 0) {
                code_decode(code, pieces, sources, lost, decoded, SIZE);
                CHECK_BYTES(decoded, pieces[lost], SIZE);
            }
        }
    }
    free(code);
}

TEST(any_k_pieces_give_every_other)
{
    for (uint32_t k = 1; k <= MAP_DATA_PIECES_MAX; k++) {
        for (uint32_t m = 2; m <= MAP_PARITY_PIECES_MAX; m++) {
            check_every_loss(k, m);
        }
    }
}

static uint8_t multiply(uint8_t a, uint8_t b)
{
    uint8_t product = 0;
    for (; b != 0; b >>= 1) {
        product ^= b & 1 ? a : 0;
        a = (uint8_t)(a << 1 ^ (a & 0x80 ? 0x1d : 0));
    }
    return product;
}

static uint8_t divide(uint8_t a, uint8_t b)
{
    uint8_t quotient = 0;
    while (multiply(quotient, b) != a) {
        quotient++;
    }
    return quotient;
}

// Parity is on drives, so a new version of the library must not change it.
TEST(parity_follows_the_documented_formula)
{
    uint8_t *pieces[CODE_PIECES_MAX];

    free(encode_noise(4, 2, pieces));
    for (uint8_t parity = 4; parity < 6; parity++) {
        for (size_t i = 0; i < SIZE; i++) {
            uint8_t sum = 0;
            for (uint8_t data = 0; data < 4; data++) {
                sum ^= divide(pieces[data][i], parity ^ data);
            }
            CHECK_EQ(pieces[parity][i], sum);
        }
    }
}
