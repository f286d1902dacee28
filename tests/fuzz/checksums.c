#include "tests/fuzz/checksums.h"

#include "base/common.h"

uint32_t __real_hash_crc32c(uint32_t crc, const void *bytes, size_t size);
uint32_t __wrap_hash_crc32c(uint32_t crc, const void *bytes, size_t size);
uint32_t __real_crc32_gzip_refl(uint32_t crc, const uint8_t *bytes, uint64_t size);
uint32_t __wrap_crc32_gzip_refl(uint32_t crc, const uint8_t *bytes, uint64_t size);

static bool is_flat;

void fuzz_checksums_flatten(void)
{
    is_flat = true;
}

// The library's code has no sanitizer, so this is what catches a size that leaves its buffer.
static void touch_ends(const volatile uint8_t *bytes, size_t size)
{
    if (size > 0) {
        (void)bytes[0];
        (void)bytes[size - 1];
    }
}

uint32_t __wrap_hash_crc32c(uint32_t crc, const void *bytes, size_t size)
{
    touch_ends(bytes, size);
    return is_flat ? 0 : __real_hash_crc32c(crc, bytes, size);
}

uint32_t __wrap_crc32_gzip_refl(uint32_t crc, const uint8_t *bytes, uint64_t size)
{
    touch_ends(bytes, size);
    return is_flat ? 0 : __real_crc32_gzip_refl(crc, bytes, size);
}
