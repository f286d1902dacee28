// What a shard keeps in memory about the others, for loans.c and births.c.
#pragma once

#include "fs/shard/names/births.h"

struct birth_peer {
    struct shard *shard; // this one, while a delivery runs
    uint64_t next_number;
    uint64_t end_number;
    uint64_t shunned_until; // after it failed to lend
    struct mutex borrowing;
    uint64_t delivered; // the outbox is empty up to this number
    bool delivering;
};

struct births {
    uint32_t next_peer;
    uint32_t peer_count;
    struct birth_peer peers[];
};

// Finds who borrowed one of this shard's numbers, or returns false if nobody has.
bool loans_find_borrower(struct operation *operation, uint64_t number, uint32_t *borrower);
