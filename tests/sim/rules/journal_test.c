// The rules of fencing and of the journal's tail, on stores that no lease keeps apart.
#include "base/sync.h"
#include "tests/sim/rules/rival.h"

#define COPIES 3
#define SEEDS 2

static const uint8_t zeros[BLOCK_BYTES];

static struct rival *begin(struct sim *sim, uint64_t keys)
{
    struct rival *first = rival_take_over(rivalry_create(sim, 7));
    for (uint64_t key = 1; key <= keys; key++) {
        CHECK_EQ(rival_put(first, key), 0);
    }
    return first;
}

static void check_keys(struct rival *rival, uint64_t keys)
{
    for (uint64_t key = 1; key <= keys; key++) {
        CHECK(rival_has(rival, key));
    }
}

static void cut_power(struct rivalry *rivalry, struct chunk copy)
{
    sim_machine_cut_power(rack_machine(rivalry->rack, copy.drive));
}

static void overwrite(struct rivalry *rivalry, struct chunk copy, uint32_t block, const void *bytes)
{
    struct rack *rack = rivalry->rack;
    sim_drive_poke(rack_drive(rack, copy.drive), lab_offset(rack, copy, block), bytes, BLOCK_BYTES);
}

static void peek(struct rivalry *rivalry, struct chunk copy, uint32_t block, void *bytes)
{
    struct rack *rack = rivalry->rack;
    sim_drive_peek(rack_drive(rack, copy.drive), lab_offset(rack, copy, block), bytes, BLOCK_BYTES);
}

// ---- Fencing

static void write_after_a_takeover(struct sim *sim, void *restarts)
{
    struct rival *old = begin(sim, 1);
    struct rivalry *rivalry = old->rivalry;
    check_keys(rival_take_over(rivalry), 1);
    for (uint32_t i = 0; *(bool *)restarts && i < rivalry->set_size; i++) {
        sim_machine_cut_power(rack_machine(rivalry->rack, rivalry->set[i]));
    }
    rack_start_all(rivalry->rack);
    fiber_sleep(3 * SECOND);
    CHECK_EQ(rival_put(old, 2), -ESTALE);
}

TEST(after_a_takeover_the_old_owner_can_acknowledge_nothing)
{
    sim_run_seeds(SEEDS, write_after_a_takeover, &(bool){false});
}

TEST(a_fence_outlasts_a_power_cut)
{
    sim_run_seeds(SEEDS, write_after_a_takeover, &(bool){true});
}

struct late_put {
    struct rival *rival;
    int status;
};

static void put_late(void *argument)
{
    struct late_put *put = argument;
    put->status = rival_put(put->rival, 2);
}

static void take_over_during_a_write(struct sim *sim, void *argument)
{
    struct late_put put = {.rival = begin(sim, 1)};
    struct rivalry *rivalry = put.rival->rivalry;
    struct lab_chunks journal = rivalry_journal(rivalry);
    struct fiber_group writer = {0};

    for (size_t i = 0; i < journal.count; i++) {
        uint64_t end =
            lab_offset(rivalry->rack, journal.chunks[i], rival_journal_blocks(put.rival));
        sim_drive_delay_write_at(rack_drive(rivalry->rack, journal.chunks[i].drive), end,
                                 600 * MILLISECOND);
    }
    fiber_group_spawn(&writer, put_late, &put);
    fiber_sleep(100 * MILLISECOND);
    struct rival *heir = rival_take_over(rivalry);
    fiber_group_wait(&writer);
    CHECK_EQ(put.status, 0);
    check_keys(heir, 2);
}

TEST(a_takeover_waits_for_writes_that_got_past_the_fence)
{
    sim_run_seeds(SEEDS, take_over_during_a_write, NULL);
}

