#include "tests/sim/workload/crowd.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "tests/sim/model/content.h"
#include "tests/sim/workload/client.h"

#define TOP_NAME "crowd"
#define WORKERS_MAX 12
#define SEATS_MAX 800
#define FILE_BYTES_MAX (12 * KIB)

struct small_file {
    uint64_t inode; // 0 if there is none
    size_t size;
    uint32_t pattern;
};

// A name. One worker at a time has it, so its results are certain.
struct seat {
    char name[FS_NAME_MAX + 1]; // starts with its number
    struct small_file file;
    bool is_held;
    uint64_t changed_at; // a tick, or UINT64_MAX during a change
    uint64_t listed_at;  // the tick at which the last scan to find it began
    uint64_t cookie;     // 0 until it has been listed
};

struct worker {
    struct crowd *crowd;
    struct client client;
};

struct crowd {
    struct run *run;
    uint64_t directory;
    struct seat *seats;
    size_t seat_count;
    size_t next_seat;
    struct worker workers[WORKERS_MAX];
    size_t worker_count;
    struct client scanner;
};

struct crowd *crowd_create(struct run *run)
{
    struct crowd *crowd = MEMORY_NEW(struct crowd);
    crowd->run = run;
    crowd->seat_count = run_between(run, 4 * WORKERS_MAX, run->is_long ? SEATS_MAX : SEATS_MAX / 5);
    crowd->seats = memory_zeroed(crowd->seat_count, sizeof *crowd->seats);
    for (size_t i = 0; i < crowd->seat_count; i++) {
        int width = (int)run_between(run, 1, FS_NAME_MAX);
        snprintf(crowd->seats[i].name, sizeof crowd->seats[i].name, "%-*zu", width, i);
    }
    crowd->worker_count = run_between(run, 1, WORKERS_MAX);
    for (size_t i = 0; i < crowd->worker_count; i++) {
        crowd->workers[i] = (struct worker){crowd, client_create(run)};
    }
    crowd->scanner = client_create(run);
    crowd->directory = client_make_top(&crowd->scanner, TOP_NAME).inode;
    return crowd;
}

static struct operation on_name(struct crowd *crowd, enum operation_kind kind, struct seat *seat)
{
    return (struct operation){
        .kind = kind, .caller = &client_root, .directory = crowd->directory, .name = seat->name};
}

static struct operation on_file(enum operation_kind kind, const struct small_file *file)
{
    return (struct operation){.kind = kind, .caller = &client_root, .file = file->inode};
}

static void begin_change(struct seat *seat)
{
    seat->changed_at = UINT64_MAX;
    seat->cookie = 0;
}

static void end_change(struct crowd *crowd, struct seat *seat, struct small_file file)
{
    seat->file = file;
    seat->changed_at = ++crowd->run->ticks;
}

static void create_file(struct worker *worker, struct seat *seat)
{
    struct run *run = worker->crowd->run;
    struct operation create = on_name(worker->crowd, OPERATION_CREATE, seat);
    create.creation.type = FS_TYPE_FILE;
    begin_change(seat);
    client_expect(&worker->client, &create, 0);
    struct small_file file = {.inode = create.result.attributes.inode};
    file.size = run_one_in(run, 3) ? 0 : run_any_scale(run, FILE_BYTES_MAX);
    file.pattern = run_below(run, CONTENT_PATTERNS);
    end_change(worker->crowd, seat, file);

    if (file.size > 0) {
        struct operation write = on_file(OPERATION_WRITE, &file);
        write.size = file.size;
        write.pattern = file.pattern;
        client_expect(&worker->client, &write, 0);
    }
}

static void remove_file(struct worker *worker, struct seat *seat)
{
    if (seat->file.inode != 0) {
        struct operation unlink = on_name(worker->crowd, OPERATION_UNLINK, seat);
        begin_change(seat);
        client_expect(&worker->client, &unlink, 0);
        end_change(worker->crowd, seat, (struct small_file){0});
    }
}

static void check_file(struct worker *worker, struct seat *seat)
{
    const struct small_file *file = &seat->file;
    if (file->inode == 0) {
        return;
    }
    struct operation read = on_file(OPERATION_READ, file);
    read.size = FILE_BYTES_MAX + 1;
    client_expect(&worker->client, &read, 0);
    struct slice data = read.result.data;
    if (data.size != file->size || read.result.attributes.links != 1 ||
        (data.size > 0 && memcmp(data.data, content_pattern(file->pattern), data.size) != 0)) {
        sim_fail("%s: expected one link, and the %zu bytes that were written",
                 operation_describe(&read).text, file->size);
    }
    result_release(&read.result);
}

static struct seat *hold_seat(struct crowd *crowd)
{
    for (;;) {
        struct seat *seat = &crowd->seats[run_below(crowd->run, crowd->seat_count)];
        if (!seat->is_held) {
            seat->is_held = true;
            return seat;
        }
    }
}

