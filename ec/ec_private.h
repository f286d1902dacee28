// The inside of struct ec, shared by the files of this folder.
#pragma once

#include "base/sync.h"
#include "base/table.h"
#include "ec/chunk.h"
#include "ec/code.h"
#include "ec/ec.h"

#define EC_DAMAGED_MAX 32

struct ec {
    struct rpc *rpc;
    struct cluster_view *view;
    struct table suspects;      // by drive
    struct fresh_usage *usages; // by drive id, less one
    uint32_t usage_count;
    struct ec_space space;
    uint64_t space_expires;
    uint64_t serving_until;
    uint64_t others_busy_until;
    struct chunk damaged[EC_DAMAGED_MAX];
    size_t damaged_count;
    struct waitlist damage_found;
    struct code *codes[MAP_DATA_PIECES_MAX + 1][MAP_PARITY_PIECES_MAX + 1];
};

const struct code *ec_code(struct ec *ec, uint32_t data_pieces, uint32_t parity_pieces);

// Records whether a drive answered properly.
void ec_note_drive(struct ec *ec, uint32_t drive, bool worked);

// Stretches a time-out for a drive that keeps failing, so that overload cannot starve it for ever.
uint64_t ec_drive_timeout(const struct ec *ec, uint32_t drive, uint64_t usual);

void ec_note_damage(struct ec *ec, struct chunk chunk);
void ec_note_free_slots(struct ec *ec, uint32_t drive, uint32_t free_slots);
