#include "nvme/pace.h"

// A latency in class c is at least T / 2^(11 - c), and each class doubles it.
#define SLOW_CLASS_AMONG_PEERS 5 // T/64
#define SLOW_CLASS_ALONE 8       // T/8
#define SLOW_CLASSES_BEHIND 3

// A drive that does this much in a period, and twice what its peers do, is only busy.
#define BUSY_UNITS 2000

#define PERIODS_TO_ACCUSE 3
#define PERIODS_TO_ACQUIT 6

struct peers {
    uint64_t classes[METER_CLASSES];
    uint64_t count;
    uint64_t units;
};

static uint32_t class_of_rank(const uint64_t *classes, uint64_t rank)
{
    uint32_t class = 0;
    for (uint64_t below = classes[0]; below <= rank; below += classes[class]) {
        class += 1;
    }
    return class;
}

void pace_measure(struct pace *pace, const struct meter_reading *reading)
{
    uint64_t classes[METER_CLASSES];
    uint64_t count = 0;
    for (size_t i = 0; i < METER_CLASSES; i++) {
        classes[i] = reading->latencies[i] - pace->last.latencies[i];
        count += classes[i];
    }
    pace->is_measured = count > 0;
    pace->median_class = count > 0 ? class_of_rank(classes, count / 2) : 0;
    pace->units = reading->units - pace->last.units;
    pace->last = *reading;
}

// A drive that is slow must get twice as fast as this asks, to be cleared.
static bool seems_slow(const struct pace *pace, const struct peers *peers)
{
    if (pace->units >= BUSY_UNITS && pace->units * peers->count >= 2 * peers->units) {
        return false;
    }
    uint32_t limit = SLOW_CLASS_ALONE;
    if (peers->count > 0) {
        uint32_t usual = class_of_rank(peers->classes, (peers->count - 1) / 2);
        limit = max_u64(SLOW_CLASS_AMONG_PEERS, usual + SLOW_CLASSES_BEHIND);
    }
    return pace->median_class + pace->is_slow >= limit;
}

void pace_judge(struct pace *pace, const struct pace *const *all, size_t count)
{
    if (!pace->is_measured) {
        return;
    }
    struct peers peers = {0};
    for (size_t i = 0; i < count; i++) {
        if (all[i] != pace && all[i]->is_measured) {
            peers.classes[all[i]->median_class]++;
            peers.count++;
            peers.units += all[i]->units;
        }
    }
    pace->dissent = seems_slow(pace, &peers) != pace->is_slow ? pace->dissent + 1 : 0;
    if (pace->dissent >= (pace->is_slow ? PERIODS_TO_ACQUIT : PERIODS_TO_ACCUSE)) {
        pace->is_slow = !pace->is_slow;
        pace->dissent = 0;
    }
}
