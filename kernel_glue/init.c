#include "kernel_glue/init.h"

#include <fcntl.h>
#include <linux/module.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

#include "kernel_glue/file.h"

#define OPEN_FILES_MAX (1 << 20) // the kernel's own ceiling, fs.nr_open

static const struct {
    const char *type;
    const char *path;
} mounts[] = {{"devtmpfs", "/dev"}, {"proc", "/proc"}, {"sysfs", "/sys"}};

static const struct setting {
    const char *name;
    const char *value;
    bool may_be_absent;
} settings[] = {
    // A boot loader may have replaced the command line, which also says these.
    {.name = "kernel/panic", .value = "10"},
    {.name = "kernel/panic_on_oops", .value = "1"},
    {.name = "net/ipv6/conf/all/disable_ipv6", .value = "1", .may_be_absent = true},
    // Each fiber's stack is two mappings, of which it touches a few pages.
    {.name = "vm/max_map_count", .value = "16777216"},
    {.name = "vm/overcommit_memory", .value = "1"},
    {.name = "net/core/netdev_max_backlog", .value = "65536"},
};

int init_mount(struct error *error)
{
    for (size_t i = 0; i < ARRAY_LENGTH(mounts); i++) {
        if ((mkdir(mounts[i].path, S_IRWXU) != 0 && errno != EEXIST) ||
            mount(mounts[i].type, mounts[i].path, mounts[i].type, MS_NOSUID | MS_NOEXEC, "") != 0) {
            return error_set_errno(error, -errno, "cannot mount %s", mounts[i].path);
        }
    }
    return 0;
}

static int apply_setting(const struct setting *setting)
{
    int file = open(file_path("/proc/sys/%s", setting->name).text, O_WRONLY | O_CLOEXEC);
    if (file < 0) {
        return setting->may_be_absent && errno == ENOENT ? 0 : -errno;
    }
    int status = write(file, setting->value, strlen(setting->value)) < 0 ? -errno : 0;
    close(file);
    return status;
}

int init_tune(struct error *error)
{
    int status = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(settings); i++) {
        int result = apply_setting(&settings[i]);
        if (result != 0) {
            status = error_set_errno(error, result, "cannot set the sysctl %s", settings[i].name);
        }
    }
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES_MAX, OPEN_FILES_MAX}) != 0 ||
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) != 0) {
        status = error_set_errno(error, -errno, "cannot raise the limits of open files and memory");
    }
    return status;
}

// The end of PID 1 is a kernel panic, which drops whatever the port has not sent yet.
static void drain_and_exit(int signal_number)
{
    tcdrain(STDERR_FILENO);
    _exit(EXIT_FAILURE);
}

int init_take_console(struct error *error)
{
    int console = open("/dev/console", O_RDWR | O_NOCTTY);
    if (console < 0) {
        return error_set_errno(error, -errno, "cannot open /dev/console");
    }
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        dup2(console, stream);
    }
    if (console > STDERR_FILENO) {
        close(console);
    }
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = drain_and_exit}, NULL);

    // Noise on the line, or a stray Ctrl-S, must not silence the node.
    struct termios terminal;
    if (tcgetattr(STDOUT_FILENO, &terminal) != 0) {
        return error_set_errno(error, -errno, "cannot read the console's settings");
    }
    terminal.c_iflag &= ~(tcflag_t)(IXON | IXOFF);
    terminal.c_lflag &= ~(tcflag_t)(ECHO | ISIG);
    terminal.c_cflag = (terminal.c_cflag & ~(tcflag_t)CRTSCTS) | CLOCAL;
    if (tcsetattr(STDOUT_FILENO, TCSANOW, &terminal) != 0) {
        return error_set_errno(error, -errno, "cannot set up the console");
    }
    return 0;
}

int init_load_module(const char *path, struct error *error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return error_set_errno(error, -errno, "cannot open %s", path);
    }
    const char *suffix = strrchr(path, '.');
    int flags = suffix != NULL && strcmp(suffix, ".ko") == 0 ? 0 : MODULE_INIT_COMPRESSED_FILE;
    int status = 0;
    if (syscall(SYS_finit_module, file, "", flags) != 0 && errno != EEXIST) {
        status = error_set_errno(error, -errno, "cannot load %s", path);
    }
    close(file);
    return status;
}
