// Sends each name in a shard's directories to the shard of the inode that it names.
#pragma once

#include "fs/shard/check/census.h"

int names_send(struct census *census);

// Answers CHECK_MESSAGE_NAMES.
int names_receive(struct census *census, const struct payload *payload);
