// A named network namespace is a bind mount in /run/netns, which is where iproute2 looks.
#include "kernel_glue/netlink.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAMES_FOLDER "/run/netns"

static int path_of(const char *name, char path[PATH_MAX], struct error *error)
{
    if (name[0] == '\0' || name[0] == '.' || strchr(name, '/') != NULL || strlen(name) > NAME_MAX) {
        return error_set(error, -EINVAL, "\"%s\" cannot name a network namespace", name);
    }
    snprintf(path, PATH_MAX, NAMES_FOLDER "/%s", name);
    return 0;
}

// The folder must be a shared mount, or the mount namespaces that `ip netns exec` makes would keep
// deleted network namespaces alive.
static int prepare_folder(void)
{
    if (mkdir(NAMES_FOLDER, 0755) != 0 && errno != EEXIST) {
        return -errno;
    }
    if (mount("", NAMES_FOLDER, "none", MS_SHARED | MS_REC, NULL) == 0) {
        return 0;
    }
    if (mount(NAMES_FOLDER, NAMES_FOLDER, "none", MS_BIND | MS_REC, NULL) != 0 ||
        mount("", NAMES_FOLDER, "none", MS_SHARED | MS_REC, NULL) != 0) {
        return -errno;
    }
    return 0;
}

// A setting that is missing belongs to a feature that the kernel lacks.
static void set_sysctl(const char *path, char value)
{
    int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file >= 0) {
        (void)!write(file, &value, 1);
        close(file);
    }
}

static int enter_new_namespace(struct error *error)
{
    if (unshare(CLONE_NEWNET) != 0) {
        return error_set_errno(error, -errno, "cannot make a network namespace, which needs root");
    }
    set_sysctl("/proc/sys/net/ipv6/conf/default/disable_ipv6", '1');
    set_sysctl("/proc/sys/net/bridge/bridge-nf-call-iptables", '0');
    return netlink_set_link("lo", &(struct netlink_link_settings){.up = true}, error);
}

int netlink_create_namespace(const char *name, struct error *error)
{
    if (name == NULL) {
        return enter_new_namespace(error);
    }
    char path[PATH_MAX];
    int status = path_of(name, path, error);
    if (status < 0) {
        return status;
    }
    status = prepare_folder();
    if (status < 0) {
        return error_set_errno(error, status, "cannot prepare " NAMES_FOLDER ", which needs root");
    }
    if (mknod(path, S_IFREG, 0) != 0) {
        return error_set_errno(error, -errno, "cannot make the network namespace %s", name);
    }
    status = enter_new_namespace(error);
    if (status == 0 && mount("/proc/thread-self/ns/net", path, "none", MS_BIND, NULL) != 0) {
        status = error_set_errno(error, -errno, "cannot name the network namespace %s", name);
    }
    if (status < 0) {
        unlink(path);
    }
    return status;
}

int netlink_enter_namespace(const char *name, struct error *error)
{
    char path[PATH_MAX];
    int status = path_of(name, path, error);
    if (status < 0) {
        return status;
    }
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || setns(file, CLONE_NEWNET) != 0) {
        status = error_set_errno(error, -errno, "cannot enter the network namespace %s", name);
    }
    if (file >= 0) {
        close(file);
    }
    return status;
}

int netlink_delete_namespace(const char *name, struct error *error)
{
    char path[PATH_MAX];
    int status = path_of(name, path, error);
    if (status < 0) {
        return status;
    }
    umount2(path, MNT_DETACH); // if this fails on a live mount, so does what follows
    if (unlink(path) != 0 && errno != ENOENT) {
        return error_set_errno(error, -errno, "cannot delete the network namespace %s", name);
    }
    return 0;
}
