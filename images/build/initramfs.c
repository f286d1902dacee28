#include "images/build/initramfs.h"

#include <string.h>

#include "images/build/cpio.h"
#include "images/build/input.h"
#include "images/build/modules.h"
#include "images/layout.h"
#include "kernel_glue/file.h"

#define PROGRAM_PERMISSIONS 0555
#define DATA_PERMISSIONS 0444

static const char *const standard_modules[] = {
    "nvme", "virtio_net", "mlx5_core", "ice", "i40e", "bnxt_en",
};

static int add_file(struct cpio *archive, const char *path, const char *source, struct error *error)
{
    struct slice contents;
    int status = image_read_input(source, &contents, error);
    if (status != 0) {
        return status;
    }
    cpio_add(archive, path, DATA_PERMISSIONS, contents);
    if (archive->bytes.size > IMAGE_BYTES_MAX) {
        return error_set(error, -EFBIG, "with %s the image is over its limit of %zu bytes", source,
                         IMAGE_BYTES_MAX);
    }
    return 0;
}

static int list_modules(const struct image_recipe *recipe, struct module_list *list,
                        struct error *error)
{
    const struct config_strings *named = &recipe->config->boot.modules;
    int status = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(standard_modules) && status == 0; i++) {
        status = module_list_add(list, recipe->modules, standard_modules[i], error);
    }
    for (size_t i = 0; i < named->count && status == 0; i++) {
        status = module_list_add(list, recipe->modules, named->items[i], error);
    }
    return status;
}

// They stay compressed and signed, as the kernel's package has them.
static int add_modules(struct cpio *archive, const struct image_recipe *recipe, struct error *error)
{
    struct module_list list = {0};
    struct payload names = {0};
    int status = list_modules(recipe, &list, error);
    for (size_t i = 0; i < list.count && status == 0; i++) {
        struct file_path source = file_path("%s/%s", recipe->modules, list.paths[i]);
        const char *name = strrchr(source.text, '/') + 1;
        payload_append(&names, slice_copy(name, strlen(name)));
        payload_append(&names, slice_copy("\n", 1));
        status =
            add_file(archive, file_path(IMAGE_MODULES_PATH "/%s", name).text, source.text, error);
    }
    cpio_add(archive, IMAGE_MODULE_LIST_PATH, DATA_PERMISSIONS,
             payload_flatten(&names, 0, names.size));
    payload_release(&names);
    module_list_release(&list);
    return status;
}

static int add_firmware(struct cpio *archive, const struct image_recipe *recipe,
                        struct error *error)
{
    const struct config_strings *named = &recipe->config->boot.firmware;
    for (size_t i = 0; i < named->count; i++) {
        int status = add_file(archive, file_path(IMAGE_FIRMWARE_PATH "/%s", named->items[i]).text,
                              file_path("%s/%s", recipe->firmware, named->items[i]).text, error);
        if (status != 0) {
            return error_prefix(error, status, "firmware that the config names");
        }
    }
    return 0;
}

int initramfs_build(const struct image_recipe *recipe, struct slice *built, struct error *error)
{
    struct slice program;
    int status = image_read_self(&program, error);
    if (status != 0) {
        return status;
    }
    char authority[TLS_PEM_BYTES];
    tls_certificate_to_pem(recipe->authority, authority);

    struct cpio archive = {0};
    cpio_add(&archive, IMAGE_INIT_PATH, PROGRAM_PERMISSIONS, program);
    cpio_add(&archive, IMAGE_CONFIG_PATH, DATA_PERMISSIONS,
             slice_copy(recipe->config->text, recipe->config->text_size));
    cpio_add(&archive, IMAGE_AUTHORITY_PATH, DATA_PERMISSIONS,
             slice_copy(authority, strlen(authority)));
    status = add_modules(&archive, recipe, error);
    if (status == 0) {
        status = add_firmware(&archive, recipe, error);
    }
    *built = cpio_finish(&archive);
    if (status != 0) {
        slice_release(built);
    }
    return status;
}
