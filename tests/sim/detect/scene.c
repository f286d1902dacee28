#include "tests/sim/detect/scene.h"

#include <stdio.h>

#include "base/memory.h"
#include "cluster/changes.h"
#include "tests/support/test.h"

#define FILE_BYTES (64 * KIB)
#define SMALL_BYTES 3000
#define DRIVE_BYTES (240 * MIB)
#define REST (150 * MILLISECOND)

void scene_create_files(struct node_core *core, void *argument)
{
    struct scene_client *client = argument;
    for (uint32_t i = 0; i < SCENE_FILES; i++) {
        char name[32];
        snprintf(name, sizeof name, "file-%u-%u", client->node, i);
        twin_create(core, &client->twins[i], name, FILE_BYTES);
        twin_fill(core, &client->twins[i], FILE_BYTES);
    }
}

static void take_turn(struct node_core *core, void *argument)
{
    struct scene_client *client = argument;
    struct twin *twin = &client->twins[client->turns % SCENE_FILES];
    CHECK_EQ(twin_write(core, twin, 0, client->turns % 5 == 0 ? FILE_BYTES : SMALL_BYTES), 0);
    twin_check(core, twin);
}

static void run_client(void *argument)
{
    struct scene_client *client = argument;
    struct rack *rack = client->scene->rack;
    while (client->scene->is_running) {
        client->turn_began_at = clock_now();
        uint32_t core = client->turns % rack_shape(rack)->core_count;
        CHECK(rack_call(rack, client->node, core, take_turn, client));
        client->longest_turn = max_u64(client->longest_turn, clock_now() - client->turn_began_at);
        client->turn_began_at = 0;
        client->turns++;
        sim_progress(client->scene->sim);
        fiber_sleep(REST);
    }
}

void scene_start(struct scene *scene)
{
    scene->is_running = true;
    for (uint32_t node = 1; node <= scene->node_count; node++) {
        fiber_group_spawn(&scene->fibers, run_client, &scene->clients[node]);
    }
}

void scene_stop(struct scene *scene)
{
    scene->is_running = false;
    fiber_group_wait(&scene->fibers);
}

struct scene *scene_create(struct sim *sim, struct rack_shape shape)
{
    struct scene *scene = MEMORY_NEW(struct scene);
    shape.drive_bytes = shape.drive_bytes != 0 ? shape.drive_bytes : DRIVE_BYTES;
    scene->sim = sim;
    scene->rack = rack_create(sim, &shape);
    scene->node_count = rack_shape(scene->rack)->node_count;
    CHECK(scene->node_count <= SCENE_NODES_MAX);
    for (uint32_t node = 1; node <= scene->node_count; node++) {
        scene->clients[node] = (struct scene_client){.scene = scene, .node = node};
        CHECK(rack_call(scene->rack, node, 0, scene_create_files, &scene->clients[node]));
    }
    scene_start(scene);
    fiber_sleep(SECOND + random_below(sim_random(sim), SECOND));
    return scene;
}

void scene_check_stalls(struct scene *scene, uint64_t limit, uint32_t excused)
{
    uint64_t longest = 0;
    for (uint32_t node = 1; node <= scene->node_count; node++) {
        struct scene_client *client = &scene->clients[node];
        uint64_t stall = client->longest_turn;
        if (client->turn_began_at != 0) {
            stall = max_u64(stall, clock_now() - client->turn_began_at);
            client->turn_began_at = clock_now();
        }
        client->longest_turn = 0;
        longest = (excused >> node & 1) != 0 ? longest : max_u64(longest, stall);
    }
    log_info("the longest stall was %llu ms", (unsigned long long)(longest / MILLISECOND));
    CHECK(longest <= limit);
}

static void get_status(struct node_core *core, void *status)
{
    cluster_status_release(status);
    cluster_status_get(core->view, status);
}

const struct cluster_status *scene_status(struct scene *scene, uint32_t node)
{
    CHECK(rack_call(scene->rack, node, 0, get_status, &scene->status));
    return &scene->status;
}

const struct cluster_map *scene_map(struct scene *scene, uint32_t node)
{
    return cluster_view_map(rack_node(scene->rack, node)->cores[0].view);
}

uint32_t scene_nodes_down(struct scene *scene, uint32_t node)
{
    uint32_t down = 0;
    for (uint32_t id = 1; id <= scene->node_count; id++) {
        down |= (uint32_t)!map_node(scene_map(scene, node), id)->up << id;
    }
    return down;
}

static void start_scrub(struct node_core *core, void *argument)
{
    struct cluster_change change = {.type = CLUSTER_START_SCRUB};
    struct error error;
    CHECK_EQ(cluster_change(core->view, &change, NULL, &error), 0);
}

uint64_t scene_scrub(struct scene *scene)
{
    CHECK(rack_call(scene->rack, 1, 0, start_scrub, NULL));
    WITHIN(60 * SECOND, scene_status(scene, 1)->leader != 0 && !scene->status.scrub.running)
    CHECK_EQ(scene->status.scrub.totals.lost_blocks, 0);
    return scene->status.scrub.totals.repaired_blocks;
}

void scene_finish(struct scene *scene)
{
    rack_wait_until_healthy(scene->rack);
    scene_stop(scene);
    for (uint32_t node = 1; node <= scene->node_count; node++) {
        for (uint32_t i = 0; i < SCENE_FILES; i++) {
            CHECK(rack_call(scene->rack, node % scene->node_count + 1, 0, twin_check,
                            &scene->clients[node].twins[i]));
        }
    }
}
