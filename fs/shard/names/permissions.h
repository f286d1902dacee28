// Who may do what to a file, by the rules of POSIX as Linux applies them.
#pragma once

#include "fs/shard/types.h"

// The enum fs_access bits that the mode gives the caller.
uint32_t permissions_granted(const struct fs_caller *caller, const struct fs_attributes *file);

// -EACCES unless all of `wanted` is granted.
int permissions_check(const struct fs_caller *caller, const struct fs_attributes *file,
                      uint32_t wanted);

// For reading or writing data. It also fails with -EISDIR or -EINVAL unless this is a regular file.
int permissions_check_data(const struct fs_caller *caller, const struct fs_attributes *file,
                           enum fs_access wanted);

bool permissions_is_owner(const struct fs_caller *caller, const struct fs_attributes *file);

// Whether the directory is sticky, so that the caller may remove only their own files from it.
bool permissions_need_ownership(const struct fs_caller *caller,
                                const struct fs_attributes *directory);

// Checks settings, and applies all of them but the size. The file's change time stands for now.
int permissions_apply(const struct fs_caller *caller, struct fs_attributes *file,
                      const struct fs_settings *settings);

// Gives a new file its owner, group and mode, and its other settings but the size.
int permissions_apply_to_new(const struct fs_caller *caller, const struct fs_attributes *directory,
                             struct fs_attributes *file, const struct fs_settings *settings);

// A write by anyone but root clears the set-user-ID and set-group-ID bits.
void permissions_note_write(const struct fs_caller *caller, struct fs_attributes *file);
