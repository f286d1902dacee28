#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "admin/cli/commands.h"
#include "admin/operator/credential.h"
#include "admin/output.h"
#include "config/values.h"
#include "images/build/image.h"
#include "images/layout.h"
#include "images/serve/server.h"

#define DEFAULT_FIRMWARE "/lib/firmware"
#define DEFAULT_HTTP_PORT 8069

static const char *value_or(const struct cli_call *call, const char *name, const char *otherwise)
{
    return cli_flag(call, name) ? cli_value(call, name) : otherwise;
}

// ---- Building

// From the binary's directory: where `make install` puts them, and where `make boot-files` does.
static const char *const boot_file_places[] = {"../lib/weft/boot", "deps/boot/lib"};

static int find_boot_files(const char *given, struct file_path *directory, struct error *error)
{
    if (given != NULL) {
        *directory = file_path("%s", given);
        return 0;
    }
    char program[PATH_MAX];
    if (realpath("/proc/self/exe", program) == NULL) {
        return error_set_errno(error, -errno, "cannot find this program's own file");
    }
    const char *home = dirname(program);
    for (size_t i = 0; i < ARRAY_LENGTH(boot_file_places); i++) {
        *directory = file_path("%s/%s", home, boot_file_places[i]);
        if (file_exists(directory->text)) {
            return 0;
        }
    }
    return error_set(error, -ENOENT,
                     "the kernel and boot loaders are missing; run `make boot-files`, or name "
                     "their directory with --boot-files");
}

// Where a path will lead once its missing directories have been made.
static struct file_path resolve(const char *path)
{
    struct file_path resolved;
    if (realpath(path, resolved.text) != NULL) {
        return resolved;
    }
    struct file_path head = file_path("%s", path);
    struct file_path tail = head;
    const char *parent = dirname(head.text);
    if (strcmp(parent, path) == 0) {
        return tail;
    }
    struct file_path above = resolve(parent);
    const char *name = basename(tail.text);
    if (strcmp(name, "..") == 0) {
        return file_path("%s", dirname(above.text));
    }
    struct file_path joined = strcmp(name, ".") == 0 ? above : file_path("%s/%s", above.text, name);
    return realpath(joined.text, resolved.text) != NULL ? resolved : joined;
}

static bool is_inside(const char *path, const char *directory)
{
    struct file_path inner = resolve(path);
    struct file_path outer = resolve(directory);
    size_t length = strcmp(outer.text, "/") == 0 ? 0 : strlen(outer.text);
    return strncmp(inner.text, outer.text, length) == 0 &&
           (inner.text[length] == '\0' || inner.text[length] == '/');
}

// Makes it and its parents as mkdir does, so that a site's own web server can read it.
static int make_output(const char *path, struct error *error)
{
    struct file_path copy = file_path("%s", path);
    const char *parent = dirname(copy.text);
    int status = file_exists(parent) || strcmp(parent, path) == 0 ? 0 : make_output(parent, error);
    if (status == 0 && mkdir(path, S_IRWXU | S_IRWXG | S_IRWXO) != 0 && errno != EEXIST) {
        return error_set_errno(error, -errno, "cannot make the directory %s", path);
    }
    return status;
}

static int get_authority(const struct cli_call *call, const char *cluster,
                         struct tls_certificate *authority, struct error *error)
{
    const char *output = cli_value(call, "output");
    struct file_path directory;
    int status = credential_directory(cli_value(call, "credential"), cluster, &directory, error);
    if (status != 0) {
        return status;
    }
    if (is_inside(directory.text, output)) {
        return error_set(error, -EINVAL,
                         "the credential %s would lie inside %s, which is public; choose another "
                         "-o or --credential",
                         directory.text, output);
    }
    bool made = false;
    status = credential_ensure(directory.text, cluster, &made, error);
    if (status != 0) {
        return status;
    }
    if (made) {
        output_note("Made the operator's credential in %s. Back it up: the nodes obey no other.",
                    directory.text);
    }
    return credential_read_certificate(
        file_path("%s/" CREDENTIAL_AUTHORITY_FILE, directory.text).text, authority, error);
}

static int check_bootable(const struct config *config, const char *file, struct error *error)
{
    for (size_t i = 0; i < config->node_count; i++) {
        const struct config_node *node = &config->nodes[i];
        if (node->macs.count == 0 && node->serial == NULL) {
            return error_set(error, -EINVAL,
                             "%s: no machine can tell that it is %s; give it a mac or a serial",
                             file, node->name);
        }
    }
    return 0;
}

