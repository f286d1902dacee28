#include "base/counters.h"

#include "base/core_private.h"

void counter_add(enum counter counter, uint64_t amount)
{
    core_current()->counters[counter] += amount;
}

uint64_t counter_read(const struct core *core, enum counter counter)
{
    return core->counters[counter];
}

const char *counter_name(enum counter counter)
{
#define COUNTER_NAME(constant, name) [constant] = (name),
    static const char *const names[] = {COUNTERS(COUNTER_NAME)};
    return names[counter];
}
