#include "tests/sim/model/checker.h"

#include <string.h>

#include "tests/support/test.h"

enum {
    TOP = 10,
    FILE_INODE = 11,
    OTHER = 12
};

static const struct fs_caller root = {0};
static const struct fs_caller user = {.uid = 1000, .gid = 100};
static struct checker checker;
static struct round history;
static struct error why;

static struct fs_attributes attributes_of(uint64_t inode, enum fs_type type, uint64_t size)
{
    return (struct fs_attributes){
        .inode = inode,
        .type = type,
        .mode = 0755,
        .links = type == FS_TYPE_DIRECTORY ? 2 : 1,
        .size = size,
        .used_bytes = size,
        .parent = inode == TOP ? FS_ROOT_INODE : TOP,
        .modified.seconds = MODEL_RECENT_SECONDS,
    };
}

static struct operation *add(size_t client, uint64_t started, uint64_t ended,
                             struct operation operation)
{
    struct operation *added = &history.operations[client][history.counts[client]++];
    *added = operation;
    added->caller = &root;
    added->started = started;
    added->ended = ended;
    return added;
}

static bool is_accepted(void)
{
    bool accepted = checker_accept(&checker, &history, &why);
    round_clear(&history);
    return accepted;
}

static struct operation create(const char *name, uint64_t inode, enum fs_type type)
{
    return (struct operation){
        .kind = OPERATION_CREATE,
        .directory = TOP,
        .name = name,
        .creation = {.type = type, .settings = {.which = FS_SET_MODE, .mode = 0755}},
        .result.attributes = attributes_of(inode, type, 0),
    };
}

static struct operation write_pattern(uint32_t pattern)
{
    return (struct operation){
        .kind = OPERATION_WRITE,
        .file = FILE_INODE,
        .size = 100,
        .pattern = pattern,
        .result = {.attributes = attributes_of(FILE_INODE, FS_TYPE_FILE, 100), .size_before = 100},
    };
}

static struct operation read_pattern(uint32_t pattern)
{
    return (struct operation){
        .kind = OPERATION_READ,
        .file = FILE_INODE,
        .size = 200,
        .result.attributes = attributes_of(FILE_INODE, FS_TYPE_FILE, 100),
        .result.data = slice_copy(content_pattern(pattern), 100),
    };
}

static struct operation move(const char *name, uint64_t to_directory, int status)
{
    return (struct operation){
        .kind = OPERATION_RENAME,
        .directory = TOP,
        .name = name,
        .to_directory = to_directory,
        .to_name = name,
        .result = {.status = status, .is_replayed = true},
    };
}

// Leaves the file "f", which holds pattern 1.
static void set_up(void)
{
    struct fs_attributes top = attributes_of(TOP, FS_TYPE_DIRECTORY, 0);
    checker = checker_create(&top);
    add(0, 1, 2, create("f", FILE_INODE, FS_TYPE_FILE));
    add(0, 3, 4, write_pattern(1))->result.size_before = 0;
    CHECK(is_accepted());
}

TEST(a_read_during_a_write_may_see_the_old_bytes_or_the_new)
{
    set_up();
    add(0, 1, 10, write_pattern(2));
    add(1, 2, 3, read_pattern(1));
    add(1, 4, 5, read_pattern(2));
    CHECK(is_accepted());
}

TEST(a_read_after_a_write_must_not_see_the_old_bytes)
{
    set_up();
    add(0, 1, 2, write_pattern(2));
    add(1, 3, 4, read_pattern(1));
    CHECK(!is_accepted());
    CHECK_CONTAINS(why.message, "the byte at 0");
}

TEST(new_bytes_must_not_turn_old_again_for_another_client)
{
    set_up();
    add(0, 1, 10, write_pattern(2));
    add(1, 2, 3, read_pattern(2));
    add(2, 4, 5, read_pattern(1));
    CHECK(!is_accepted());
}

TEST(half_of_a_write_is_wrong)
{
    set_up();
    add(0, 1, 10, write_pattern(2));
    memcpy(add(1, 2, 3, read_pattern(1))->result.data.data, content_pattern(2), 50);
    CHECK(!is_accepted());
}

TEST(a_later_round_settles_which_write_won)
{
    set_up();
    add(0, 1, 3, write_pattern(2));
    add(1, 2, 4, write_pattern(3));
    CHECK(is_accepted());
    CHECK_EQ(checker.model_count, 2);
    add(0, 5, 6, read_pattern(2));
    CHECK(is_accepted());
    add(0, 7, 8, read_pattern(3));
    CHECK(!is_accepted());
}

TEST(wrong_attributes_are_caught)
{
    set_up();
    add(0, 1, 2, read_pattern(1))->result.attributes.size++;
    CHECK(!is_accepted());
    CHECK_CONTAINS(why.message, "the size is 101, expected 100");
    add(0, 3, 4, read_pattern(1))->result.attributes.links++;
    CHECK(!is_accepted());
    CHECK_CONTAINS(why.message, "the link count is 2, expected 1");
}

TEST(only_one_of_two_creations_of_a_name_succeeds)
{
    set_up();
    add(0, 1, 3, create("g", OTHER, FS_TYPE_FILE));
    add(1, 2, 4, create("g", OTHER + 1, FS_TYPE_FILE));
    CHECK(!is_accepted());
    add(0, 1, 3, create("g", 0, FS_TYPE_FILE))->result.status = -EEXIST;
    CHECK(!is_accepted());
    add(0, 1, 3, create("g", 0, FS_TYPE_FILE))->result.status = -EEXIST;
    add(1, 2, 4, create("g", OTHER, FS_TYPE_FILE));
    CHECK(is_accepted());
}

TEST(two_directories_cannot_move_into_each_other)
{
    set_up();
    add(0, 1, 2, create("a", OTHER, FS_TYPE_DIRECTORY));
    add(0, 3, 4, create("b", OTHER + 1, FS_TYPE_DIRECTORY));
    CHECK(is_accepted());
    add(0, 5, 7, move("a", OTHER + 1, 0));
    add(1, 6, 8, move("b", OTHER, 0));
    CHECK(!is_accepted());
    add(0, 5, 7, move("a", OTHER + 1, -EINVAL));
    add(1, 6, 8, move("b", OTHER, 0));
    CHECK(is_accepted());
}

TEST(a_write_without_permission_must_be_refused)
{
    set_up();
    add(0, 1, 2, write_pattern(2))->caller = &user;
    CHECK(!is_accepted());
    CHECK_CONTAINS(why.message, strerror(EACCES));
}

TEST(truncated_bytes_read_as_zeros)
{
    uint8_t expected[30] = {0};
    memcpy(expected + 10, content_pattern(7), 5);
    struct content *content = content_truncate(content_write(NULL, 10, 20, 7), 15);
    CHECK_EQ(content_compare(content, 0, expected, sizeof expected), sizeof expected);
    expected[20] = content_pattern(7)[10];
    CHECK_EQ(content_compare(content, 0, expected, sizeof expected), 20);
    content_release(content);
}
