// Reads a tree as shards do, for the modes that forge its pages or its manifest.
#pragma once

#include "fs/shard/tree/reader.h"

// Brings the page that the reader has missed into the cache, as tree_reader_load() does.
typedef int (*page_loader)(struct tree_reader *reader);

// Scans the tree, and looks up what the scan finds, until it ends or a page cannot be loaded.
void tree_read_all(struct tree *tree, page_loader load);
