// Tests of a claimed drive, which tell one that has failed from one that has a few bad blocks.
//
// They write only to a scratch range between the GPT and the first zone. Run one at a time.
#pragma once

#include "nvme/drive.h"

// Reads blocks from all over the drive, and writes some and reads them back. Fails, with words that
// complete "the drive ...", if an eighth of that goes wrong.
int exam_run(const struct drive *drive, struct error *error);

// One read, or one write, to keep a drive that nobody uses under observation.
int exam_touch(const struct drive *drive, bool writes);