static int build(const struct cli_call *call, const struct config *config, struct error *error)
{
    const char *output = cli_value(call, "output");
    struct file_path boot_files;
    struct tls_certificate authority;
    int status = check_bootable(config, call->operands[0], error);
    if (status == 0) {
        status = find_boot_files(cli_value(call, "boot-files"), &boot_files, error);
    }
    if (status == 0) {
        status = make_output(output, error);
    }
    if (status == 0) {
        status = get_authority(call, config->cluster.name, &authority, error);
    }
    if (status != 0) {
        return status;
    }
    struct file_path kernel = file_path("%s/" IMAGE_KERNEL_FILE, boot_files.text);
    struct file_path modules = file_path("%s/modules", boot_files.text);
    struct image_recipe recipe = {
        .config = config,
        .authority = &authority,
        .boot_files = boot_files.text,
        .kernel = value_or(call, "kernel", kernel.text),
        .modules = value_or(call, "modules", modules.text),
        .firmware = value_or(call, "firmware", DEFAULT_FIRMWARE),
    };
    size_t size_bytes;
    status = image_build(&recipe, output, &size_bytes, error);
    if (status == 0) {
        output_line("Built %s/" IMAGE_EFI_FILE " (%.1f MB) and the PXE files, for %zu nodes.",
                    output, (double)size_bytes / 1e6, config->node_count);
    }
    return status;
}

static int run_build(const struct cli_call *call, struct error *error)
{
    if (cli_flag(call, "kernel") != cli_flag(call, "modules")) {
        return error_set(error, CLI_MISUSE,
                         "--kernel and --modules go together, as modules fit only their kernel");
    }
    struct config *config = NULL;
    int status = config_load(call->operands[0], &config, error);
    if (status == 0) {
        status = build(call, config, error);
        config_free(config);
    }
    return status;
}

const struct cli_command command_image_build = {
    .name = "image build",
    .operands = {"FILE"},
    .summary = "Build the boot image for a config",
    .details = "The image holds the config and the cluster's CA certificate, and no secret.\n"
               "If the operator has no credential yet, this makes one, outside the image.",
    .options =
        {
            {.name = "output",
             .letter = 'o',
             .value = "DIR",
             .help = "Where to write weft.efi and the PXE files",
             .required = true},
            CLI_OPTION_CREDENTIAL,
            {.name = "kernel", .value = "FILE", .help = "Another vmlinuz than Debian's 6.12"},
            {.name = "modules", .value = "DIR", .help = "Its modules, as in /lib/modules/VERSION"},
            {.name = "firmware",
             .value = "DIR",
             .help = "Has the config's firmware; by default " DEFAULT_FIRMWARE},
            {.name = "boot-files",
             .value = "DIR",
             .help = "What `make boot-files` fetched, if it has moved"},
        },
    .run = run_build,
};

// ---- Serving

static int run_serve(const struct cli_call *call, struct error *error)
{
    uint32_t port = DEFAULT_HTTP_PORT;
    if (cli_flag(call, "port") &&
        config_parse_number(cli_value(call, "port"), 1, UINT16_MAX, &port, error) != 0) {
        return cli_check_value(-EINVAL, "port", error);
    }
    const char *directory = call->operands[0];
    if (!file_exists(file_path("%s/" IMAGE_SCRIPT_FILE, directory).text)) {
        return error_set(error, -ENOENT, "%s holds no image; `weft image build` makes one",
                         directory);
    }
    struct config *config = NULL;
    int status = config_load(file_path("%s/" IMAGE_CONFIG_FILE, directory).text, &config, error);
    if (status != 0) {
        return status;
    }
    struct image_site site = {
        .config = config,
        .directory = directory,
        .interface = value_or(call, "interface", config->boot.server_interface),
        .http_port = port,
    };
    if (site.interface == NULL) {
        config_free(config);
        return error_set(error, CLI_MISUSE,
                         "name the interface that faces the machines, with --interface or with "
                         "server_interface in the config's [boot]");
    }
    return image_serve(&site, error);
}

const struct cli_command command_image_serve = {
    .name = "image serve",
    .operands = {"DIR"},
    .summary = "Serve a boot image to the config's machines, until interrupted",
    .details = "It answers DHCP, TFTP and HTTP on one interface, for BIOS and UEFI. Machines\n"
               "that the config does not list get no address. It needs root, and dnsmasq.",
    .options =
        {
            {.name = "interface",
             .value = "NAME",
             .help = "Where to listen; by default the config's server_interface"},
            {.name = "port", .value = "NUMBER", .help = "The port for HTTP; by default 8069"},
        },
    .run = run_serve,
};
