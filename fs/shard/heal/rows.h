// Goes through the stored rows of a data segment, a few at a time, with their checksums.
#pragma once

#include "ec/repair.h"
#include "fs/shard/operation.h"

typedef int (*rows_visitor)(void *context, const struct repair_rows *rows);

// With `drop_dead`, stripes that no extent refers to are passed over, and their records deleted, so
// that nothing reads those rows again. That needs a sealed segment. An error ends the visit.
int rows_visit(struct operation *operation, const struct segment *segment, bool drop_dead,
               rows_visitor visitor, void *context);