static void take_over_without_any_copy(struct sim *sim, void *argument)
{
    struct rivalry *rivalry = begin(sim, 1)->rivalry;
    struct lab_chunks journal = rivalry_journal(rivalry);
    struct rival *heir = rival_create(rivalry);

    for (size_t i = 0; i < journal.count; i++) {
        sim_machine_pause(rack_machine(rivalry->rack, journal.chunks[i].drive));
    }
    CHECK_EQ(rival_try_takeover(heir), -EHOSTDOWN);
    CHECK(heir->store.journal == NULL); // it has not settled on what it could see
    for (size_t i = 0; i < journal.count; i++) {
        sim_machine_resume(rack_machine(rivalry->rack, journal.chunks[i].drive));
    }
    while (rival_try_takeover(heir) != 0) {
        fiber_sleep(SECOND);
    }
    check_keys(heir, 1);
}

TEST(a_takeover_waits_while_more_than_m_of_the_set_are_away)
{
    sim_run_seeds(SEEDS, take_over_without_any_copy, NULL);
}

static void lose_m_copies(struct sim *sim, void *argument)
{
    struct rivalry *rivalry = begin(sim, 1)->rivalry;
    struct lab_chunks journal = rivalry_journal(rivalry);

    cut_power(rivalry, journal.chunks[0]);
    cut_power(rivalry, journal.chunks[journal.count - 1]);
    check_keys(rival_take_over(rivalry), 1);
}

TEST(the_journal_lives_where_a_takeover_looks)
{
    sim_run_seeds(SEEDS, lose_m_copies, NULL);
}

// The leader never hears that a rival serves, so this move never ends.
static void pretend_to_move(struct rivalry *rivalry)
{
    struct map_shard *shard = &lab_map(rivalry->rack, rivalry->node)->shards[RIVAL_SHARD];
    for (uint32_t drive = 1; shard->next_journal_set_size < rivalry->set_size; drive++) {
        bool is_in_set = false;
        for (uint32_t i = 0; i < rivalry->set_size; i++) {
            is_in_set |= rivalry->set[i] == drive;
        }
        if (!is_in_set) {
            shard->next_journal_set[shard->next_journal_set_size++] = drive;
        }
    }
}

static void take_over_during_a_move(struct sim *sim, void *argument)
{
    struct rivalry *rivalry = rivalry_create(sim, 10);
    struct rival *before = rival_take_over(rivalry);
    CHECK_EQ(rival_put(before, 1), 0);
    fiber_sleep(2 * SECOND); // the map comes to rest

    pretend_to_move(rivalry);
    struct rival *during = rival_take_over(rivalry);
    CHECK_EQ(rival_put(during, 2), 0);
    CHECK_EQ(rival_put(before, 3), -ESTALE);
    check_keys(rival_take_over(rivalry), 2);
    CHECK_EQ(rival_put(during, 3), -ESTALE);
}

TEST(while_the_set_changes_a_takeover_fences_and_reads_both)
{
    sim_run_seeds(SEEDS, take_over_during_a_move, NULL);
}

// ---- The tail

static void take_over_twice(struct sim *sim, void *argument)
{
    struct rivalry *rivalry = begin(sim, 1)->rivalry;
    CHECK_EQ(rival_put(rival_take_over(rivalry), 2), 0);
    check_keys(rival_take_over(rivalry), 2);
}

TEST(the_highest_epoch_wins)
{
    sim_run_seeds(SEEDS, take_over_twice, NULL);
}

// The batch that fails still reaches the other copies, past the length that is then sealed.
static void seal_after_a_failure(struct sim *sim, void *argument)
{
    struct rival *old = begin(sim, 2);
    cut_power(old->rivalry, rivalry_journal(old->rivalry).chunks[0]);
    CHECK_EQ(rival_put(old, 3), 0);
    CHECK_EQ(rival_put(old, 4), 0);
    check_keys(rival_take_over(old->rivalry), 4);
}

TEST(a_sealed_segment_is_replayed_up_to_its_seal)
{
    sim_run_seeds(SEEDS, seal_after_a_failure, NULL);
}

