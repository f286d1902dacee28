#include "base/hash.h"

#include <isa-l/crc.h>
#include <limits.h>

#include "base/wire.h"

uint32_t hash_crc32c(uint32_t crc, const void *bytes, size_t size)
{
    ASSERT(size <= INT_MAX);
    // ISA-L leaves the standard inversions to its caller.
    return size > 0 ? ~crc32_iscsi((unsigned char *)bytes, (int)size, ~crc) : crc;
}

// libcrypto's SipHash needs a heap context and takes several times as long on short names.
struct sip_state {
    uint64_t v0, v1, v2, v3;
};

static uint64_t rotate(uint64_t value, int bits)
{
    return value << bits | value >> (64 - bits);
}

static inline void sip_rounds(struct sip_state *state, int count)
{
    for (int i = 0; i < count; i++) {
        state->v0 += state->v1;
        state->v2 += state->v3;
        state->v1 = rotate(state->v1, 13) ^ state->v0;
        state->v3 = rotate(state->v3, 16) ^ state->v2;
        state->v0 = rotate(state->v0, 32) + state->v3;
        state->v2 += state->v1;
        state->v1 = rotate(state->v1, 17) ^ state->v2;
        state->v3 = rotate(state->v3, 21) ^ state->v0;
        state->v2 = rotate(state->v2, 32);
    }
}

static inline void sip_absorb(struct sip_state *state, uint64_t word)
{
    state->v3 ^= word;
    sip_rounds(state, 2);
    state->v0 ^= word;
}

uint64_t hash_keyed(const uint8_t key[HASH_KEY_BYTES], const void *bytes, size_t size)
{
    struct wire_reader reader = wire_reader(key, HASH_KEY_BYTES);
    uint64_t low = wire_get_u64(&reader);
    uint64_t high = wire_get_u64(&reader);
    struct sip_state state = {
        .v0 = low ^ 0x736f6d6570736575,
        .v1 = high ^ 0x646f72616e646f6d,
        .v2 = low ^ 0x6c7967656e657261,
        .v3 = high ^ 0x7465646279746573,
    };

    reader = wire_reader(bytes, size);
    while (reader.remaining >= sizeof(uint64_t)) {
        sip_absorb(&state, wire_get_u64(&reader));
    }
    uint64_t last = (uint64_t)size << 56;
    for (int shift = 0; reader.remaining > 0; shift += 8) {
        last |= (uint64_t)wire_get_u8(&reader) << shift;
    }
    sip_absorb(&state, last);

    state.v2 ^= 0xff;
    sip_rounds(&state, 4);
    return state.v0 ^ state.v1 ^ state.v2 ^ state.v3;
}
