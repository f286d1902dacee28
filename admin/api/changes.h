// The operations that change a running cluster, for the table in operations.c.
#pragma once

#include "admin/api/operations.h"

int changes_admit_node(struct operation_call *call);
int changes_drain_node(struct operation_call *call);
int changes_remove_node(struct operation_call *call);
int changes_keep_node(struct operation_call *call);

int changes_add_drive(struct operation_call *call);
int changes_drain_drive(struct operation_call *call);
int changes_remove_drive(struct operation_call *call);
int changes_keep_drive(struct operation_call *call);

int changes_start_scrub(struct operation_call *call);