static void reuse_a_slot(struct sim *sim, void *argument)
{
    struct rival *old = begin(sim, 8);
    struct rivalry *rivalry = old->rivalry;
    uint32_t last = rival_journal_blocks(old) - 1;
    uint8_t stale[BLOCK_BYTES];

    peek(rivalry, rivalry_journal(rivalry).chunks[0], last, stale);
    CHECK_EQ(rival_put(rival_take_over(rivalry), 9), 0);
    struct lab_chunks journal = rivalry_journal(rivalry);
    for (size_t i = 0; i < journal.count; i++) {
        overwrite(rivalry, journal.chunks[i], last, stale);
    }
    check_keys(rival_take_over(rivalry), 9);
}

TEST(a_batch_that_a_slot_still_holds_from_another_segment_does_not_count)
{
    sim_run_seeds(SEEDS, reuse_a_slot, NULL);
}

static void lose_a_batch_in_the_middle(struct sim *sim, void *argument)
{
    struct rival *old = begin(sim, 3);
    struct lab_chunks journal = rivalry_journal(old->rivalry);
    for (size_t i = 0; i < journal.count; i++) {
        overwrite(old->rivalry, journal.chunks[i], rival_journal_blocks(old) - 2, zeros);
    }
    CHECK_EQ(rival_try_takeover(rival_create(old->rivalry)), -EIO);
}

TEST(a_damaged_batch_that_another_follows_is_not_taken_for_the_end)
{
    sim_run_seeds(SEEDS, lose_a_batch_in_the_middle, NULL);
}

static void keep_a_tail_of_one_copy(struct sim *sim, void *argument)
{
    struct rival *old = begin(sim, 2);
    struct rivalry *rivalry = old->rivalry;
    struct lab_chunks journal = rivalry_journal(rivalry);

    CHECK_EQ(journal.count, COPIES);
    for (size_t i = 1; i < COPIES; i++) {
        overwrite(rivalry, journal.chunks[i], rival_journal_blocks(old) - 1, zeros);
    }
    check_keys(rival_take_over(rivalry), 2);
    cut_power(rivalry, journal.chunks[0]);
    check_keys(rival_take_over(rivalry), 2);
}

TEST(a_tail_that_has_been_served_outlasts_its_only_copy)
{
    sim_run_seeds(SEEDS, keep_a_tail_of_one_copy, NULL);
}

static void spoil_every_copy(struct sim *sim, void *argument)
{
    struct rival *old = begin(sim, 2);
    struct rivalry *rivalry = old->rivalry;
    struct lab_chunks journal = rivalry_journal(rivalry);
    uint32_t last = rival_journal_blocks(old) - 1;
    uint8_t batch[BLOCK_BYTES];

    peek(rivalry, journal.chunks[0], last, batch);
    for (size_t i = 0; i < journal.count; i++) {
        sim_drive_spoil(rack_drive(rivalry->rack, journal.chunks[i].drive),
                        lab_offset(rivalry->rack, journal.chunks[i], last));
    }
    CHECK_EQ(rival_try_takeover(rival_create(rivalry)), -EHOSTDOWN);
    overwrite(rivalry, journal.chunks[0], last, batch);
    check_keys(rival_take_over(rivalry), 2);
}

TEST(an_unreadable_copy_does_not_prove_absence)
{
    sim_run_seeds(SEEDS, spoil_every_copy, NULL);
}

static void spoil_a_block_past_the_tail(struct sim *sim, void *argument)
{
    struct rival *old = begin(sim, 2);
    struct rivalry *rivalry = old->rivalry;
    struct lab_chunks journal = rivalry_journal(rivalry);

    sim_drive_spoil(rack_drive(rivalry->rack, journal.chunks[0].drive),
                    lab_offset(rivalry->rack, journal.chunks[0], rival_journal_blocks(old) + 10));
    cut_power(rivalry, journal.chunks[1]);
    cut_power(rivalry, journal.chunks[2]);
    check_keys(rival_take_over(rivalry), 2);
}

TEST(a_bad_block_that_was_never_written_does_not_hide_the_last_copy)
{
    sim_run_seeds(SEEDS, spoil_a_block_past_the_tail, NULL);
}
