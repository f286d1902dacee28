// Makes every checksum fit, whatever the bytes.
//
// On a drive, checksums nest: a label's covers a layout, a pointer's covers a page, and a batch's
// covers that pointer. So in place of mending each, the linker routes the product's CRCs through
// here, where they can all be made 0, for its writers and readers alike.
#pragma once

// Holds for the rest of the process. Call it before anything is written.
void fuzz_checksums_flatten(void);
