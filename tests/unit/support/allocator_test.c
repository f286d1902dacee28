/* The allocator that replaces malloc. Without our patch to mimalloc, the plain build fails this. */
#include "tests/support/test.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    ALIGNMENT_BYTES = 4096,
    SLOTS = 4096,
    THREADS = 6,
    ROUNDS = 10,
    BLOCKS_PER_THREAD = 5000,
};

/* A block starts with its size, and ends with the size's low byte. */
static size_t *slots[SLOTS];

static size_t *make_block(size_t size, bool aligned)
{
    void *memory = NULL;
    if (aligned) {
        CHECK_EQ(posix_memalign(&memory, ALIGNMENT_BYTES, size), 0);
    } else {
        memory = malloc(size);
    }
    CHECK(memory != NULL);
    size_t *block = memory;
    block[0] = size;
    ((uint8_t *)block)[size - 1] = (uint8_t)size;
    return block;
}

static void check_and_free(size_t *block)
{
    if (block != NULL) {
        CHECK_EQ(((uint8_t *)block)[block[0] - 1], (uint8_t)block[0]);
    }
    free(block);
}

static void *trade_blocks(void *seed)
{
    for (int i = 0; i < BLOCKS_PER_THREAD; i++) {
        size_t size = 16 + rand_r(seed) % (i % 10 == 0 ? 200000 : 500);
        size_t *block = make_block(size, i % 3 == 0);
        check_and_free(__atomic_exchange_n(&slots[rand_r(seed) % SLOTS], block, __ATOMIC_ACQ_REL));
    }
    return NULL;
}

TEST(aligned_blocks_never_overlap_when_other_threads_free_them)
{
    pthread_t threads[THREADS];
    unsigned seeds[THREADS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < THREADS; i++) {
            seeds[i] = round * THREADS + i;
            CHECK_EQ(pthread_create(&threads[i], NULL, trade_blocks, &seeds[i]), 0);
        }
        for (int i = 0; i < THREADS; i++) {
            CHECK_EQ(pthread_join(threads[i], NULL), 0);
        }
    }
    for (int i = 0; i < SLOTS; i++) {
        check_and_free(slots[i]);
    }
}
