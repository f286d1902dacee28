// Checksums and hashes that are stored on drives, and so can never change.
#pragma once

#include "base/common.h"

#define HASH_KEY_BYTES 16

// CRC32C, as in iSCSI. Start with 0, or with an earlier result to continue it.
uint32_t hash_crc32c(uint32_t crc, const void *bytes, size_t size);

// SipHash-2-4, for input that users choose, and for short authentication tags.
uint64_t hash_keyed(const uint8_t key[HASH_KEY_BYTES], const void *bytes, size_t size);

// Scatters the bits of a number; no two inputs give the same output.
static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}
