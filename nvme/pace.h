// Whether a drive is slow: a verdict on each period's meter readings, with hysteresis.
//
// A period lasts one failure time-out, T, and the meter's resolution is T / PACE_RESOLUTION.
#pragma once

#include "nvme/meter.h"

#define PACE_RESOLUTION 1024

// Ready for use when zeroed.
struct pace {
    bool is_slow;
    bool is_measured;      // some I/O ended in the last period
    uint32_t median_class; // of its latencies
    uint64_t units;        // likewise
    uint32_t dissent;      // periods in a row that contradict `is_slow`
    struct meter_reading last;
};

// Ends a period.
void pace_measure(struct pace *pace, const struct meter_reading *reading);

// Compares the drive with the node's drives in service, which may include it. Call it once all have
// ended the period.
void pace_judge(struct pace *pace, const struct pace *const *all, size_t count);
