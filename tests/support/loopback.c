#include "tests/support/loopback.h"

#include <netinet/in.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fiber.h"
#include "tests/support/test.h"

struct net_address loopback_free_address(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(LOOPBACK_IP)};
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(probe >= 0);
    CHECK_EQ(bind(probe, (struct sockaddr *)&address, sizeof address), 0);
    CHECK_EQ(getsockname(probe, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    close(probe);
    return (struct net_address){.ip = LOOPBACK_IP, .port = ntohs(address.sin_port)};
}

struct net_address loopback_listen(struct network *network, stream_handler handler, void *context)
{
    struct net_address address;
    int status;
    do {
        address = loopback_free_address();
        status = network_listen(network, address, handler, context);
    } while (status == -EADDRINUSE);
    CHECK_EQ(status, 0);
    return address;
}

int loopback_run(const char **output, const char *format, ...)
{
    char command[1024];
    int length = snprintf(command, sizeof command, "exec >output 2>&1 </dev/null; ");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command + length, sizeof command - length, format, arguments);
    va_end(arguments);

    CHECK_EQ(chdir(test_directory()), 0);
    char *words[] = {(char *)"sh", (char *)"-c", command, NULL};
    pid_t child;
    CHECK_EQ(posix_spawn(&child, "/bin/sh", NULL, NULL, words, environ), 0);
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        fiber_sleep(5 * MILLISECOND);
    }
    CHECK(WIFEXITED(status));

    static char text[16 * KIB];
    FILE *file = fopen("output", "r");
    CHECK(file != NULL);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    *output = text;
    return WEXITSTATUS(status);
}
