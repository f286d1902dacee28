#include "base/table.h"

#include "base/hash.h"
#include "base/memory.h"

#define BUCKETS_MIN 16

static struct table_link **bucket_of(const struct table *table, uint64_t key)
{
    return &table->buckets[hash_mix(key) & (table->bucket_count - 1)];
}

static void push(struct table *table, struct table_link *link)
{
    struct table_link **bucket = bucket_of(table, link->key);
    link->next = *bucket;
    *bucket = link;
}

static void grow(struct table *table)
{
    struct table old = *table;

    table->bucket_count = max_u64(BUCKETS_MIN, 2 * old.bucket_count);
    table->buckets = memory_zeroed(table->bucket_count, sizeof(struct table_link *));
    for (size_t i = 0; i < old.bucket_count; i++) {
        while (old.buckets[i] != NULL) {
            struct table_link *link = old.buckets[i];
            old.buckets[i] = link->next;
            push(table, link);
        }
    }
    free(old.buckets);
}

void table_insert(struct table *table, struct table_link *link, uint64_t key)
{
    if (table->count == table->bucket_count) {
        grow(table);
    }
    link->key = key;
    push(table, link);
    table->count++;
}

struct table_link *table_find(const struct table *table, uint64_t key)
{
    struct table_link *link = table->count > 0 ? *bucket_of(table, key) : NULL;
    while (link != NULL && link->key != key) {
        link = link->next;
    }
    return link;
}

void table_remove(struct table *table, struct table_link *link)
{
    struct table_link **next = bucket_of(table, link->key);
    while (*next != link) {
        ASSERT(*next != NULL);
        next = &(*next)->next;
    }
    *next = link->next;
    table->count--;
}

void table_destroy(struct table *table)
{
    free(table->buckets);
    *table = (struct table){0};
}

void table_set_add(struct table *set, uint64_t key)
{
    if (table_find(set, key) == NULL) {
        table_insert(set, MEMORY_NEW(struct table_link), key);
    }
}

void table_set_remove(struct table *set, uint64_t key)
{
    struct table_link *link = table_find(set, key);
    if (link != NULL) {
        table_remove(set, link);
        free(link);
    }
}

void table_set_destroy(struct table *set)
{
    for (size_t i = 0; i < set->bucket_count; i++) {
        while (set->buckets[i] != NULL) {
            struct table_link *link = set->buckets[i];
            set->buckets[i] = link->next;
            free(link);
        }
    }
    table_destroy(set);
}
