#include "kernel_glue/hardware.h"

#include <ctype.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel_glue/file.h"

#define ATTRIBUTE_BYTES_MAX 4096
#define PCI_CLASS_STORAGE_EXPRESS "0x010802"

// Leaves `into` empty if the attribute cannot be read.
static void read_attribute(const char *path, char *into, size_t capacity)
{
    struct error ignored;
    char *text;
    size_t size;
    into[0] = '\0';
    if (file_read(path, ATTRIBUTE_BYTES_MAX, &text, &size, &ignored) != 0) {
        return;
    }
    while (size > 0 && isspace((unsigned char)text[size - 1])) {
        text[--size] = '\0';
    }
    (void)snprintf(into, capacity, "%s", text + strspn(text, " "));
    free(text);
}

struct hardware_serial hardware_serial(void)
{
    struct hardware_serial serial;
    read_attribute("/sys/class/dmi/id/product_serial", serial.text, sizeof serial.text);
    return serial;
}

uint32_t hardware_nvme_controller_count(void)
{
    glob_t found;
    if (glob("/sys/bus/pci/devices/*/class", 0, NULL, &found) != 0) {
        return 0;
    }
    uint32_t count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char class[16];
        read_attribute(found.gl_pathv[i], class, sizeof class);
        if (strcmp(class, PCI_CLASS_STORAGE_EXPRESS) == 0) {
            count++;
        }
    }
    globfree(&found);
    return count;
}
