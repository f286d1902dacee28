#include "admin/output.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void output_make_plain(char *text)
{
    for (unsigned char *next = (unsigned char *)text; *next != '\0'; next++) {
        bool is_c1_control = next[0] == 0xc2 && next[1] >= 0x80 && next[1] <= 0x9f;
        if (is_c1_control) {
            *next++ = '?';
        }
        if (is_c1_control || iscntrl(*next)) {
            *next = '?';
        }
    }
}

PRINTF_LIKE(2, 0) static void print(FILE *stream, const char *format, va_list arguments)
{
    char *line = NULL;
    ASSERT(vasprintf(&line, format, arguments) >= 0);
    output_make_plain(line);
    (void)fprintf(stream, "%s\n", line);
    free(line);
}

void output_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(stdout, format, arguments);
    va_end(arguments);
}

void output_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(stderr, format, arguments);
    va_end(arguments);
}

void output_json(struct json root)
{
    char *text = json_format(root);
    (void)fputs(text, stdout);
    free(text);
    json_destroy(root);
}

void output_json_value(yyjson_val *value)
{
    struct json root = json_create();
    yyjson_mut_doc_set_root(root.document, yyjson_val_mut_copy(root.document, value));
    output_json(root);
}
