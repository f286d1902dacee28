// Changes that take effect once, however often they are sent.
//
// The outcome, a failure too, is stored under the caller's fs_retry in the same transaction as the
// change. A retry finds it there, on this owner or on any later one.
#pragma once

#include "fs/shard/names/inode.h"

// Changes the operation's file, which has been loaded, and stores the inode if it changes it.
// What it adds to the request's results is remembered, up to MUTATION_RESULTS_MAX, and follows the
// file's fs_change in the reply.
typedef int (*mutation_function)(struct operation *operation, struct inode *inode, void *argument);

#define MUTATION_RESULTS_MAX 128

// `*is_retry`, unless NULL, tells whether the outcome was a remembered one.
int mutation_run(struct operation *operation, mutation_function function, void *argument,
                 bool *is_retry);

uint64_t mutation_forget_chore(struct shard *shard);
