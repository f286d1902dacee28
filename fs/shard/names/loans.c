// Lending and borrowing inode numbers. A loan that is not used up is lost, which 48 bits can
// afford.
#include "base/clock.h"
#include "base/memory.h"
#include "fs/shard/names/births_private.h"

// Loans start at multiples of their size, so a number's loan is found without a search.
#define LOAN_NUMBERS INODE_SERIAL_FIRST

struct loan {
    uint32_t borrower;
    uint64_t first;
};

struct births *births_create(const struct shard *shard)
{
    uint32_t count = cluster_view_map(shard->view)->shard_count;
    struct births *births = memory_zeroed(1, sizeof *births + count * sizeof births->peers[0]);

    births->peer_count = count;
    births->next_peer = shard->id;
    return births;
}

void births_destroy(struct births *births)
{
    free(births);
}

// Numbers choose shards, so one from a peer or a drive is checked before it is used.
static bool is_loan_of(uint64_t first, uint32_t lender)
{
    return inode_shard(first) == lender && first % LOAN_NUMBERS == 0 &&
           first != shard_handle(lender).inode;
}

static int borrow(struct operation *operation, uint64_t lender)
{
    struct shard *shard = operation->shard;
    struct birth_peer *peer = &shard->births->peers[lender];
    int status = 0;

    mutex_lock(&peer->borrowing);
    if (peer->next_number == peer->end_number && clock_now() >= peer->shunned_until) {
        struct shard_call call;
        shard_call_begin(&call, SHARD_BORROW, shard_handle((uint32_t)lender), NULL);
        wire_put_u32(&call.arguments, shard->id);
        call.rpc.timeout = lender == shard->id ? 0 : shard->failure_timeout / 4;

        status = operation_call(operation, &call);
        uint64_t first = wire_get_u64(&call.rpc.results);
        call.rpc.results.failed |= !is_loan_of(first, (uint32_t)lender);
        status = shard_call_end(&call, status);
        if (status == 0) {
            peer->next_number = first;
            peer->end_number = first + LOAN_NUMBERS;
        } else if (lender != shard->id) {
            peer->shunned_until = clock_now() + 4 * shard->failure_timeout;
            status = 0;
        }
    }
    mutex_unlock(&peer->borrowing);
    return status;
}

static bool is_available(const struct shard *shard, uint32_t id)
{
    const struct cluster_map *map = cluster_view_map(shard->view);
    const struct map_node *owner = map_node(map, map->shards[id].owner);

    return id == shard->id ||
           (owner != NULL && owner->up && clock_now() >= shard->births->peers[id].shunned_until);
}

int births_take_number(struct operation *operation, uint64_t *number)
{
    struct births *births = operation->shard->births;

    while (!is_available(operation->shard, births->next_peer)) {
        births->next_peer = (births->next_peer + 1) % births->peer_count;
    }
    struct birth_peer *peer = &births->peers[births->next_peer];
    if (peer->next_number == peer->end_number) {
        return operation_block(operation, borrow, births->next_peer);
    }
    // A transaction that runs again merely skips a number.
    *number = peer->next_number++;
    births->next_peer = (births->next_peer + 1) % births->peer_count;
    return 0;
}

static int lend(struct operation *operation, void *argument)
{
    struct loan *loan = argument;
    uint8_t storage[16];
    struct wire_reader stored;
    struct key key;

    loan->first = shard_handle(operation->shard->id).inode + INODE_SERIAL_FIRST;
    key_of_shard(&key, KEYS_NEXT_LOAN, 0, 0);
    if (operation_get(operation, &key, &stored)) {
        loan->first = wire_get_u64(&stored);
        stored.failed |= !is_loan_of(loan->first, operation->shard->id);
        operation_check(operation, &stored, "the next loan");
    }
    if (inode_shard(loan->first + LOAN_NUMBERS) != operation->shard->id) {
        return -ENOSPC;
    }
    struct wire_writer value = value_begin(storage, sizeof storage);
    wire_put_u64(&value, loan->first + LOAN_NUMBERS);
    transaction_put(operation->transaction, &key, &value);

    value = value_begin(storage, sizeof storage);
    wire_put_u32(&value, loan->borrower);
    key_of_shard(&key, KEYS_LOAN, loan->first, 0);
    transaction_put(operation->transaction, &key, &value);
    return 0;
}

int serve_borrow(struct operation *operation)
{
    struct loan loan = {.borrower = wire_get_u32(&operation->rpc->arguments)};
    int status = operation->rpc->arguments.failed ? -EPROTO : operation_run(operation, lend, &loan);

    wire_put_u64(&operation->rpc->results, loan.first);
    return status;
}

bool loans_find_borrower(struct operation *operation, uint64_t number, uint32_t *borrower)
{
    struct wire_reader value;
    struct key key;

    key_of_shard(&key, KEYS_LOAN, number - number % LOAN_NUMBERS, 0);
    if (!operation_get(operation, &key, &value)) {
        return false;
    }
    *borrower = wire_get_u32(&value);
    return operation_check(operation, &value, "a loan");
}
