// Where things are in an image, for the code that builds, serves and boots it.
#pragma once

#include "base/common.h"

#define IMAGE_BYTES_MAX ((size_t)32 * 1000 * 1000) // of the single file

// In the initramfs.
#define IMAGE_INIT_PATH "/init"
#define IMAGE_CONFIG_PATH "/etc/weft/weft.conf"
#define IMAGE_AUTHORITY_PATH "/etc/weft/authority.crt"
#define IMAGE_MODULE_LIST_PATH "/etc/weft/modules" // a file name a line, in the order of loading
#define IMAGE_MODULES_PATH "/lib/modules"
#define IMAGE_FIRMWARE_PATH "/lib/firmware"

// In the directory that `weft image build` fills. All of it is public.
#define IMAGE_EFI_FILE "weft.efi"
#define IMAGE_KERNEL_FILE "vmlinuz"
#define IMAGE_INITRAMFS_FILE "initramfs.cpio"
#define IMAGE_SCRIPT_FILE "boot.ipxe"
#define IMAGE_CONFIG_FILE "weft.conf"
#define IMAGE_BIOS_LOADER_FILE "undionly.kpxe"
#define IMAGE_UEFI_LOADER_FILE "snponly.efi"