static void move_file(struct worker *worker, struct seat *from)
{
    struct crowd *crowd = worker->crowd;
    struct seat *to = hold_seat(crowd);
    struct operation rename = on_name(crowd, OPERATION_RENAME, from);
    rename.to_directory = crowd->directory;
    rename.to_name = to->name;
    begin_change(from);
    begin_change(to);
    client_expect(&worker->client, &rename, 0);
    end_change(crowd, to, from->file);
    end_change(crowd, from, (struct small_file){0});
    to->is_held = false;
}

static void churn(void *argument)
{
    static void (*const actions[])(struct worker *, struct seat *) = {check_file, move_file,
                                                                      remove_file};
    struct worker *worker = argument;
    struct run *run = worker->crowd->run;
    while (!run->is_stopping) {
        struct seat *seat = hold_seat(worker->crowd);
        if (seat->file.inode == 0) {
            create_file(worker, seat);
        } else {
            RUN_PICK(run, actions)(worker, seat);
        }
        seat->is_held = false;
    }
}

static void check_entry(struct crowd *crowd, const struct fs_entry *entry, uint64_t scan_start)
{
    size_t number = strtoul(entry->name, NULL, 10);
    if (number >= crowd->seat_count || strcmp(entry->name, crowd->seats[number].name) != 0) {
        sim_fail("the crowd lists \"%s\", which no one made", entry->name);
    }
    struct seat *seat = &crowd->seats[number];
    if (seat->changed_at > scan_start) {
        return;
    }
    if (entry->inode != seat->file.inode || seat->listed_at == scan_start ||
        (seat->cookie != 0 && seat->cookie != entry->cookie)) {
        sim_fail("the crowd lists name %zu twice, or wrongly: inode %" PRIx64 " and cookie %" PRIx64
                 ", expected %" PRIx64 " and %" PRIx64,
                 number, entry->inode, entry->cookie, seat->file.inode, seat->cookie);
    }
    seat->listed_at = scan_start;
    seat->cookie = entry->cookie;
}

// A name that stays as it is throughout a scan is listed exactly once, under a cookie that lasts.
static void scan(struct crowd *crowd)
{
    uint64_t start = ++crowd->run->ticks;
    uint64_t cookie = 0;
    for (bool at_end = false; !at_end;) {
        struct operation list = {.kind = OPERATION_LIST, .caller = &client_root, .offset = cookie};
        list.directory = crowd->directory;
        list.size = run_one_in(crowd->run, 4) ? FS_LIST_MAX : run_between(crowd->run, 1, 40);
        client_expect(&crowd->scanner, &list, 0);
        for (size_t i = 0; i < list.result.entry_count; i++) {
            if (list.result.entries[i].cookie <= cookie) {
                sim_fail("%s: the cookies do not rise", operation_describe(&list).text);
            }
            cookie = list.result.entries[i].cookie;
            check_entry(crowd, &list.result.entries[i], start);
        }
        at_end = list.result.at_end;
        result_release(&list.result);
    }
    for (size_t i = 0; i < crowd->seat_count; i++) {
        const struct seat *seat = &crowd->seats[i];
        if (seat->file.inode != 0 && seat->changed_at < start && seat->listed_at != start) {
            sim_fail("a scan of the crowd missed name %zu, inode %" PRIx64, i, seat->file.inode);
        }
    }
}

void crowd_work(void *argument)
{
    struct crowd *crowd = argument;
    struct fiber_group workers = {0};
    for (size_t i = 0; i < crowd->worker_count; i++) {
        fiber_group_spawn(&workers, churn, &crowd->workers[i]);
    }
    while (!crowd->run->is_stopping) {
        scan(crowd);
        fiber_sleep(run_any_scale(crowd->run, 20 * MILLISECOND));
    }
    fiber_group_wait(&workers);
}

static void check_seats(void *argument)
{
    struct worker *worker = argument;
    struct crowd *crowd = worker->crowd;
    while (crowd->next_seat < crowd->seat_count) {
        check_file(worker, &crowd->seats[crowd->next_seat++]);
    }
}

static void empty_seats(void *argument)
{
    struct worker *worker = argument;
    struct crowd *crowd = worker->crowd;
    while (crowd->next_seat < crowd->seat_count) {
        remove_file(worker, &crowd->seats[crowd->next_seat++]);
    }
}

static void share_out(struct crowd *crowd, fiber_function function)
{
    crowd->next_seat = 0;
    fiber_for_each(function, crowd->workers, crowd->worker_count, sizeof *crowd->workers);
    scan(crowd);
}

void crowd_audit(void *argument)
{
    share_out(argument, check_seats);
}

void crowd_remove(void *argument)
{
    struct crowd *crowd = argument;
    share_out(crowd, empty_seats);
    client_remove_top(&crowd->scanner, TOP_NAME);
}
