#include "images/build/image.h"

#include <stdio.h>
#include <string.h>

#include "images/build/efi.h"
#include "images/build/initramfs.h"
#include "images/build/input.h"
#include "images/layout.h"
#include "kernel_glue/file.h"

#define EFI_STUB_FILE "linuxx64.efi.stub"
#define OS_RELEASE "ID=weft\nPRETTY_NAME=Weft\n"

// From the Linux x86 boot protocol.
#define SETUP_MAGIC "HdrS"
#define SETUP_MAGIC_AT 0x202

// Exactly one console, since a second serial one silences both. Without IPv6 the kernel sends
// nothing of its own. Its check of the timer fails, with a panic, in a virtual machine that is
// kept waiting.
#define COMMAND_LINE "console=%s quiet panic=10 ipv6.disable=1 no_timer_check"

// Names are relative to the script's own address. iPXE replaces the single file's command line.
#define SCRIPT                                                                                     \
    "#!ipxe\n"                                                                                     \
    ":start\n"                                                                                     \
    "imgfree\n"                                                                                    \
    "iseq ${platform} efi && goto uefi ||\n"                                                       \
    "kernel " IMAGE_KERNEL_FILE " %s && initrd " IMAGE_INITRAMFS_FILE " && boot ||\n"              \
    "goto failed\n"                                                                                \
    ":uefi\n"                                                                                      \
    "chain " IMAGE_EFI_FILE " %s ||\n"                                                             \
    ":failed\n"                                                                                    \
    "echo Weft did not load, and will be tried again\n"                                            \
    "sleep 5\n"                                                                                    \
    "goto start\n"

enum part {
    PART_KERNEL,
    PART_INITRAMFS,
    PART_EFI,
    PART_BIOS_LOADER,
    PART_UEFI_LOADER,
    PART_SCRIPT,
    PART_CONFIG,
    PART_COUNT,
};

static const char *const part_names[PART_COUNT] = {
    [PART_KERNEL] = IMAGE_KERNEL_FILE,
    [PART_INITRAMFS] = IMAGE_INITRAMFS_FILE,
    [PART_EFI] = IMAGE_EFI_FILE,
    [PART_BIOS_LOADER] = IMAGE_BIOS_LOADER_FILE,
    [PART_UEFI_LOADER] = IMAGE_UEFI_LOADER_FILE,
    [PART_SCRIPT] = IMAGE_SCRIPT_FILE,
    [PART_CONFIG] = IMAGE_CONFIG_FILE,
};

// It has no buffer, so it is valid only as long as the text.
static struct slice borrow_text(const char *text)
{
    return (struct slice){.data = (uint8_t *)text, .size = strlen(text)};
}

static int read_kernel(const char *path, struct slice *kernel, struct error *error)
{
    int status = image_read_input(path, kernel, error);
    if (status == 0 &&
        (kernel->size < SETUP_MAGIC_AT + strlen(SETUP_MAGIC) ||
         memcmp(kernel->data + SETUP_MAGIC_AT, SETUP_MAGIC, strlen(SETUP_MAGIC)) != 0)) {
        return error_set(error, -ENOEXEC, "%s is no x86 Linux kernel, such as /boot/vmlinuz-*",
                         path);
    }
    return status;
}

static int build_efi(const struct image_recipe *recipe, const char *command_line,
                     struct slice *parts, struct error *error)
{
    struct file_path path = file_path("%s/" EFI_STUB_FILE, recipe->boot_files);
    struct slice stub;
    int status = image_read_input(path.text, &stub, error);
    if (status != 0) {
        return status;
    }
    const struct efi_section sections[] = {
        {".osrel", borrow_text(OS_RELEASE)},
        {".cmdline", borrow_text(command_line)},
        {".initrd", parts[PART_INITRAMFS]},
        {".linux", parts[PART_KERNEL]},
    };
    status = efi_add_sections(stub, sections, ARRAY_LENGTH(sections), &parts[PART_EFI], error);
    slice_release(&stub);
    if (status != 0) {
        return error_prefix(error, status, "cannot use %s", path.text);
    }
    if (parts[PART_EFI].size > IMAGE_BYTES_MAX) {
        return error_set(error, -EFBIG,
                         "the image would have %zu bytes, over its limit of %zu; name fewer "
                         "modules or firmware files",
                         parts[PART_EFI].size, IMAGE_BYTES_MAX);
    }
    return 0;
}

static int build_parts(const struct image_recipe *recipe, struct slice *parts, struct error *error)
{
    char command_line[256];
    char script[1024];
    (void)snprintf(command_line, sizeof command_line, COMMAND_LINE, recipe->config->boot.console);
    (void)snprintf(script, sizeof script, SCRIPT, command_line, command_line);
    parts[PART_SCRIPT] = slice_copy(script, strlen(script));
    parts[PART_CONFIG] = slice_copy(recipe->config->text, recipe->config->text_size);

    int status = read_kernel(recipe->kernel, &parts[PART_KERNEL], error);
    for (enum part part = PART_BIOS_LOADER; part <= PART_UEFI_LOADER && status == 0; part++) {
        status = image_read_input(file_path("%s/%s", recipe->boot_files, part_names[part]).text,
                                  &parts[part], error);
    }
    if (status == 0) {
        status = initramfs_build(recipe, &parts[PART_INITRAMFS], error);
    }
    return status != 0 ? status : build_efi(recipe, command_line, parts, error);
}

int image_build(const struct image_recipe *recipe, const char *directory, size_t *size_bytes,
                struct error *error)
{
    struct slice parts[PART_COUNT] = {0};
    int status = build_parts(recipe, parts, error);
    *size_bytes = parts[PART_EFI].size;
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (status == 0) {
            status = file_write_public(file_path("%s/%s", directory, part_names[part]).text,
                                       parts[part].data, parts[part].size, error);
        }
        slice_release(&parts[part]);
    }
    return status;
}
