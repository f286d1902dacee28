#include "tests/sim/workload/plant.h"

#include "base/clock.h"

void plant_in_call(enum plant plant, struct operation *operation, struct fs_retry *retry)
{
    if (plant == PLANT_FORGOTTEN_RETRY) {
        retry->slot = clock_now();
    }
    // Other bytes in the same place: only a read can tell.
    if (plant == PLANT_LOST_WRITE && operation->kind == OPERATION_WRITE) {
        operation->pattern = 0;
    }
}

void plant_in_result(enum plant plant, struct operation *operation)
{
    struct result *result = &operation->result;
    bool asks_attributes = operation->kind == OPERATION_GET_ATTRIBUTES;
    if (plant == PLANT_WRONG_BYTE && result->data.size > 0) {
        struct slice copy = slice_copy(result->data.data, result->data.size);
        copy.data[copy.size / 2] ^= 1;
        slice_release(&result->data);
        result->data = copy;
    } else if (plant == PLANT_WRONG_SIZE && asks_attributes) {
        result->attributes.size++;
    } else if (plant == PLANT_WRONG_LINK_COUNT && asks_attributes) {
        result->attributes.links++;
    } else if (plant == PLANT_WRONG_ERROR && result->status == -EEXIST) {
        result->status = -ENOENT;
    } else if (plant == PLANT_MISSING_ENTRY && result->entry_count > 0 && result->at_end) {
        result->entry_count--;
    }
}
