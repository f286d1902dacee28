#include "admin/cli/tables.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "admin/output.h"
#include "base/memory.h"
#include "config/values.h"

#define COLUMNS_MAX 10

// Cells in reading order. The first row is the headings.
struct grid {
    size_t column_count;
    char **cells;
    size_t cell_count;
    int widths[COLUMNS_MAX];
};

PRINTF_LIKE(2, 3) static void add_cell(struct grid *grid, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    ASSERT(length >= 0);
    int *width = &grid->widths[grid->cell_count % grid->column_count];
    *width = length > *width ? length : *width;
    grid->cells = memory_grow(grid->cells, grid->cell_count, sizeof *grid->cells);
    grid->cells[grid->cell_count++] = text;
}

static void add_text(struct grid *grid, const char *text)
{
    add_cell(grid, "%s", text[0] != '\0' ? text : "-");
}

static struct grid begin_grid(const char *const *headings, size_t count)
{
    ASSERT(count > 0 && count <= COLUMNS_MAX);
    struct grid grid = {.column_count = count};
    for (size_t i = 0; i < count; i++) {
        add_cell(&grid, "%s", headings[i]);
    }
    return grid;
}

// Releases the grid.
static void print_grid(struct grid *grid)
{
    for (size_t first = 0; first < grid->cell_count; first += grid->column_count) {
        char *line = NULL;
        size_t length = 0;
        FILE *stream = open_memstream(&line, &length);
        ASSERT(stream != NULL);
        for (size_t i = 0; i < grid->column_count; i++) {
            (void)fprintf(stream, "%-*s  ", grid->widths[i], grid->cells[first + i]);
            free(grid->cells[first + i]);
        }
        ASSERT(fclose(stream) == 0);
        while (length > 0 && line[length - 1] == ' ') {
            length--;
        }
        output_line("%.*s", (int)length, line);
        free(line);
    }
    free(grid->cells);
}

// ---- Nodes

static const char *role_of(yyjson_val *status, yyjson_val *node)
{
    if (json_get_flag(node, "up") &&
        strcmp(json_get_text(node, "name"), json_get_text(status, "leader")) == 0) {
        return "leader";
    }
    return json_get_flag(node, "voter") ? "voter" : "";
}

static void add_node(struct grid *grid, yyjson_val *status, yyjson_val *node)
{
    yyjson_val *drives = yyjson_obj_get(node, "drives");
    size_t up = 0;
    uint64_t free_bytes = 0;
    char *remarks = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&remarks, &length);
    ASSERT(stream != NULL);
    JSON_FOR_EACH (drive, drives) {
        const char *state =
            json_get_flag(drive, "damaged") ? "damaged" : json_get_text(drive, "state");
        up += json_get_flag(drive, "up");
        free_bytes += json_get_flag(drive, "up") ? json_get_number(drive, "raw_free_bytes") : 0;
        if (strcmp(state, "up") != 0) {
            (void)fprintf(stream, "%sdrive %u %s", ftell(stream) > 0 ? ", " : "",
                          (unsigned)json_get_number(drive, "id"), state);
        }
    }
    ASSERT(fclose(stream) == 0);
    add_text(grid, json_get_text(node, "name"));
    add_text(grid, json_get_text(node, "address"));
    add_text(grid, json_get_text(node, "domain"));
    add_cell(grid, "%s%s", json_get_flag(node, "up") ? "up" : "down",
             json_get_flag(node, "leaving") ? ",leaving" : "");
    add_text(grid, role_of(status, node));
    add_cell(grid, "%u", (unsigned)json_get_number(node, "shards"));
    add_cell(grid, "%zu/%zu", up, yyjson_arr_size(drives));
    add_text(grid, up > 0 ? config_size_text(free_bytes).text : "");
    add_cell(grid, "%s", remarks);
    free(remarks);
}

void tables_print_nodes(yyjson_val *status)
{
    static const char *const headings[] = {"NODE",   "ADDRESS", "DOMAIN",   "STATE", "ROLE",
                                           "SHARDS", "DRIVES",  "RAW FREE", ""};
    struct grid grid = begin_grid(headings, ARRAY_LENGTH(headings));
    JSON_FOR_EACH (node, yyjson_obj_get(status, "nodes")) {
        add_node(&grid, status, node);
    }
    print_grid(&grid);
}

// ---- Drives

static void add_drive(struct grid *grid, yyjson_val *drive)
{
    unsigned id = (unsigned)json_get_number(drive, "id");
    const char *state = json_get_text(drive, "state");
    uint64_t size =
        max_u64(json_get_number(drive, "size_bytes"), json_get_number(drive, "raw_bytes"));
    if (id != 0) {
        add_cell(grid, "%u", id);
    } else {
        add_text(grid, "");
    }
    add_text(grid, json_get_text(drive, "node"));
    add_cell(grid, "%s%s%s", state, json_get_flag(drive, "damaged") ? ",damaged" : "",
             json_get_flag(drive, "leaving") && strcmp(state, "draining") != 0 ? ",leaving" : "");
    add_text(grid, config_size_text(size).text);
    add_text(grid, id != 0 ? config_size_text(json_get_number(drive, "raw_free_bytes")).text : "");
    add_text(grid, json_get_text(drive, "serial"));
    add_text(grid, json_get_text(drive, "path"));
    add_cell(grid, "%s",
             json_get_text(drive, strcmp(state, "unused") == 0 ? "description" : "trouble"));
}

void tables_print_drives(yyjson_val *drives)
{
    static const char *const headings[] = {"ID",       "NODE",   "STATE", "SIZE",
                                           "RAW FREE", "SERIAL", "PATH",  ""};
    struct grid grid = begin_grid(headings, ARRAY_LENGTH(headings));
    JSON_FOR_EACH (drive, drives) {
        add_drive(&grid, drive);
    }
    print_grid(&grid);
}
