// The kernel modules that an image needs, from the indexes that depmod writes.
#pragma once

#include "base/error.h"

struct module_list {
    char **paths; // below the modules' directory, each after all that it depends on
    size_t count;
};

// Adds a module and those that it depends on, unless they are listed or built into the kernel. As
// for modprobe, '-' and '_' are the same. Gives -ENOENT if the kernel has no such module.
int module_list_add(struct module_list *list, const char *directory, const char *name,
                    struct error *error);

void module_list_release(struct module_list *list);
