// The operation behind `weft fs check`. A check runs in the background of the node that was asked,
// for as long as someone asks after it. docs/check.md lists the members.
#pragma once

#include "admin/api/operations.h"

int check_operation_run(struct operation_call *call);
