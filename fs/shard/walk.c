#include "fs/shard/walk.h"

#define RECORDS_PER_TRANSACTION 512

struct stride {
    struct walk *walk;
    walk_filter filter;
    struct scan scan;
    bool found;
};

void walk_begin(struct walk *walk, enum key_space space, uint64_t low, uint64_t high)
{
    key_of_shard(&walk->first, space, low, 0);
    key_of_shard(&walk->end, space, high, UINT64_MAX);
    walk->end.data[walk->end.size++] = 0;
}

static void begin_stride(struct stride *stride, struct operation *operation)
{
    stride->scan.first = stride->walk->first; // which may be longer than any record's key
    key_copy(&stride->scan.end, key_bytes(&stride->walk->end));
    scan_begin(&stride->scan, operation->transaction, RECORDS_PER_TRANSACTION);
}

static int find_one(struct operation *operation, void *argument)
{
    struct stride *stride = argument;
    struct walk *walk = stride->walk;
    struct wire_reader value;
    struct bytes key;

    begin_stride(stride, operation);
    stride->found = scan_next(&stride->scan, &key, &value);
    if (stride->found) {
        key_copy(&walk->key, key);
        walk->value = wire_reader(walk->storage, min_u64(value.remaining, sizeof walk->storage));
        wire_get_bytes(&value, walk->storage, walk->value.remaining);
        value_check_version(&walk->value);
    }
    return 0;
}

static int delete_some(struct operation *operation, void *argument)
{
    struct stride *stride = argument;
    struct wire_reader value;
    struct bytes key;

    begin_stride(stride, operation);
    while (scan_next(&stride->scan, &key, &value)) {
        value_check_version(&value);
        if (stride->filter == NULL || stride->filter(operation->shard, &value)) {
            key_copy(&stride->walk->key, key);
            transaction_delete(operation->transaction, &stride->walk->key);
        }
    }
    return 0;
}

// Runs the function until its scan no longer pauses.
static int run_strides(struct stride *stride, struct operation *operation,
                       operation_function function)
{
    for (;;) {
        int status = operation_run(operation, function, stride);
        if (status != 0 || !stride->scan.paused) {
            return status;
        }
        stride->walk->first = stride->scan.first;
        fiber_yield();
    }
}

int walk_next(struct walk *walk, struct operation *operation)
{
    struct stride stride = {.walk = walk};
    int status = run_strides(&stride, operation, find_one);

    if (status != 0 || !stride.found) {
        return status;
    }
    key_after(&walk->first, key_bytes(&walk->key));
    return 1;
}

int walk_delete(struct walk *walk, struct operation *operation, walk_filter filter)
{
    struct stride stride = {.walk = walk, .filter = filter};
    return run_strides(&stride, operation, delete_some);
}
