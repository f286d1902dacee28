// What lies on drives. Its checksums always fit: see checksums.h.
#include "tests/fuzz/drive.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/shard.h"

static const struct fuzz_mode modes[] = {
    {.name = "drive", .run = drive_run, .seed = drive_seed},
    {.name = "pages", .run = pages_run, .seed = pages_seed},
    {.name = "journal", .run = journal_run, .seed = journal_seed, .keeps_state = true},
    {.name = "records", .run = records_run, .seed = records_seed, .keeps_state = true},
};

const struct fuzz_target fuzz_disk = {"disk", modes, ARRAY_LENGTH(modes)};
