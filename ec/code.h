// The Reed-Solomon code, on ISA-L. Pieces 0 to k-1 are the data, and the next m are parity.
//
// Parity piece i is the sum over data pieces j of j's bytes divided by (i XOR j), in GF(2^8) with
// the polynomial 0x11d. That is a Cauchy matrix, so any k pieces give the rest. With k = 1, every
// piece is a plain copy.
#pragma once

#include "cluster/map.h"

#define CODE_PIECES_MAX (MAP_DATA_PIECES_MAX + MAP_PARITY_PIECES_MAX)

struct code;

struct code *code_create(uint32_t data_pieces, uint32_t parity_pieces);

// Computes `size` bytes of each parity piece. `pieces` has k+m entries.
void code_encode(const struct code *code, uint8_t **pieces, size_t size);

// Computes piece `wanted` from the k pieces whose bits are set in `sources`. `pieces` has k+m
// entries, of which only those are read.
void code_decode(const struct code *code, uint8_t *const *pieces, uint32_t sources, uint32_t wanted,
                 uint8_t *into, size_t size);
