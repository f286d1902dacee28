// inih splits lines into keys and values. It gets them from next_line(), which counts lines, drops
// comments with regard to quotes, and takes the section headers: inih would cut long ones short,
// and say nothing of a section that is empty or repeated.
#include "config/document.h"

#include <ctype.h>
#include <ini.h>
#include <pthread.h>
#include <string.h>

#include "base/memory.h"

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0" // comes with text that is pasted from a web page
#define UTF8_BOM "\xef\xbb\xbf"

struct reading {
    struct document *document;
    const char *next;
    const char *end;
    uint32_t line;
    bool failed;
    struct error *error;
};

static char *copy_text(const char *text)
{
    return memory_duplicate(text, strlen(text) + 1);
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && isblank((unsigned char)text[length - 1])) {
        text[--length] = '\0';
    }
    return text;
}

// A quote opens only where a value or an item begins, so that an apostrophe is plain text.
static bool opens_quote(char previous, char current)
{
    return (current == '"' || current == '\'') && strchr(BLANKS "=:,", previous) != NULL;
}

char *document_unquote(char *text)
{
    text = trim(text);
    char *closing = opens_quote(' ', text[0]) ? strchr(text + 1, text[0]) : NULL;
    if (closing == NULL || closing[1] != '\0') {
        return text;
    }
    *closing = '\0';
    return text + 1;
}

char *document_next_item(char **list)
{
    char *item = *list;
    if (item == NULL) {
        return NULL;
    }
    char *start = item + strspn(item, BLANKS);
    char *closing = opens_quote(' ', start[0]) ? strchr(start + 1, start[0]) : NULL;
    *list = closing != NULL ? closing : item;
    strsep(list, ",");
    return item;
}

bool document_key_is(const char *key, const char *wanted)
{
    for (;; key++, wanted++) {
        key += strspn(key, BLANKS "-_");
        wanted += strspn(wanted, "_");
        if (tolower((unsigned char)*key) != *wanted) {
            return false;
        }
        if (*key == '\0') {
            return true;
        }
    }
}

int document_blame(const struct document *document, uint32_t line, struct error *error)
{
    if (line == 0) {
        return error_prefix(error, -EINVAL, "%s", document->file_name);
    }
    return error_prefix(error, -EINVAL, "%s:%u", document->file_name, line);
}

static bool begins_with(const char *text, size_t size, const char *start)
{
    return size >= strlen(start) && memcmp(text, start, strlen(start)) == 0;
}

// Copies a line up to its comment.
static int strip_comment(const char *line, size_t length, char *into, struct error *error)
{
    char quote = '\0';
    char previous = ' ';
    size_t size = 0;
    for (size_t i = 0; i < length; i++) {
        char current = line[i];
        if (quote == '\0' && begins_with(line + i, length - i, NO_BREAK_SPACE)) {
            current = ' ';
            i += strlen(NO_BREAK_SPACE) - 1;
        }
        if (quote == '\0' && (current == '#' || current == ';')) {
            if (strchr(BLANKS "]\"'", previous) != NULL) {
                break;
            }
            return error_set(error, -EINVAL,
                             "'%c' could begin a comment or be part of the value: put a space "
                             "before a comment, quotes around a value, and commas in a list",
                             current);
        }
        if (iscntrl((unsigned char)current) && current != '\t') {
            return error_set(error, -EINVAL, "this line has the control character 0x%02x",
                             (unsigned)current);
        }
        if (size == DOCUMENT_LINE_MAX) {
            return error_set(error, -EINVAL, "this line is longer than %zu bytes", size);
        }
        if (current == quote) {
            quote = '\0';
        } else if (quote == '\0' && opens_quote(previous, current)) {
            quote = current;
        }
        into[size++] = previous = current;
    }
    into[size] = '\0';
    return quote == '\0' ? 0 : error_set(error, -EINVAL, "the quote %c is not closed", quote);
}

