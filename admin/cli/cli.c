#include "admin/cli/cli.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "admin/output.h"

#define EXIT_MISUSE 2
#define HELP_WANTED 1
#define FIRST_LONG_OPTION 256 // above every letter

struct catalogue {
    const struct cli_command *const *commands;
    size_t count;
};

static size_t option_count(const struct cli_command *command)
{
    size_t count = 0;
    while (count < CLI_OPTIONS_MAX && command->options[count].name != NULL) {
        count++;
    }
    return count;
}

static size_t operand_count(const struct cli_command *command)
{
    size_t count = 0;
    while (count < CLI_OPERANDS_MAX && command->operands[count] != NULL) {
        count++;
    }
    return count;
}

const char *cli_value(const struct cli_call *call, const char *name)
{
    for (size_t i = 0; i < option_count(call->command); i++) {
        if (strcmp(call->command->options[i].name, name) == 0) {
            return call->values[i];
        }
    }
    panic(__FILE__, __LINE__, "the command has no such option");
}

int cli_check_value(int status, const char *name, struct error *error)
{
    return status == 0 ? 0 : error_prefix(error, CLI_MISUSE, "--%s", name);
}

// ---- Help

static bool has_noun(const struct cli_command *command, const char *noun)
{
    size_t length = strcspn(command->name, " ");
    return strlen(noun) == length && strncmp(command->name, noun, length) == 0;
}

// Lists the commands of one noun, or all if it is NULL.
static void list_commands(FILE *stream, struct catalogue catalogue, const char *noun)
{
    (void)fprintf(stream, "Usage: weft %s%sCOMMAND [OPTIONS]\n\n", noun != NULL ? noun : "",
                  noun != NULL ? " " : "");
    for (size_t i = 0; i < catalogue.count; i++) {
        const struct cli_command *command = catalogue.commands[i];
        if (noun == NULL || has_noun(command, noun)) {
            (void)fprintf(stream, "  weft %-18s %s\n", command->name, command->summary);
        }
    }
    (void)fprintf(stream, "\nEvery command explains itself with --help.\n");
}

static void print_option(const struct cli_option *option)
{
    char form[64];
    char letter[sizeof "-x, "] = "";
    if (option->letter != 0) {
        (void)snprintf(letter, sizeof letter, "-%c, ", option->letter);
    }
    (void)snprintf(form, sizeof form, "%s--%s %s", letter, option->name,
                   option->value != NULL ? option->value : "");
    printf("  %-22s %s", form, option->help);
    if (option->variable != NULL) {
        printf(" (or $%s)", option->variable);
    }
    printf("\n");
}

static void print_help(const struct cli_command *command)
{
    printf("Usage: weft %s", command->name);
    for (size_t i = 0; i < operand_count(command); i++) {
        printf(" %s", command->operands[i]);
    }
    for (size_t i = 0; i < option_count(command); i++) {
        if (command->options[i].required) {
            printf(" --%s %s", command->options[i].name, command->options[i].value);
        }
    }
    printf(" [OPTIONS]\n\n%s.\n\n", command->summary);
    if (command->details != NULL) {
        printf("%s\n\n", command->details);
    }
    for (size_t i = 0; i < option_count(command); i++) {
        print_option(&command->options[i]);
    }
    print_option(&(struct cli_option){.name = "help", .letter = 'h', .help = "Show this"});
}

// ---- Parsing

// The index of the option that getopt_long() found, or the number of options.
static size_t option_found(const struct cli_command *command, int found)
{
    size_t i = 0;
    while (i < option_count(command) && found != FIRST_LONG_OPTION + (int)i &&
           found != command->options[i].letter) {
        i++;
    }
    return i;
}

