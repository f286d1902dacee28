// Changes to names and attributes that need only one shard.
#pragma once

#include "fs/shard/operation.h"

int serve_set_attributes(struct operation *operation);
int serve_create(struct operation *operation);
