// One core's way to the cluster's drives. The other headers of this folder work through it.
//
// It remembers which drives have failed this core lately. That is only ever a preference: a suspect
// drive is still tried when nothing else will do.
#pragma once

#include "cluster/view.h"
#include "net/rpc.h"

struct ec;

struct ec *ec_create(struct rpc *rpc, struct cluster_view *view);

struct cluster_view *ec_view(const struct ec *ec);

// Whether the map has the drive up and not slow, and it has not failed this core lately.
bool ec_drive_is_trusted(const struct ec *ec, uint32_t drive);

// Whether it is trusted, and not leaving the cluster.
bool ec_drive_takes_writes(const struct ec *ec, uint32_t drive);

// Call it for each request of a client. Background work asks whether any core that it reads
// through has had one lately.
void ec_note_client(struct ec *ec);
bool ec_clients_are_busy(const struct ec *ec);

// Takes another's word that a drive is failing.
void ec_distrust_drive(struct ec *ec, uint32_t drive);

// A drive's space, from its last answer to this core if that is newer than the cluster's report.
struct chunk_usage ec_drive_usage(const struct ec *ec, uint32_t drive);

// What the cluster can hold, after erasure coding and reserves. It is an estimate from the drives'
// last reports.
struct ec_space {
    uint64_t total_bytes;
    uint64_t free_bytes;  // on the drives that are up and in service
    uint32_t data_pieces; // the k that a new segment would get; 0 if too few drives take writes
};

struct ec_space ec_space(struct ec *ec);
