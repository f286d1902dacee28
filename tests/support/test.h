/*
 * The test harness. Each NAME_test.c is a program, whose main() is here:
 *
 *     TEST(an_empty_list_has_no_first_item)
 *     {
 *         CHECK(list_first(&list) == NULL);
 *     }
 *
 * Each test runs in a process of its own. So a failed check simply ends that process, from any
 * function, fiber or thread, and a crash fails one test only. Under ASan a leak fails the test.
 *
 * Usage: NAME_test [PART...] runs the tests whose names contain any PART, or all of them. A test
 * is killed after 120 seconds, or WEFT_TEST_SECONDS. The program exits with 0 if none failed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TEST(test_name)                                                                            \
    static void test_body_##test_name(void);                                                       \
    __attribute__((constructor)) static void test_register_##test_name(void)                       \
    {                                                                                              \
        static struct test_case entry = {.name = #test_name, .body = test_body_##test_name};       \
        test_register(&entry);                                                                     \
    }                                                                                              \
    static void test_body_##test_name(void)

/* Checks evaluate each argument once. */
#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, "CHECK(%s)", #condition))

/* Compares integers of any type by value: -1 does not equal UINT64_MAX. */
#define CHECK_EQ(a, b) test_check_equal(__FILE__, __LINE__, #a ", " #b, (a), (b))

/* A null pointer fails these two. */
#define CHECK_STR(a, b) test_check_string(__FILE__, __LINE__, #a ", " #b, (a), (b))
#define CHECK_CONTAINS(text, part)                                                                 \
    test_check_contains(__FILE__, __LINE__, #text ", " #part, (text), (part))

#define CHECK_BYTES(a, b, size) test_check_bytes(__FILE__, __LINE__, #a ", " #b, (a), (b), (size))

/* Ends a test that cannot run here, and counts it as skipped. */
#define SKIP(reason) test_skip(reason)

/* The running test's scratch folder. It starts empty, and is removed however the test ends. */
const char *test_directory(void);

/* Fails the running test with a message of the caller's own. */
_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Has a failed check call `hook` first, to say what led up to it. */
void test_on_failure(void (*hook)(void));

/* The rest serves the macros. */

struct test_case {
    const char *name;
    void (*body)(void);
    struct test_case *next;
};

void test_register(struct test_case *test);
_Noreturn void test_skip(const char *reason);
_Noreturn void test_fail_unequal(const char *file, int line, const char *source, __int128 a,
                                 __int128 b);
void test_check_string(const char *file, int line, const char *source, const char *a,
                       const char *b);
void test_check_contains(const char *file, int line, const char *source, const char *text,
                         const char *part);
void test_check_bytes(const char *file, int line, const char *source, const void *a, const void *b,
                      size_t size);

/* Inline, so that static analysis knows that the two are equal afterwards. */
static inline void test_check_equal(const char *file, int line, const char *source, __int128 a,
                                    __int128 b)
{
    if (a != b) {
        test_fail_unequal(file, line, source, a, b);
    }
}
