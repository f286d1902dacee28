// How often things have happened on a core since it started. Counting costs one addition.
//
// Operators learn from these what a node has been through, and the simulator which paths its runs
// have reached.
#pragma once

#include "base/common.h"

// Each has a constant, and a name for display.
#define COUNTERS(X)                                                                                \
    X(COUNTER_TAKEOVERS, "takeovers")                                                              \
    X(COUNTER_TAKEOVER_WAITS, "takeovers_that_waited")                                             \
    X(COUNTER_PARTIAL_BATCHES_KEPT, "journal_batches_kept_that_a_copy_lacked")                     \
    X(COUNTER_TORN_TAILS_DROPPED, "journal_tails_dropped_as_torn")                                 \
    X(COUNTER_JOURNAL_SEALS, "journal_seals_after_a_failed_write")                                 \
    X(COUNTER_SEALED_REPLAYS, "journal_segments_replayed_up_to_a_seal")                            \
    X(COUNTER_JOURNAL_MOVES, "journal_moves")                                                      \
    X(COUNTER_FENCED_CHANGES, "changes_refused_by_a_fence")                                        \
    X(COUNTER_NEW_VOTERS, "voters_replaced")                                                       \
    X(COUNTER_EXCLUSIONS, "nodes_kept_out_for_a_broken_link")                                      \
    X(COUNTER_DRIVES_TAKEN_OUT, "drives_taken_out")                                                \
    X(COUNTER_DRIVES_RETURNED, "drives_returned")                                                  \
    X(COUNTER_MERGES, "tree_merges")                                                               \
    X(COUNTER_VOID_COMMITS, "commits_of_void_reservations")                                        \
    X(COUNTER_NARROW_SEGMENTS, "narrow_segments")                                                  \
    X(COUNTER_DEGRADED_READS, "degraded_reads")                                                    \
    X(COUNTER_DAMAGED_READS, "reads_decoded_around_damage")                                        \
    X(COUNTER_SOURCE_SEARCHES, "decodings_that_met_a_wrong_source")                                \
    X(COUNTER_STALE_LAYOUTS, "reads_restarted_with_a_new_layout")                                  \
    X(COUNTER_READ_REPAIRS, "blocks_repaired_after_a_read")                                        \
    X(COUNTER_SCRUB_REPAIRS, "blocks_repaired_by_a_scrub")                                         \
    X(COUNTER_RUN_REPAIRS, "tree_runs_repaired_by_a_scrub")                                        \
    X(COUNTER_REBUILT_PIECES, "pieces_rebuilt")                                                    \
    X(COUNTER_INTERRUPTED_REBUILDS, "rebuilds_interrupted")                                        \
    X(COUNTER_WIDENINGS, "segments_widened")                                                       \
    X(COUNTER_BALANCED_PIECES, "pieces_moved_for_balance")                                         \
    X(COUNTER_COMPACTIONS, "segments_compacted")                                                   \
    X(COUNTER_SWEPT_CHUNKS, "orphan_chunks_swept")                                                 \
    X(COUNTER_BACKGROUND_TRIMS, "background_trims")                                                \
    X(COUNTER_FULL_REFUSALS, "calls_refused_for_lack_of_space")                                    \
    X(COUNTER_FETCHED_BIRTHS, "births_fetched")                                                    \
    X(COUNTER_PLAN_CONFLICTS, "transactions_restarted_by_a_conflict")                              \
    X(COUNTER_ASKED_INTENTS, "intents_resolved_by_asking")                                         \
    X(COUNTER_REPLAYED_REPLIES, "replies_replayed")

#define COUNTER_CONSTANT(constant, name) constant,
enum counter {
    COUNTERS(COUNTER_CONSTANT) COUNTER_COUNT
};
#undef COUNTER_CONSTANT

struct core;

// Adds to the current core's counter.
void counter_add(enum counter counter, uint64_t amount);

// Call it on that core, or while the core does not run.
uint64_t counter_read(const struct core *core, enum counter counter);

const char *counter_name(enum counter counter);
