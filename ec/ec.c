#include "ec/ec_private.h"

#include "base/clock.h"
#include "base/memory.h"
#include "ec/chunk_protocol.h"

// A drive is avoided for the failure time-out, doubled for each strike up to this many.
#define AVOID_DOUBLINGS_MAX 5
#define TIMEOUT_DOUBLINGS_MAX 3

struct suspect {
    struct table_link link;
    uint64_t incarnation; // of its node; a restart clears its name
    uint64_t struck_at;
    uint32_t strikes;
    bool has_answered; // since the last strike
};

struct ec *ec_create(struct rpc *rpc, struct cluster_view *view)
{
    struct ec *ec = MEMORY_NEW(struct ec);
    ec->rpc = rpc;
    ec->view = view;
    return ec;
}

struct cluster_view *ec_view(const struct ec *ec)
{
    return ec->view;
}

const struct code *ec_code(struct ec *ec, uint32_t data_pieces, uint32_t parity_pieces)
{
    struct code **code = &ec->codes[data_pieces][parity_pieces];
    if (*code == NULL) {
        *code = code_create(data_pieces, parity_pieces);
    }
    return *code;
}

static uint64_t incarnation_of(const struct ec *ec, uint32_t drive)
{
    const struct cluster_map *map = cluster_view_map(ec->view);
    return map_node(map, map_drive(map, drive)->node)->incarnation;
}

static struct suspect *find_suspect(const struct ec *ec, uint32_t drive)
{
    struct table_link *link = table_find(&ec->suspects, drive);
    return link != NULL ? CONTAINER_OF(link, struct suspect, link) : NULL;
}

static uint32_t strikes_of(const struct ec *ec, uint32_t drive)
{
    const struct suspect *suspect = find_suspect(ec, drive);
    bool stands = suspect != NULL && suspect->incarnation == incarnation_of(ec, drive);
    return stands ? suspect->strikes : 0;
}

bool ec_drive_is_trusted(const struct ec *ec, uint32_t drive)
{
    const struct cluster_map *map = cluster_view_map(ec->view);
    if (!map_drive_is_up(map, drive) || map_drive(map, drive)->slow) {
        return false;
    }
    uint32_t strikes = strikes_of(ec, drive);
    if (strikes == 0 || find_suspect(ec, drive)->has_answered) {
        return true;
    }
    uint64_t avoid = cluster_view_failure_timeout(ec->view)
                     << min_u64(strikes, AVOID_DOUBLINGS_MAX);
    return clock_now() > find_suspect(ec, drive)->struck_at + avoid;
}

bool ec_drive_takes_writes(const struct ec *ec, uint32_t drive)
{
    return ec_drive_is_trusted(ec, drive) &&
           !map_drive_is_leaving(cluster_view_map(ec->view), drive);
}

// Its strikes stand a while longer: small requests may succeed where large ones need more time.
static void forgive(struct ec *ec, struct suspect *suspect)
{
    uint64_t memory = cluster_view_failure_timeout(ec->view) << (TIMEOUT_DOUBLINGS_MAX + 1);

    suspect->has_answered = true;
    if (clock_now() > suspect->struck_at + memory) {
        table_remove(&ec->suspects, &suspect->link);
        free(suspect);
    }
}

void ec_note_drive(struct ec *ec, uint32_t drive, bool worked)
{
    struct suspect *suspect = find_suspect(ec, drive);

    if (worked) {
        if (suspect != NULL) {
            forgive(ec, suspect);
        }
        return;
    }
    if (suspect == NULL) {
        suspect = MEMORY_NEW(struct suspect);
        table_insert(&ec->suspects, &suspect->link, drive);
    }
    suspect->has_answered = false;

    // Requests that were in flight together count as one strike.
    uint32_t strikes = strikes_of(ec, drive);
    if (strikes == 0 || clock_now() > suspect->struck_at + cluster_view_failure_timeout(ec->view)) {
        suspect->strikes = strikes + 1;
        suspect->struck_at = clock_now();
        suspect->incarnation = incarnation_of(ec, drive);
    }
}

void ec_distrust_drive(struct ec *ec, uint32_t drive)
{
    if (map_drive(cluster_view_map(ec->view), drive) != NULL) {
        ec_note_drive(ec, drive, false);
    }
}

uint64_t ec_drive_timeout(const struct ec *ec, uint32_t drive, uint64_t usual)
{
    uint32_t strikes = strikes_of(ec, drive);
    return strikes > 1 ? usual << min_u64(strikes - 1, TIMEOUT_DOUBLINGS_MAX) : usual;
}

void ec_note_client(struct ec *ec)
{
    ec->serving_until = clock_now() + CHUNK_BUSY_MEMORY;
}

bool ec_clients_are_busy(const struct ec *ec)
{
    return clock_now() < max_u64(ec->serving_until, ec->others_busy_until);
}

void ec_note_damage(struct ec *ec, struct chunk chunk)
{
    for (size_t i = 0; i < ec->damaged_count; i++) {
        if (ec->damaged[i].drive == chunk.drive &&
            ec->damaged[i].address.slot == chunk.address.slot) {
            return;
        }
    }
    if (ec->damaged_count < EC_DAMAGED_MAX) {
        ec->damaged[ec->damaged_count++] = chunk;
        waitlist_wake_one(&ec->damage_found);
    }
}

struct chunk chunk_await_damaged(struct ec *ec)
{
    while (ec->damaged_count == 0) {
        waitlist_wait(&ec->damage_found);
    }
    return ec->damaged[--ec->damaged_count];
}
