// The file system that a node boots into: this program, and data. images/layout.h has the paths.
#pragma once

#include "base/buffer.h"
#include "images/build/image.h"

int initramfs_build(const struct image_recipe *recipe, struct slice *built, struct error *error);
