#include "ec/code.h"

#include <isa-l/erasure_code.h>
#include <string.h>

#include "base/memory.h"

// ISA-L expands each coefficient to this many bytes, which differ by processor: never store them.
#define TABLE_BYTES 32

struct code {
    int k;
    int m;
    uint8_t matrix[CODE_PIECES_MAX * MAP_DATA_PIECES_MAX]; // a row of k coefficients for each piece
    uint8_t tables[TABLE_BYTES * MAP_DATA_PIECES_MAX * MAP_PARITY_PIECES_MAX];
};

struct code *code_create(uint32_t data_pieces, uint32_t parity_pieces)
{
    struct code *code = MEMORY_NEW(struct code);

    code->k = (int)data_pieces;
    code->m = (int)parity_pieces;
    if (code->k == 1) {
        memset(code->matrix, 1, 1 + parity_pieces);
    } else {
        gf_gen_cauchy1_matrix(code->matrix, code->k + code->m, code->k);
    }
    ec_init_tables(code->k, code->m, &code->matrix[(size_t)data_pieces * data_pieces],
                   code->tables);
    return code;
}

void code_encode(const struct code *code, uint8_t **pieces, size_t size)
{
    ec_encode_data((int)size, code->k, code->m, (uint8_t *)code->tables, pieces, pieces + code->k);
}

void code_decode(const struct code *code, uint8_t *const *pieces, uint32_t sources, uint32_t wanted,
                 uint8_t *into, size_t size)
{
    size_t k = (size_t)code->k;
    uint8_t *inputs[MAP_DATA_PIECES_MAX];
    uint8_t rows[MAP_DATA_PIECES_MAX * MAP_DATA_PIECES_MAX];
    uint8_t inverse[MAP_DATA_PIECES_MAX * MAP_DATA_PIECES_MAX];

    ASSERT(__builtin_popcount(sources) == code->k);
    for (size_t i = 0; i < k; i++) {
        size_t piece = (size_t)__builtin_ctz(sources);
        sources &= sources - 1;
        inputs[i] = pieces[piece];
        memcpy(&rows[i * k], &code->matrix[piece * k], k);
    }
    ASSERT(gf_invert_matrix(rows, inverse, code->k) == 0);

    // The inverse gives the data from the sources, and the wanted row gives the piece from the
    // data.
    uint8_t coefficients[MAP_DATA_PIECES_MAX] = {0};
    for (size_t source = 0; source < k; source++) {
        for (size_t data = 0; data < k; data++) {
            coefficients[source] ^=
                gf_mul(code->matrix[wanted * k + data], inverse[data * k + source]);
        }
    }
    uint8_t tables[TABLE_BYTES * MAP_DATA_PIECES_MAX];
    ec_init_tables(code->k, 1, coefficients, tables);
    ec_encode_data((int)size, code->k, 1, tables, inputs, &into);
}
