#include "nvme/transfer.h"

#include <string.h>

#define COMMANDS_AT_ONCE 16
#define VECTORS_AT_ONCE 256

// The kernel does not retry passthrough commands, and a controller's reset cancels all of them.
#define RETRIES 5
#define FIRST_RETRY_DELAY (10 * MILLISECOND)

// Commands that run together.
struct batch {
    struct transfer_device *device;
    struct transfer_command commands[COMMANDS_AT_ONCE];
    struct reactor_call calls[COMMANDS_AT_ONCE];
    size_t command_count;
    struct iovec vectors[VECTORS_AT_ONCE];
    size_t vector_count;
};

bool transfer_fits(const struct block_device *device, uint64_t offset, size_t size)
{
    return offset % BLOCK_BYTES == 0 && size % BLOCK_BYTES == 0 && offset <= device->size_bytes &&
           size <= device->size_bytes - offset;
}

static bool is_aligned(const uint8_t *address)
{
    return (uintptr_t)address % BLOCK_BYTES == 0;
}

static void begin_command(struct batch *batch, size_t index)
{
    batch->device->begin(batch->device, &batch->commands[index], &batch->calls[index]);
}

static int finish_command(struct batch *batch, size_t index)
{
    for (unsigned retries = 0;; retries++) {
        int result = batch->device->conclude(batch->device, &batch->commands[index],
                                             reactor_call_wait(&batch->calls[index], NEVER));
        if (result != -EAGAIN) {
            return result;
        }
        if (retries == RETRIES) {
            return -EIO;
        }
        fiber_sleep(FIRST_RETRY_DELAY << retries);
        begin_command(batch, index);
    }
}

// Runs the batch, and empties it.
static int run_batch(struct batch *batch)
{
    for (size_t i = 0; i < batch->command_count; i++) {
        begin_command(batch, i);
    }
    int first_failure = 0;
    for (size_t i = 0; i < batch->command_count; i++) {
        int result = finish_command(batch, i);
        first_failure = first_failure < 0 ? first_failure : result;
    }
    batch->command_count = 0;
    batch->vector_count = 0;
    return first_failure;
}

// Adds as much of the memory as one command takes, and returns how much. 0 if the batch is full.
static size_t add_to_batch(struct batch *batch, bool write, uint64_t offset, void *data,
                           size_t size)
{
    size_t limit = batch->device->command_bytes_max;
    bool needs_command =
        batch->command_count == 0 || batch->commands[batch->command_count - 1].size == limit;
    if (batch->vector_count == VECTORS_AT_ONCE ||
        (needs_command && batch->command_count == COMMANDS_AT_ONCE)) {
        return 0;
    }
    if (needs_command) {
        batch->commands[batch->command_count++] = (struct transfer_command){
            .write = write, .offset = offset, .vectors = &batch->vectors[batch->vector_count]};
    }

    struct transfer_command *command = &batch->commands[batch->command_count - 1];
    size_t taken = min_u64(size, limit - command->size);
    batch->vectors[batch->vector_count++] = (struct iovec){.iov_base = data, .iov_len = taken};
    command->vector_count++;
    command->size += taken;
    return taken;
}

static int transfer_aligned(struct block_device *device, bool write, uint64_t offset,
                            const struct slice *slices, size_t count)
{
    struct batch batch; // large, so only what is used gets set
    batch.device = CONTAINER_OF(device, struct transfer_device, device);
    batch.command_count = 0;
    batch.vector_count = 0;

    for (size_t i = 0; i < count; i++) {
        size_t done = 0;
        while (done < slices[i].size) {
            size_t taken =
                add_to_batch(&batch, write, offset, slices[i].data + done, slices[i].size - done);
            int result = taken == 0 ? run_batch(&batch) : 0;
            if (result < 0) {
                return result;
            }
            done += taken;
            offset += taken;
        }
    }
    return run_batch(&batch);
}

static int transfer_read(struct block_device *device, uint64_t offset, struct slice into)
{
    if (!transfer_fits(device, offset, into.size)) {
        return -EINVAL;
    }
    if (into.size == 0 || is_aligned(into.data)) {
        return transfer_aligned(device, false, offset, &into, 1);
    }
    struct slice bounce = slice_allocate(into.size);
    int result = transfer_aligned(device, false, offset, &bounce, 1);
    if (result == 0) {
        memcpy(into.data, bounce.data, into.size);
    }
    slice_release(&bounce);
    return result;
}

// Extends `aligned`, which holds a start of `source`, up to byte `end` with a copy.
static void bounce_up_to(struct payload *aligned, const struct payload *source, size_t end)
{
    if (end > aligned->size) {
        struct slice bounce = slice_allocate(end - aligned->size);
        payload_copy_out(source, aligned->size, bounce.data, bounce.size);
        payload_append(aligned, bounce);
    }
}

// Returns the same bytes in aligned slices, sharing every block that already lies aligned.
static struct payload align_payload(const struct payload *source)
{
    struct payload aligned = {0};
    size_t position = 0;
    for (size_t i = 0; i < source->count; i++) {
        struct slice slice = payload_slices(source)[i];
        size_t skipped = round_up(position, BLOCK_BYTES) - position;
        if (slice.size >= skipped + BLOCK_BYTES && is_aligned(slice.data + skipped)) {
            bounce_up_to(&aligned, source, position + skipped);
            size_t size = (slice.size - skipped) / BLOCK_BYTES * BLOCK_BYTES;
            payload_append(&aligned, slice_share(slice, skipped, size));
        }
        position += slice.size;
    }
    bounce_up_to(&aligned, source, source->size);
    return aligned;
}

static int transfer_write(struct block_device *device, uint64_t offset,
                          const struct payload *payload)
{
    if (!transfer_fits(device, offset, payload->size)) {
        return -EINVAL;
    }
    struct payload aligned = align_payload(payload);
    int result = transfer_aligned(device, true, offset, payload_slices(&aligned), aligned.count);
    payload_release(&aligned);
    return result;
}

const struct block_operations transfer_operations = {.read = transfer_read,
                                                     .write = transfer_write};
