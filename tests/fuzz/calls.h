// The modes of the RPC target that send requests to a live cluster, and forge its replies.
//
// Their seeds are recorded from a cluster at work. So a new method needs no code here, as long as
// an errand or the cluster's own upkeep calls it.
#pragma once

#include "base/wire.h"

// u8 method, u8 sender, u8 receiver, and a message.
void calls_run_request(struct wire_reader input);
void calls_seed_request(void);

// u8 method, u8 errand, u8 errno, and a message: the first reply of that method during the errand.
void calls_run_reply(struct wire_reader input);
void calls_seed_reply(void);
