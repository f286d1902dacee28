// What the five fuzz targets share. docs/fuzzing.md describes them.
//
// An input's first byte selects a mode of the target, which gets the rest. Everything runs in the
// simulator's driver fiber, so waits take no real time. A finding ends the process.
#pragma once

#include "base/wire.h"
#include "tests/sim/world/sim.h"

struct fuzz_mode {
    const char *name;
    void (*run)(struct wire_reader input);
    // Passes valid inputs, made by the product's own encoders, to fuzz_emit().
    void (*seed)(void);
    // It runs against a cluster, which lives on, so the heap may grow from one input to the next.
    bool keeps_state;
};

struct fuzz_target {
    const char *name;
    const struct fuzz_mode *modes;
    size_t mode_count;
};

extern const struct fuzz_target fuzz_config;
extern const struct fuzz_target fuzz_http;
extern const struct fuzz_target fuzz_nfs;
extern const struct fuzz_target fuzz_rpc;
extern const struct fuzz_target fuzz_disk;

// Runs `function` in a new simulated world. The calls below belong inside it.
void fuzz_enter(void (*function)(void *argument), void *argument);
struct sim *fuzz_sim(void);

// Returns the mode that it ran, or NULL if the input selects none.
const struct fuzz_mode *fuzz_run(const struct fuzz_target *target, const uint8_t *bytes,
                                 size_t size);

// Gets each seed, with its selector, once all have been made.
typedef void (*fuzz_sink)(void *context, const uint8_t *bytes, size_t size);

// Fails if a mode has no seed.
void fuzz_make_seeds(const struct fuzz_target *target, fuzz_sink sink, void *context);

// For a mode's `seed`.
void fuzz_emit(const void *bytes, size_t size);
void fuzz_emit_written(const struct wire_writer *writer);

// Copies the rest of the input to a buffer of exactly its size, so that overruns are caught.
struct slice fuzz_take_rest(struct wire_reader *input);
