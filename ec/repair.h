// Checks, repairs and rebuilds given rows of a segment. The caller decides which, and when.
//
// Nothing is written that has not matched its checksum. So a repair in place puts back the very
// bytes that belong there, and readers of that block are never misled.
#pragma once

#include "ec/stripe.h"

#define REPAIR_ROWS_MAX 64

// Consecutive rows, with the checksums of all their blocks.
struct repair_rows {
    uint32_t first_row;
    uint32_t rows;
    uint32_t checksums[CODE_PIECES_MAX][REPAIR_ROWS_MAX];
};

struct repair_tally {
    uint64_t repaired_blocks;
    uint64_t lost_blocks;   // wrong, with too few right blocks in their row
    uint32_t broken_pieces; // a bit for each chunk that is gone or takes no repair
};

// Reads the rows from every drive that is up, and rewrites the blocks that are wrong. Fails with
// -EHOSTDOWN if some could not be checked or repaired for now.
int repair_check(const struct segment_owner *owner, const struct segment *segment,
                 const struct repair_rows *rows, struct repair_tally *tally);

// For rows with no stored checksums: whether the pieces that are up agree with each other. Returns
// 0, -EIO, or -EHOSTDOWN if that cannot be told for now.
int repair_check_parity(struct ec *ec, const struct segment *segment, uint32_t first_row,
                        uint32_t rows);

// Creates a new chunk for a piece, in a domain that holds none of the segment's pieces but those in
// the mask `moving`, and on `only_drive` unless that is 0. Fails with -ENOSPC or -EHOSTDOWN.
int repair_create_chunk(struct segment_owner *owner, const struct segment *segment, uint32_t piece,
                        uint32_t moving, uint32_t only_drive, struct chunk *chunk);

// Fills the rows of a new chunk, from the piece that it replaces or else from the others.
int repair_fill_chunk(const struct segment_owner *owner, const struct segment *segment,
                      const struct repair_rows *rows, struct chunk chunk,
                      struct repair_tally *tally);
