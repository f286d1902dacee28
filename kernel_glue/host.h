// The parts of `struct world` that are the same for every reactor. They ignore `context`.
#pragma once

#include "base/log.h"

uint64_t host_monotonic_ns(void *context);
uint64_t host_wall_ns(void *context);
void host_entropy(void *context, void *into, size_t size);
void host_log(void *context, enum log_level level, const char *line);
void *host_stack_create(void *context, size_t size);
void host_stack_destroy(void *context, void *stack, size_t size);
