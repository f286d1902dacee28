// A pass over a range of a shard's records, in strides of one transaction each.
#pragma once

#include "fs/shard/check/census.h"

#define PASS_STRIDE_RECORDS 64

// Put it first in a struct of `size` bytes, all of which are put back as by census_run().
struct pass {
    struct census *census;
    size_t size;
    // The value is whole, with its version. A record that dooms the transaction is passed over.
    void (*visit)(struct pass *pass, struct operation *operation, struct bytes key,
                  struct wire_reader *value);
    // Runs after each stride, and may block. It may be NULL.
    int (*rest)(struct pass *pass);
    bool reports_damage; // those records are faults; a second pass would only repeat them

    uint64_t damaged; // how many it has passed over
    bool is_at_end;
    struct key next;
    struct key end;
    struct stride *stride;
};

// Visits the records of a space, or those whose first number is `number`. Fails with -EIO if the
// tree itself cannot be read.
int pass_over_space(struct pass *pass, enum key_space space);
int pass_over_number(struct pass *pass, enum key_space space, uint64_t number);
