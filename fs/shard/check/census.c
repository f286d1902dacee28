#include "fs/shard/check/census.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

#define RETRIES_PER_FAILURE_TIMEOUT 50

struct rerun {
    struct census *census;
    operation_function function;
    void *argument;
    size_t size;
    void *saved;
    struct check_totals totals;
};

void census_fault(struct census *census, enum check_kind kind, struct fs_handle file,
                  const char *format, ...)
{
    struct check_fault fault = {.kind = kind, .shard = census->shard->id, .file = file};
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(fault.text, sizeof fault.text, format, arguments);
    va_end(arguments);
    check_report_add(&census->report, &fault);
}

static bool has_ended(const struct census *census)
{
    return census->is_over || census->failure != 0 || census->shard->store.stopped;
}

bool census_retries(struct census *census, int *status)
{
    struct shard *shard = census->shard;

    if (!shard_status_is_transient(*status)) {
        return false;
    }
    store_pause(&shard->store, shard->failure_timeout / RETRIES_PER_FAILURE_TIMEOUT);
    if (has_ended(census)) {
        *status = -ECANCELED;
    }
    return *status != -ECANCELED;
}

int census_breathe(struct census *census)
{
    fiber_yield();
    while (!has_ended(census) && notes_are_full(&census->notes)) {
        event_raise(&census->stirred);
        waitlist_wait(&census->changed);
    }
    return has_ended(census) ? -ECANCELED : 0;
}

static void put_back(const struct rerun *rerun)
{
    rerun->census->report.totals = rerun->totals;
    memcpy(rerun->argument, rerun->saved, rerun->size);
}

static int run_afresh(struct operation *operation, void *argument)
{
    const struct rerun *rerun = argument;

    put_back(rerun);
    return rerun->function(operation, rerun->argument);
}

int census_run(struct census *census, operation_function function, void *argument, size_t size)
{
    struct operation operation = operation_in_background(census->shard);
    struct rerun rerun = {
        census, function, argument, size, memory_duplicate(argument, size), census->report.totals,
    };
    int status;

    do {
        status = operation_run(&operation, run_afresh, &rerun);
    } while (census_retries(census, &status));
    if (status != 0) {
        put_back(&rerun);
    }
    free(rerun.saved);
    return status;
}

void census_call_begin(struct shard_call *call, enum check_message message, struct fs_handle file)
{
    shard_call_begin(call, SHARD_CHECK, file, NULL);
    wire_put_u8(&call->arguments, (uint8_t)message);
}

int census_ask(struct census *census, struct shard_call *call)
{
    int status;

    do {
        status = shard_call_send(call, census->shard->rpc, census->shard->view);
    } while (census_retries(census, &status));
    return status;
}

int census_read_notes(struct census *census, struct notes_cursor *cursor)
{
    int status = census_breathe(census);

    if (status == 0) {
        do {
            status = notes_read(&census->notes, cursor);
        } while (census_retries(census, &status));
    }
    return status;
}
