#include "images/build/modules.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "kernel_glue/file.h"

#define INDEX_BYTES_MAX (64 * MIB)
#define SOFT_DEPTH_MAX 8

// The texts of modules.dep ("PATH: PATH..."), modules.builtin ("PATH") and modules.softdep
// ("softdep NAME pre: NAME... post: NAME...").
struct indexes {
    char *dependencies;
    char *built_in;
    char *soft;
};

// Part of an index.
struct word {
    const char *text;
    size_t length;
};

// The next word on the same line. At the line's end it is empty.
static struct word word_after(struct word word)
{
    const char *text = word.text + word.length;
    text += strspn(text, ": ");
    return (struct word){text, strcspn(text, ": \n")};
}

static struct word first_word(const char *line)
{
    return word_after((struct word){line, 0});
}

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');
    return *end == '\0' ? end : end + 1;
}

static bool word_is(struct word word, const char *text)
{
    return strlen(text) == word.length && memcmp(word.text, text, word.length) == 0;
}

// "kernel/drivers/nvme/host/nvme-core.ko.xz" gives "nvme-core".
static struct word name_in(struct word path)
{
    const char *slash = memrchr(path.text, '/', path.length);
    const char *name = slash != NULL ? slash + 1 : path.text;
    return (struct word){name, strcspn(name, ".: \n")};
}

static int fold(char letter)
{
    return letter == '-' ? '_' : tolower((unsigned char)letter);
}

static bool same_name(struct word a, struct word b)
{
    size_t i = 0;
    while (i < a.length && i < b.length && fold(a.text[i]) == fold(b.text[i])) {
        i++;
    }
    return i == a.length && i == b.length;
}

// Returns the path with which the module's line begins, or an empty word.
static struct word find_path(const char *index, struct word name)
{
    for (const char *line = index; *line != '\0'; line = next_line(line)) {
        struct word path = first_word(line);
        if (same_name(name_in(path), name)) {
            return path;
        }
    }
    return (struct word){0};
}

static bool is_listed(const struct module_list *list, struct word path)
{
    for (size_t i = 0; i < list->count; i++) {
        if (word_is(path, list->paths[i])) {
            return true;
        }
    }
    return false;
}

static bool add(struct module_list *list, const struct indexes *indexes, struct word name,
                uint32_t depth);

// A NIC's driver may ask in this way for that of its PHY. Those named by an alias are left out.
static void add_soft(struct module_list *list, const struct indexes *indexes, struct word name,
                     uint32_t depth)
{
    for (const char *line = indexes->soft; *line != '\0'; line = next_line(line)) {
        struct word word = word_after(first_word(line));
        if (!same_name(word, name)) {
            continue;
        }
        bool comes_first = false;
        for (word = word_after(word); word.length > 0; word = word_after(word)) {
            if (word.text[word.length] == ':') {
                comes_first = word_is(word, "pre");
            } else if (comes_first) {
                add(list, indexes, word, depth + 1);
            }
        }
    }
}

// depmod refuses cycles of hard dependencies, and `depth` ends those of soft ones.
static bool add(struct module_list *list, const struct indexes *indexes, struct word name,
                uint32_t depth)
{
    struct word path = find_path(indexes->dependencies, name);
    if (path.length == 0) {
        return find_path(indexes->built_in, name).length > 0;
    }
    if (is_listed(list, path)) {
        return true;
    }
    if (depth < SOFT_DEPTH_MAX) {
        add_soft(list, indexes, name, depth);
    }
    for (struct word needed = word_after(path); needed.length > 0; needed = word_after(needed)) {
        add(list, indexes, name_in(needed), depth);
    }
    if (!is_listed(list, path)) {
        list->paths = memory_grow(list->paths, list->count, sizeof *list->paths);
        list->paths[list->count++] =
            memcpy(memory_zeroed(path.length + 1, 1), path.text, path.length);
    }
    return true;
}

static int read_index(const char *directory, const char *name, char **text, struct error *error)
{
    return file_read(file_path("%s/%s", directory, name).text, INDEX_BYTES_MAX, text, NULL, error);
}

int module_list_add(struct module_list *list, const char *directory, const char *name,
                    struct error *error)
{
    struct indexes indexes = {0};
    int status = read_index(directory, "modules.dep", &indexes.dependencies, error);
    if (status == 0) {
        status = read_index(directory, "modules.builtin", &indexes.built_in, error);
    }
    if (status == 0) {
        status = read_index(directory, "modules.softdep", &indexes.soft, error);
    }
    if (status == 0 && !add(list, &indexes, name_in((struct word){name, strlen(name)}), 0)) {
        status =
            error_set(error, -ENOENT, "the kernel has no module \"%s\" in %s", name, directory);
    }
    free(indexes.dependencies);
    free(indexes.built_in);
    free(indexes.soft);
    return status;
}

void module_list_release(struct module_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->paths[i]);
    }
    free(list->paths);
    *list = (struct module_list){0};
}
