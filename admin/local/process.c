#include "admin/local/process.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "admin/operator/credential.h"
#include "base/memory.h"

#define EXIT_TIMEOUT_MS (60 * 1000)
#define LOG_TAIL_BYTES 300
#define CLOSE_RANGE_ON_EXEC (1U << 2) // CLOSE_RANGE_CLOEXEC, which musl's headers lack

// The pid that holds the node's lock: 0 if none does, and -1 if it is in another pid namespace.
static pid_t holder(const struct site *site, const struct config_node *node)
{
    int file = open(site_node_path(site, node, "pid").text, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return 0;
    }
    struct flock lock = {.l_type = F_WRLCK};
    bool is_held = fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(file);
    if (!is_held) {
        return 0;
    }
    return lock.l_pid > 0 ? lock.l_pid : -1;
}

bool process_is_alive(const struct site *site, const struct config_node *node)
{
    return holder(site, node) != 0;
}

static bool redirect(int target, const char *path, int flags)
{
    int file = open(path, flags, S_IRUSR | S_IWUSR);
    return file >= 0 && dup2(file, target) == target;
}

// Runs in the child. Returns only after a failure, with errno set.
static void become_node(const struct site *site, const struct config_node *node)
{
    char program[PATH_MAX];
    struct file_path log = site_node_path(site, node, "log");
    if (setsid() < 0 || realpath("/proc/self/exe", program) == NULL ||
        chdir(site->directory) != 0 || !redirect(STDIN_FILENO, "/dev/null", O_RDONLY) ||
        !redirect(STDOUT_FILENO, log.text, O_WRONLY | O_CREAT | O_APPEND) ||
        dup2(STDOUT_FILENO, STDERR_FILENO) < 0 ||
        syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, CLOSE_RANGE_ON_EXEC) != 0) {
        return;
    }
    // This file stays open across exec, and the lock with it.
    int pid_file =
        open(site_node_path(site, node, "pid").text, O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
    if (pid_file < 0 || fcntl(pid_file, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0 ||
        ftruncate(pid_file, 0) != 0 || dprintf(pid_file, "%d\n", getpid()) < 0) {
        return;
    }
    struct site_name interface = site_interface(site, node);
    execl(program, program, "node", "run", node->name, "--config", SITE_CONFIG_FILE, "--authority",
          SITE_CREDENTIAL_DIRECTORY "/" CREDENTIAL_AUTHORITY_FILE,
          site_uses_lwip(site) ? "--interface" : NULL, interface.text, (char *)NULL);
}

int process_start(const struct site *site, const struct config_node *node, struct error *error)
{
    int status = file_make_directories(site_path(site, node->name).text, error);
    if (status != 0) {
        return status;
    }
    // The child sends its errno through the pipe. A successful exec closes it instead.
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return error_set_errno(error, -errno, "cannot start %s", node->name);
    }
    pid_t child = fork();
    if (child == 0) {
        become_node(site, node);
        int cause = errno;
        _exit(write(ends[1], &cause, sizeof cause) > 0 ? EXIT_FAILURE : 2);
    }
    int cause = child < 0 ? errno : 0;
    close(ends[1]);
    if (child > 0 && read(ends[0], &cause, sizeof cause) < 0) {
        cause = errno;
    }
    close(ends[0]);
    return cause != 0 ? error_set_errno(error, -cause, "cannot start %s", node->name) : 0;
}

// Gives a pidfd of the process that it killed, or -1 if there was none.
static int send_kill(const struct site *site, const struct config_node *node, int *process,
                     struct error *error)
{
    *process = -1;
    pid_t pid = holder(site, node);
    if (pid < 0) {
        return error_set(error, -ESRCH, "%s runs in another pid namespace", node->name);
    }
    if (pid == 0) {
        return 0;
    }
    *process = (int)syscall(SYS_pidfd_open, pid, 0);
    // If the pid still holds the lock, the pidfd is the node's, and stays so.
    if (*process >= 0 && holder(site, node) != pid) {
        close(*process);
        *process = -1;
        return 0;
    }
    if ((*process < 0 || syscall(SYS_pidfd_send_signal, *process, SIGKILL, NULL, 0) != 0) &&
        errno != ESRCH) {
        return error_set_errno(error, -errno, "cannot kill %s, process %d", node->name, pid);
    }
    return 0;
}

int process_kill(const struct site *site, const bool *marked, struct error *error)
{
    const struct config *config = site->config;
    int processes[CONFIG_NODES_MAX];
    int status = 0;
    for (size_t i = 0; i < config->node_count; i++) {
        processes[i] = -1;
        if (marked[i] && status == 0) {
            status = send_kill(site, &config->nodes[i], &processes[i], error);
        }
    }
    for (size_t i = 0; i < config->node_count; i++) {
        if (processes[i] < 0) {
            continue;
        }
        struct pollfd end = {.fd = processes[i], .events = POLLIN};
        if (status == 0 && poll(&end, 1, EXIT_TIMEOUT_MS) != 1) {
            status = error_set(error, -ETIMEDOUT, "%s was killed, but has not ended",
                               config->nodes[i].name);
        }
        close(processes[i]);
    }
    return status;
}

void process_explain_end(const struct site *site, const struct config_node *node, struct error *why)
{
    struct file_path path = site_node_path(site, node, "log");
    char tail[LOG_TAIL_BYTES + 1] = "";
    int file = open(path.text, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        off_t size = lseek(file, 0, SEEK_END);
        ssize_t count =
            pread(file, tail, LOG_TAIL_BYTES, size > LOG_TAIL_BYTES ? size - LOG_TAIL_BYTES : 0);
        tail[count > 0 ? count - 1 : 0] = '\0';
        close(file);
    }
    const char *line = strrchr(tail, '\n');
    error_set(why, -ESRCH, "%s has ended, and %s says: %s", node->name, path.text,
              line != NULL ? line + 1 : tail);
}
