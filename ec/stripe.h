// Writes and reads the rows of a segment.
//
// A stripe is the rows that one write adds. Its data runs down the columns, so that neighbouring
// bytes share a drive and a read touches as few drives as it can:
//
//              piece 0   piece 1   piece 2   piece 3   parity
//     row r       0         3         6         9      P   Q
//     row r+1     1         4         7        10      P   Q
//     row r+2     2         5         8       zeros    P   Q
#pragma once

#include "ec/segment.h"

// Writes `rows` whole rows, padding `data` with zeros, and succeeds only if every piece is durable.
// `checksums`, unless NULL, gets the CRC32C of every block: all of piece 0, then piece 1, and so
// on. After a failure the rows are spent: go on in another segment. -ESTALE means that the shard
// has a newer owner.
int stripe_write(struct ec *ec, const struct segment *segment, uint32_t first_row, uint32_t rows,
                 const struct payload *data, uint32_t *checksums);

// Consecutive blocks of one piece.
struct stripe_range {
    uint32_t piece;
    uint32_t first_row;
    uint32_t rows;
    const uint32_t *checksums; // one for each row
};

// Returns blocks that match their checksums, decoded from the other pieces where the piece itself
// is out of reach, late or wrong. Damage goes to chunk_await_damaged(). Fails with:
//   -ENOENT     a chunk is gone and too few remain, so the address may be stale
//   -EHOSTDOWN  too few drives answered; try again later
//   -EIO        every drive answered, and no k of them give the right bytes
int stripe_read(struct ec *ec, const struct segment *segment, struct stripe_range range,
                struct slice *blocks);

// The same, for those who repair: it does not report the damage that it meets.
int stripe_recover(struct ec *ec, const struct segment *segment, struct stripe_range range,
                   struct slice *blocks);
