#include "fs/shard/tree/memtable.h"

#include "base/hash.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/table.h"

// Each level holds a quarter of the one below.
#define LEVELS 12

struct memtable_entry {
    struct table_link hashed;
    struct memtable_value value;
    uint16_t key_size;
    uint8_t height;
    bool is_hashed;                // false if another key had the same hash first
    struct memtable_entry *next[]; // `height` of them, and then the key
};

struct memtable {
    struct memtable_entry *first[LEVELS];
    struct table index;
    size_t unhashed_count;
    size_t bytes;
    struct random heights;
};

static struct bytes key_of(const struct memtable_entry *entry)
{
    return (struct bytes){(const uint8_t *)&entry->next[entry->height], entry->key_size};
}

static size_t entry_bytes(size_t height, size_t key_size)
{
    return sizeof(struct memtable_entry) + height * sizeof(struct memtable_entry *) + key_size;
}

struct memtable *memtable_create(void)
{
    return MEMORY_NEW(struct memtable);
}

void memtable_destroy(struct memtable *memtable)
{
    if (memtable == NULL) {
        return;
    }
    for (struct memtable_entry *entry = memtable->first[0], *next; entry != NULL; entry = next) {
        next = entry->next[0];
        free(entry->value.data);
        free(entry);
    }
    table_destroy(&memtable->index);
    free(memtable);
}

size_t memtable_bytes(const struct memtable *memtable)
{
    return memtable->bytes;
}

uint64_t memtable_hash(struct bytes key)
{
    uint64_t hash = key.size;
    struct wire_reader reader = wire_reader(key.data, key.size);

    while (reader.remaining >= sizeof hash) {
        hash = hash_mix(hash ^ wire_get_u64(&reader));
    }
    uint64_t tail = 0;
    while (reader.remaining > 0) {
        tail = tail << 8 | wire_get_u8(&reader);
    }
    return hash_mix(hash ^ tail);
}

// Fills `path` with the link at each level that leads to the first entry at or above `key`.
static void descend(const struct memtable *memtable, struct bytes key,
                    struct memtable_entry **path[LEVELS])
{
    struct memtable_entry **links = (struct memtable_entry **)memtable->first;
    const struct memtable_entry *known_above = NULL;

    for (int level = LEVELS - 1; level >= 0; level--) {
        while (links[level] != known_above && bytes_compare(key_of(links[level]), key) < 0) {
            links = links[level]->next;
        }
        known_above = links[level];
        path[level] = &links[level];
    }
}

struct memtable_entry *memtable_seek(const struct memtable *memtable, struct bytes key)
{
    struct memtable_entry **path[LEVELS];
    descend(memtable, key, path);
    return *path[0];
}

struct memtable_entry *memtable_next(const struct memtable_entry *entry)
{
    return entry->next[0];
}

struct memtable_entry *memtable_find(const struct memtable *memtable, struct bytes key,
                                     uint64_t hash)
{
    struct table_link *link = table_find(&memtable->index, hash);
    struct memtable_entry *entry = link ? CONTAINER_OF(link, struct memtable_entry, hashed) : NULL;

    if (entry != NULL && bytes_compare(key_of(entry), key) == 0) {
        return entry;
    }
    entry = memtable->unhashed_count > 0 ? memtable_seek(memtable, key) : NULL;
    return entry != NULL && bytes_compare(key_of(entry), key) == 0 ? entry : NULL;
}

struct memtable_entry *memtable_ensure(struct memtable *memtable, struct bytes key)
{
    uint64_t hash = memtable_hash(key);
    struct memtable_entry *entry = memtable_find(memtable, key, hash);
    if (entry != NULL) {
        return entry;
    }

    uint64_t coins = random_next(&memtable->heights) | (uint64_t)1 << 2 * (LEVELS - 1);
    uint8_t height = (uint8_t)(1 + __builtin_ctzll(coins) / 2);
    entry = memory_allocate(entry_bytes(height, key.size));
    entry->value = (struct memtable_value){.deleted = true};
    entry->key_size = (uint16_t)key.size;
    entry->height = height;
    memcpy(&entry->next[height], key.data, key.size);
    memtable->bytes += entry_bytes(height, key.size);

    struct memtable_entry **path[LEVELS];
    descend(memtable, key, path);
    for (size_t level = 0; level < height; level++) {
        entry->next[level] = *path[level];
        *path[level] = entry;
    }
    entry->is_hashed = table_find(&memtable->index, hash) == NULL;
    if (entry->is_hashed) {
        table_insert(&memtable->index, &entry->hashed, hash);
    } else {
        memtable->unhashed_count++;
    }
    return entry;
}

void memtable_remove(struct memtable *memtable, struct memtable_entry *entry)
{
    struct memtable_entry **path[LEVELS];

    descend(memtable, key_of(entry), path);
    for (size_t level = 0; level < entry->height; level++) {
        *path[level] = entry->next[level];
    }
    if (entry->is_hashed) {
        table_remove(&memtable->index, &entry->hashed);
    } else {
        memtable->unhashed_count--;
    }
    memtable->bytes -= entry_bytes(entry->height, entry->key_size) + entry->value.size;
    free(entry->value.data);
    free(entry);
}

struct memtable_value memtable_value_of(const struct record *record, uint64_t sequence)
{
    const struct bytes *value = &record->value;
    return (struct memtable_value){
        .data = value->size > 0 ? memory_duplicate(value->data, value->size) : NULL,
        .size = (uint32_t)value->size,
        .deleted = record->deleted,
        .sequence = sequence,
    };
}

struct memtable_value memtable_exchange(struct memtable *memtable, struct memtable_entry *entry,
                                        struct memtable_value value)
{
    struct memtable_value old = entry->value;
    entry->value = value;
    memtable->bytes = memtable->bytes + value.size - old.size;
    return old;
}

struct record memtable_record(const struct memtable_entry *entry)
{
    return (struct record){
        .key = key_of(entry),
        .value = {entry->value.data, entry->value.size},
        .deleted = entry->value.deleted,
    };
}

uint64_t memtable_sequence(const struct memtable_entry *entry)
{
    return entry->value.sequence;
}
