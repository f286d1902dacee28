#include "fs/shard/check/pass.h"

#include <inttypes.h>

// What is not put back when a stride fails.
struct stride {
    size_t budget;
    struct key visited; // the last key that it came to; empty if none
};

static int take_stride(struct operation *operation, void *argument)
{
    struct pass *pass = argument;
    struct wire_reader value;
    struct bytes key;
    struct scan scan;

    scan.first = pass->next;
    scan.end = pass->end;
    pass->stride->visited.size = 0;
    scan_begin(&scan, operation->transaction, pass->stride->budget);
    while (scan_next(&scan, &key, &value)) {
        key_copy(&pass->stride->visited, key);
        census_count(pass->census, CHECK_COUNT_RECORDS, 1);
        pass->visit(pass, operation, key, &value);
        // Looking ahead could meet damage, and blame this record for it.
        if (pass->stride->budget == 1) {
            key_after(&pass->next, key);
            return 0;
        }
    }
    pass->next = scan.first;
    pass->is_at_end = !scan.paused;
    return 0;
}

static void report_damage(struct census *census, struct bytes key)
{
    struct fs_handle file;
    enum file_record record;
    uint64_t number;

    if (key.data[0] == KEYS_FILE) {
        key_parse_file(key, &file, &record, &number);
        census_fault(census, CHECK_KIND_UNREADABLE, file,
                     "a record of kind %u, or one that it refers to, is malformed or lost", record);
    } else {
        census_fault(census, CHECK_KIND_UNREADABLE, (struct fs_handle){0},
                     "record %" PRIx64 ":%" PRIx64 " of space %u, or one that it refers to, is "
                     "malformed or lost",
                     key_first_number(key), key_second_number(key), key.data[0]);
    }
}

// After damage, it goes one record at a time until it has found the one to blame.
static int advance(struct pass *pass)
{
    struct stride *stride = pass->stride;
    int status = census_run(pass->census, take_stride, pass, pass->size);

    if (status != -EIO || (stride->budget == 1 && stride->visited.size == 0)) {
        return status;
    }
    if (stride->budget > 1) {
        stride->budget = 1;
        return 0;
    }
    if (pass->reports_damage) {
        report_damage(pass->census, key_bytes(&stride->visited));
    }
    pass->damaged++;
    key_after(&pass->next, key_bytes(&stride->visited));
    stride->budget = PASS_STRIDE_RECORDS;
    return 0;
}

static int run(struct pass *pass)
{
    struct stride stride = {.budget = PASS_STRIDE_RECORDS};
    int status = 0;

    pass->stride = &stride;
    pass->is_at_end = false;
    while (status == 0 && !pass->is_at_end) {
        status = advance(pass);
        if (status == 0 && pass->rest != NULL) {
            status = pass->rest(pass);
        }
        if (status == 0) {
            status = census_breathe(pass->census);
        }
    }
    pass->stride = NULL;
    return status;
}

int pass_over_space(struct pass *pass, enum key_space space)
{
    pass->next = (struct key){.size = 1, .data = {(uint8_t)space}};
    pass->end = (struct key){.size = 1, .data = {(uint8_t)(space + 1)}};
    return run(pass);
}

int pass_over_number(struct pass *pass, enum key_space space, uint64_t number)
{
    key_of_shard(&pass->next, space, number, 0);
    key_of_shard(&pass->end, space, number, UINT64_MAX);
    return run(pass);
}
