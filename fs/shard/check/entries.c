#include "fs/shard/check/entries.h"

#include <inttypes.h>

#include "fs/shard/codec.h"
#include "fs/shard/names/inode.h"
#include "fs/shard/names/plan.h"

bool entries_decode(struct operation *operation, struct bytes key, struct wire_reader *value,
                    struct stored_entry *entry)
{
    key_parse_file(key, &entry->directory, &entry->record, &entry->cookie);
    value_check_version(value);
    entry->inode = wire_get_u64(value);
    entry->type = codec_get_type(value);
    if (entry->record == FILE_ENTRY) {
        entry->cookie = wire_get_u64(value);
        value->failed |= !key_parse_name(key, entry->name);
    } else {
        wire_get_string(value, entry->name, sizeof entry->name);
    }
    return operation_check(operation, value, "a directory entry");
}

static bool find(struct operation *operation, const struct key *key, struct stored_entry *entry)
{
    struct wire_reader value;

    return transaction_get(operation->transaction, key, &value) &&
           entries_decode(operation, key_bytes(key), &value, entry);
}

void entries_check(struct census *census, struct operation *operation,
                   const struct stored_entry *entry)
{
    bool is_by_name = entry->record == FILE_ENTRY;
    struct stored_entry other;
    struct key key;

    if (is_by_name) {
        key_of_file(&key, entry->directory, FILE_COOKIE, entry->cookie);
    } else {
        key_of_entry(&key, entry->directory, entry->name);
    }
    if (!find(operation, &key, &other) || other.inode != entry->inode ||
        other.type != entry->type || other.cookie != entry->cookie ||
        strcmp(other.name, entry->name) != 0) {
        census_fault(census, CHECK_KIND_ENTRY_INDEX, entry->directory,
                     "its entry \"%s\" has no matching record by %s", entry->name,
                     is_by_name ? "cookie" : "name");
    }
    if (is_by_name &&
        inode_shard(entry->inode) >= cluster_view_map(census->shard->view)->shard_count) {
        census_fault(census, CHECK_KIND_DANGLING_ENTRY, entry->directory,
                     "its entry \"%s\" names inode %" PRIu64 ", of no shard", entry->name,
                     entry->inode);
    }
}

// Waiting for the lock would do, if no lock could be stuck.
static bool is_changing(struct operation *operation, const char *name)
{
    struct inode directory;
    struct wire_reader value;
    struct plan plan;
    struct key key;

    if (!inode_find(operation, operation->file.inode, &directory)) {
        return false;
    }
    key_of_shard(&key, KEYS_INTENT, directory.locked_by, 0);
    if (directory.locked_by == 0 || !operation_get(operation, &key, &value)) {
        return false;
    }
    plan_decode(&value, &plan);
    for (size_t i = 0; i < plan.step_count && !value.failed; i++) {
        if (plan.steps[i].inode == operation->file.inode && strcmp(plan.steps[i].name, name) == 0) {
            return true;
        }
    }
    return false;
}

static int look_up(struct operation *operation, void *argument)
{
    const uint64_t *cookie = argument;
    struct stored_entry entry;
    struct key key;

    key_of_file(&key, operation->file, FILE_COOKIE, *cookie);
    bool stands = find(operation, &key, &entry) && !is_changing(operation, entry.name);
    wire_put_u64(&operation->rpc->results, stands ? entry.inode : 0);
    wire_put_string(&operation->rpc->results, stands ? entry.name : "");
    return 0;
}

int entries_serve_lookup(struct operation *operation)
{
    uint64_t cookie = wire_get_u64(&operation->rpc->arguments);

    return operation->rpc->arguments.failed ? -EPROTO : operation_run(operation, look_up, &cookie);
}
