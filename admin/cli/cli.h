// The command line: noun, verb, then operands and options in any order.
//
// To add a command, define a struct cli_command, declare it in admin/cli/commands.h, and add it to
// the table in boot/main.c. Help, misuse and exit codes are handled here.
#pragma once

#include "base/error.h"

#define CLI_OPTIONS_MAX 16
#define CLI_OPERANDS_MAX 4

// What a command returns, with an error, when it was called wrongly. The exit code is then 2.
#define CLI_MISUSE (-EDOM)

struct cli_option {
    const char *name;  // without the dashes
    const char *value; // what the help calls its value, or NULL if it takes none
    const char *help;
    const char *variable; // the environment variable that stands in for it, or NULL
    char letter;          // its short form, or 0
    bool required;
};

#define CLI_OPTION_JSON {.name = "json", .help = "Print JSON"}

struct cli_command;

struct cli_call {
    const struct cli_command *command;
    const char *operands[CLI_OPERANDS_MAX];
    const char *values[CLI_OPTIONS_MAX];
    char **arguments; // all of the process's
};

struct cli_command {
    const char *name;                       // one or two words, such as "local up"
    const char *operands[CLI_OPERANDS_MAX]; // their names; all are required
    const char *summary;                    // one line, with no full stop
    const char *details;                    // lines of up to 80 columns, or NULL
    struct cli_option options[CLI_OPTIONS_MAX];
    // Returns 0, or a negative errno and an error, for which the exit code is 1.
    int (*run)(const struct cli_call *call, struct error *error);
};

// The value of one of the command's options: NULL if it was not given, and "" for a given flag.
const char *cli_value(const struct cli_call *call, const char *name);

static inline bool cli_flag(const struct cli_call *call, const char *name)
{
    return cli_value(call, name) != NULL;
}

// Turns a failure to parse an option's value into misuse that names the option. 0 stays 0.
int cli_check_value(int status, const char *name, struct error *error);

// Runs the command that the arguments name, and returns the exit code.
int cli_main(const struct cli_command *const *commands, size_t command_count, int argument_count,
             char **arguments);
