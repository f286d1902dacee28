// A config file's syntax: its sections and entries with their lines, and nothing of their meaning.
#pragma once

#include "base/error.h"

#define DOCUMENT_LINE_MAX (64 * KIB) // not counting a comment

struct document_entry {
    char *key;
    char *value; // without comment and outer blanks, but with its quotes, which are balanced
    uint32_t line;
};

struct document_section {
    char *kind; // "node" in [node n1]
    char *name; // "n1", or empty
    uint32_t line;
    struct document_entry *entries;
    size_t entry_count;
};

struct document {
    const char *file_name;
    struct document_section *sections;
    size_t section_count;
};

// The document needs document_release() even after a failure.
int document_read(const char *file_name, const char *text, size_t size, struct document *document,
                  struct error *error);
void document_release(struct document *document);

// Puts "FILE:LINE" before the error's message, and returns -EINVAL. Line 0 means the whole file.
int document_blame(const struct document *document, uint32_t line, struct error *error);

// Whether two keys are the same but for letter case, and for blanks, '-' and '_'.
bool document_key_is(const char *key, const char *wanted);

// Removes outer blanks, and then a pair of quotes around all that is left. Changes `text`.
char *document_unquote(char *text);

// Like strsep() with a comma, but not within quotes.
char *document_next_item(char **list);