// `arguments[0]` is the last word of the command's name. Leaves `optind` at the first operand.
static int parse_options(struct cli_call *call, int count, char **arguments, struct error *error)
{
    const struct cli_command *command = call->command;
    struct option options[CLI_OPTIONS_MAX + 2] = {{"help", no_argument, NULL, 'h'}};
    char letters[2 * CLI_OPTIONS_MAX + 3] = ":h";
    for (size_t i = 0, end = strlen(letters); i < option_count(command); i++) {
        const struct cli_option *option = &command->options[i];
        int takes = option->value != NULL ? required_argument : no_argument;
        options[i + 1] = (struct option){option->name, takes, NULL, FIRST_LONG_OPTION + (int)i};
        if (option->letter != 0) {
            letters[end++] = option->letter;
        }
        if (option->letter != 0 && option->value != NULL) {
            letters[end++] = ':';
        }
    }
    for (int found = 0; (found = getopt_long(count, arguments, letters, options, NULL)) != -1;) {
        size_t index = option_found(command, found == ':' ? optopt : found);
        if (found == 'h') {
            return HELP_WANTED;
        }
        if (index == option_count(command)) {
            return optopt > 0 && optopt < FIRST_LONG_OPTION
                       ? error_set(error, CLI_MISUSE, "unknown option -%c", optopt)
                       : error_set(error, CLI_MISUSE, "unknown option %s", arguments[optind - 1]);
        }
        const struct cli_option *option = &command->options[index];
        if (found == ':' || (option->value != NULL && optarg[0] == '\0')) {
            return error_set(error, CLI_MISUSE, "--%s needs a value", option->name);
        }
        call->values[index] = option->value != NULL ? optarg : "";
    }
    return 0;
}

static int complete_options(struct cli_call *call, struct error *error)
{
    for (size_t i = 0; i < option_count(call->command); i++) {
        const struct cli_option *option = &call->command->options[i];
        const char *inherited = option->variable != NULL ? getenv(option->variable) : NULL;
        if (call->values[i] == NULL && inherited != NULL && inherited[0] != '\0') {
            call->values[i] = inherited;
        }
        if (call->values[i] == NULL && option->required) {
            return error_set(error, CLI_MISUSE, "give --%s %s%s%s", option->name, option->value,
                             option->variable != NULL ? ", or set " : "",
                             option->variable != NULL ? option->variable : "");
        }
    }
    return 0;
}

static int parse(struct cli_call *call, int count, char **arguments, struct error *error)
{
    int status = parse_options(call, count, arguments, error);
    if (status != 0) {
        return status;
    }
    for (size_t i = 0; i < operand_count(call->command); i++) {
        if (optind == count || arguments[optind][0] == '\0') {
            return error_set(error, CLI_MISUSE, "%s is missing", call->command->operands[i]);
        }
        call->operands[i] = arguments[optind++];
    }
    if (optind < count) {
        return error_set(error, CLI_MISUSE, "unexpected argument \"%s\"", arguments[optind]);
    }
    return complete_options(call, error);
}

// ---- Running

// The command's name is the first `words` arguments after the program's.
static int run(const struct cli_command *command, int words, int count, char **arguments)
{
    struct cli_call call = {.command = command, .arguments = arguments};
    struct error error;
    int status = parse(&call, count - words, arguments + words, &error);
    if (status == HELP_WANTED) {
        print_help(command);
        return EXIT_SUCCESS;
    }
    if (status == 0) {
        status = command->run(&call, &error);
    }
    if (status == 0 && (fflush(stdout) != 0 || ferror(stdout) != 0)) {
        status = error_set_errno(&error, -errno, "cannot write the result");
    }
    if (status == CLI_MISUSE) {
        output_note("weft %s: %s", command->name, error.message);
        output_note("See `weft %s --help`.", command->name);
        return EXIT_MISUSE;
    }
    if (status != 0) {
        output_note("weft: %s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

int cli_main(const struct cli_command *const *commands, size_t command_count, int argument_count,
             char **arguments)
{
    (void)signal(SIGPIPE, SIG_IGN);
    const char *noun = argument_count > 1 ? arguments[1] : "";
    const char *verb = argument_count > 2 ? arguments[2] : "";
    if (strcmp(noun, "--version") == 0) {
        noun = "version";
    }

    const char *known_noun = NULL;
    for (size_t i = 0; i < command_count; i++) {
        if (!has_noun(commands[i], noun)) {
            continue;
        }
        const char *space = strchr(commands[i]->name, ' ');
        if (space == NULL || strcmp(space + 1, verb) == 0) {
            return run(commands[i], space == NULL ? 1 : 2, argument_count, arguments);
        }
        known_noun = noun;
    }

    struct catalogue catalogue = {commands, command_count};
    const char *word = known_noun != NULL ? verb : noun;
    if (asks_for_help(word)) {
        list_commands(stdout, catalogue, known_noun);
        return EXIT_SUCCESS;
    }
    if (word[0] != '\0') {
        output_note("weft: unknown command \"%s\"", word);
    }
    list_commands(stderr, catalogue, known_noun);
    return EXIT_MISUSE;
}
