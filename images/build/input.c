#include "images/build/input.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "images/layout.h"
#include "kernel_glue/file.h"

#define SELF_PATH "/proc/self/exe"
#define SELF_BYTES_MAX GIB

int image_read_input(const char *path, struct slice *bytes, struct error *error)
{
    char *text;
    size_t size;
    int status = file_read(path, IMAGE_BYTES_MAX, &text, &size, error);
    if (status == 0) {
        *bytes = slice_copy(text, size + 1);
        bytes->size = size;
        free(text);
    }
    return status;
}

// The linker puts all that the kernel maps first. The rest, and the table of sections, can go.
int image_read_self(struct slice *bytes, struct error *error)
{
    char *program;
    size_t size;
    int status = file_read(SELF_PATH, SELF_BYTES_MAX, &program, &size, error);
    if (status != 0) {
        return status;
    }
    // The kernel has loaded this file, so its headers are sound.
    Elf64_Ehdr header;
    memcpy(&header, program, sizeof header);
    size_t end = 0;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        memcpy(&segment, program + header.e_phoff + i * sizeof segment, sizeof segment);
        end = max_u64(end, segment.p_offset + segment.p_filesz);
        if (segment.p_type == PT_INTERP) {
            status = error_set(error, -ENOEXEC, "this build of weft is not static, so cannot boot");
        }
    }
    if (status == 0) {
        header.e_shoff = 0;
        header.e_shnum = 0;
        header.e_shstrndx = SHN_UNDEF;
        memcpy(program, &header, sizeof header);
        *bytes = slice_copy(program, min_u64(end, size));
    }
    free(program);
    return status;
}
