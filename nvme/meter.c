// I/O shows itself in `oldest` and then checks `is_shut`; the watcher sets `is_shut` and then reads
// `oldest`. With sequentially consistent atomics, one of the two sees the other.

#include "nvme/meter.h"

#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/sync.h"

#define CACHE_LINE_BYTES 64

// One core's part. That core alone writes it, but for the last two fields.
struct lane {
    struct list flights; // oldest first
    uint64_t flights_begun;
    uint32_t units_in_flight;
    struct list queue;

    _Atomic uint64_t oldest; // the number of the first flight, or 0
    _Atomic uint64_t latencies[METER_CLASSES];
    _Atomic uint64_t units;
    _Atomic uint64_t errors;

    uint64_t oldest_seen;
    uint32_t times_seen;
    uint8_t apart_from_the_next[CACHE_LINE_BYTES];
};

// One read or write, on its caller's stack.
struct flight {
    struct list_link link; // in the queue, and then in the flights
    struct fiber *fiber;
    uint64_t number; // 0 if it was turned away
    uint32_t units;
};

struct meter {
    struct block_device device;
    struct block_device *_Atomic behind;
    _Atomic bool is_shut;
    uint64_t resolution;
    struct core *const *cores;
    uint32_t core_count;
    struct lane *lanes;
};

static struct lane *own_lane(const struct meter *meter)
{
    return &meter->lanes[core_index(core_current())];
}

// With one writer, this needs no locked instruction.
static void count(_Atomic uint64_t *counter, uint64_t amount)
{
    uint64_t value = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, value + amount, memory_order_relaxed);
}

static struct flight *first_of(const struct list *list)
{
    return CONTAINER_OF(list->first, struct flight, link);
}

static void admit(struct lane *lane, struct flight *flight)
{
    flight->number = ++lane->flights_begun;
    lane->units_in_flight += flight->units;
    list_append(&lane->flights, &flight->link);
    if (lane->flights.count == 1) {
        atomic_store(&lane->oldest, flight->number);
    }
}

static void leave(struct lane *lane, struct flight *flight)
{
    lane->units_in_flight -= flight->units;
    list_remove(&lane->flights, &flight->link);
    while (!list_is_empty(&lane->queue) && lane->units_in_flight < METER_DEPTH) {
        struct flight *next = first_of(&lane->queue);
        list_remove(&lane->queue, &next->link);
        admit(lane, next);
        fiber_unpark(next->fiber);
    }
    uint64_t oldest = list_is_empty(&lane->flights) ? 0 : first_of(&lane->flights)->number;
    atomic_store_explicit(&lane->oldest, oldest, memory_order_release);
}

static bool take_turn(struct meter *meter, struct flight *flight)
{
    struct lane *lane = own_lane(meter);
    if (lane->units_in_flight < METER_DEPTH) {
        admit(lane, flight);
    } else if (!atomic_load(&meter->is_shut)) {
        flight->fiber = fiber_current();
        list_append(&lane->queue, &flight->link);
        fiber_park(NEVER);
    }
    if (flight->number != 0 && atomic_load(&meter->is_shut)) {
        leave(lane, flight);
        return false;
    }
    return flight->number != 0;
}

static size_t class_of(const struct meter *meter, uint64_t latency)
{
    size_t class = 0;
    while (class < METER_CLASSES - 1 && latency >= meter->resolution << class) {
        class += 1;
    }
    return class;
}

// Writes `payload`, or if that is NULL reads `into`.
static int pass(struct meter *meter, uint64_t offset, const struct payload *payload,
                struct slice into)
{
    struct lane *lane = own_lane(meter);
    size_t size = payload != NULL ? payload->size : into.size;
    struct flight flight = {.units = divide_up(size, METER_UNIT_BYTES)};
    if (!take_turn(meter, &flight)) {
        return -ENODEV;
    }

    struct block_device *behind = atomic_load(&meter->behind);
    uint64_t begun_at = clock_now();
    int result =
        payload != NULL ? block_write(behind, offset, payload) : block_read(behind, offset, into);
    if (result == 0) {
        count(&lane->latencies[class_of(meter, clock_now() - begun_at)], 1);
        count(&lane->units, flight.units);
    } else {
        count(&lane->errors, 1);
    }
    leave(lane, &flight);
    return result;
}

static int read_metered(struct block_device *device, uint64_t offset, struct slice into)
{
    return pass(CONTAINER_OF(device, struct meter, device), offset, NULL, into);
}

static int write_metered(struct block_device *device, uint64_t offset,
                         const struct payload *payload)
{
    return pass(CONTAINER_OF(device, struct meter, device), offset, payload, (struct slice){0});
}

struct meter *meter_create(struct block_device *device, struct core *const *cores,
                           uint32_t core_count, uint64_t resolution)
{
    static const struct block_operations metered = {.read = read_metered, .write = write_metered};
    struct meter *meter = MEMORY_NEW(struct meter);
    meter->device = *device;
    meter->device.operations = &metered;
    atomic_init(&meter->behind, device);
    meter->resolution = resolution;
    meter->cores = cores;
    meter->core_count = core_count;
    meter->lanes = memory_zeroed(core_count, sizeof *meter->lanes);
    return meter;
}

struct block_device *meter_device(struct meter *meter)
{
    return &meter->device;
}

static void turn_away_queue(void *argument)
{
    struct lane *lane = argument;
    while (!list_is_empty(&lane->queue)) {
        struct flight *flight = first_of(&lane->queue);
        list_remove(&lane->queue, &flight->link);
        fiber_unpark(flight->fiber);
    }
}

void meter_shut(struct meter *meter)
{
    atomic_store(&meter->is_shut, true);
    for (uint32_t i = 0; i < meter->core_count; i++) {
        core_post(meter->cores[i], turn_away_queue, &meter->lanes[i]);
    }
}

void meter_open(struct meter *meter)
{
    atomic_store(&meter->is_shut, false);
}

void meter_replace_device(struct meter *meter, struct block_device *device)
{
    ASSERT(atomic_load(&meter->is_shut));
    atomic_store(&meter->behind, device);
}

struct meter_reading meter_read(const struct meter *meter)
{
    struct meter_reading reading = {0};
    for (struct lane *lane = meter->lanes; lane < meter->lanes + meter->core_count; lane++) {
        for (size_t i = 0; i < METER_CLASSES; i++) {
            reading.latencies[i] += atomic_load(&lane->latencies[i]);
        }
        reading.units += atomic_load(&lane->units);
        reading.errors += atomic_load(&lane->errors);
    }
    return reading;
}

bool meter_is_idle(const struct meter *meter)
{
    for (uint32_t i = 0; i < meter->core_count; i++) {
        if (atomic_load(&meter->lanes[i].oldest) != 0) {
            return false;
        }
    }
    return true;
}

static void do_nothing(void *argument)
{
}

uint32_t meter_count_stall(struct meter *meter)
{
    uint32_t longest = 0;
    for (uint32_t i = 0; i < meter->core_count; i++) {
        struct lane *lane = &meter->lanes[i];
        uint64_t oldest = atomic_load(&lane->oldest);
        lane->times_seen = oldest == lane->oldest_seen ? lane->times_seen + 1 : 1;
        lane->oldest_seen = oldest;
        if (oldest == 0) {
            lane->times_seen = 0;
        } else if (lane->times_seen > 1) {
            core_call(meter->cores[i], do_nothing, NULL);
        }
        longest = max_u64(longest, lane->times_seen);
    }
    return longest;
}
