// A shard's side of a check of the namespace, which fs/client/check.h drives. It changes nothing.
//
// The first poll of a round starts a census in the background. That ends when it is told to, when
// the polls stop, or with the epoch.
#pragma once

struct operation;

int serve_check(struct operation *operation);
