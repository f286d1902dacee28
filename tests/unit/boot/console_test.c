#include "boot/console.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/test.h"

#define STAMP_LENGTH (sizeof "2027-01-02T15:04:05.678Z")

static struct console *console;

// Returns the terminal's end.
static FILE *open_console(void)
{
    int ends[2];
    struct error error;
    CHECK_EQ(pipe(ends), 0);
    CHECK_EQ(console_create(ends[1], &console, &error), 0);
    return fdopen(ends[0], "r");
}

TEST(text_cannot_forge_a_line_or_drive_the_terminal)
{
    FILE *terminal = open_console();
    console_log(console, LOG_LEVEL_WARNING, "a\nb\033[2J");
    char line[100];
    CHECK(fgets(line, sizeof line, terminal) != NULL);
    CHECK_STR(line + STAMP_LENGTH, "warning: a?b?[2J\n");
    (void)fclose(terminal);
}

TEST(a_stopped_terminal_blocks_nobody_and_lost_lines_are_counted)
{
    FILE *terminal = open_console();
    size_t printed = 100000;
    for (size_t i = 0; i < printed; i++) {
        console_print(console, "line");
    }
    static const char notice[] = "the console was too slow for ";
    size_t shown = 0;
    size_t lost = 0;
    char line[100];
    while (shown + lost < printed) {
        CHECK(fgets(line, sizeof line, terminal) != NULL);
        const char *text = line + STAMP_LENGTH;
        if (strncmp(text, notice, strlen(notice)) == 0) {
            lost += strtoul(text + strlen(notice), NULL, 10);
        } else {
            CHECK_STR(text, "line\n");
            shown++;
        }
    }
    CHECK(lost > 0);
    CHECK_EQ(shown + lost, printed);
    (void)fclose(terminal);
}
