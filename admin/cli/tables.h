// The tables that commands print, from the JSON that --json would give.
#pragma once

#include "admin/json.h"

void tables_print_nodes(yyjson_val *status);
void tables_print_drives(yyjson_val *drives); // the array of drives_list()