static int add_section(struct reading *reading, char *header)
{
    char *closing = strchr(header, ']');
    if (closing == NULL || closing[1] != '\0') {
        return error_set(reading->error, -EINVAL,
                         "a section's header stands alone on its line, as in [node n1]");
    }
    *closing = '\0';
    char *rest = trim(header + 1);
    const char *kind = strsep(&rest, BLANKS ":.");

    struct document *document = reading->document;
    document->sections =
        memory_grow(document->sections, document->section_count, sizeof *document->sections);
    document->sections[document->section_count++] = (struct document_section){
        .kind = copy_text(kind),
        .name = copy_text(rest != NULL ? document_unquote(rest) : ""),
        .line = reading->line,
    };
    return 0;
}

// Returns the length of the next line, and moves past its end: LF, CRLF or CR.
static size_t take_line(struct reading *reading)
{
    const char *start = reading->next;
    const char *end = start;
    while (end < reading->end && *end != '\n' && *end != '\r') {
        end++;
    }
    bool is_pair = reading->end - end >= 2 && end[0] == '\r' && end[1] == '\n';
    reading->next = end + (end < reading->end) + is_pair;
    reading->line++;
    return (size_t)(end - start);
}

static char *next_line(char *into, int capacity, void *context)
{
    struct reading *reading = context;
    ASSERT((size_t)capacity > DOCUMENT_LINE_MAX + 1);
    if (reading->next == reading->end) {
        return NULL;
    }
    const char *line = reading->next;
    int status = strip_comment(line, take_line(reading), into, reading->error);
    if (status == 0 && into[strspn(into, BLANKS)] == '[') {
        status = add_section(reading, trim(into));
        into[0] = '\0';
    }
    reading->failed = status != 0;
    return reading->failed ? NULL : into;
}

static int add_entry(void *context, const char *unused_section, const char *key, const char *value)
{
    struct reading *reading = context;
    struct document *document = reading->document;
    if (document->section_count == 0) {
        error_set(reading->error, -EINVAL, "\"%.64s\" stands before any section, such as [cluster]",
                  key);
        reading->failed = true;
        return 0;
    }
    struct document_section *section = &document->sections[document->section_count - 1];
    section->entries =
        memory_grow(section->entries, section->entry_count, sizeof *section->entries);
    section->entries[section->entry_count++] = (struct document_entry){
        .key = copy_text(key),
        .value = copy_text(value),
        .line = reading->line,
    };
    return 1;
}

// Debian's inih takes its options from globals.
static void configure_inih(void)
{
    ini_allow_inline_comments = false;
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    ini_use_stack = false;
    ini_initial_alloc = DOCUMENT_LINE_MAX + 2;
}

static bool is_utf16(const char *text, size_t size)
{
    return begins_with(text, size, "\xff\xfe") || begins_with(text, size, "\xfe\xff") ||
           (size >= 2 && (text[0] == '\0') != (text[1] == '\0'));
}

int document_read(const char *file_name, const char *text, size_t size, struct document *document,
                  struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure_inih);

    *document = (struct document){.file_name = file_name};
    if (is_utf16(text, size)) {
        error_set(
            error, -EINVAL,
            "this file is saved as UTF-16, which Windows calls \"Unicode\"; save it as UTF-8");
        return document_blame(document, 1, error);
    }
    struct reading reading = {
        .document = document,
        .next = text + (begins_with(text, size, UTF8_BOM) ? strlen(UTF8_BOM) : 0),
        .end = text + size,
        .error = error,
    };
    int outcome = ini_parse_stream(next_line, &reading, add_entry, &reading);
    if (outcome == 0 && !reading.failed) {
        return 0;
    }
    if (!reading.failed) {
        error_set(error, -EINVAL, "expected \"key = value\", a [section], or a comment after '#'");
    }
    return document_blame(document, reading.line, error);
}

void document_release(struct document *document)
{
    for (size_t i = 0; i < document->section_count; i++) {
        struct document_section *section = &document->sections[i];
        for (size_t j = 0; j < section->entry_count; j++) {
            free(section->entries[j].key);
            free(section->entries[j].value);
        }
        free(section->entries);
        free(section->kind);
        free(section->name);
    }
    free(document->sections);
    *document = (struct document){0};
}
