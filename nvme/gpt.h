// The partition table, which tells other software that the drive is taken. Weft never needs it.
//
// It is a protective MBR and a GPT with its backup (UEFI specification, chapter 5), with one
// partition from the first zone to the end of the last.
#pragma once

#include "nvme/drive.h"

enum gpt_owner {
    GPT_NONE,
    GPT_WEFT,
    GPT_OTHER,
};

// Whose valid GPT lies in `head`, the first 24 KiB or more of a drive.
enum gpt_owner gpt_owner_of(struct slice head);

// Writes each end of the drive that does not already hold the table, and counts it in `repairs`.
int gpt_ensure(const struct drive *drive, uint64_t *repairs);
