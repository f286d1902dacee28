#include "kernel_glue/socket_owner.h"

#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/test.h"

static int open_bound(struct sockaddr_in *address)
{
    int made = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(made >= 0);
    *address = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK_EQ(bind(made, (struct sockaddr *)address, sizeof *address), 0);
    CHECK_EQ(getsockname(made, (struct sockaddr *)address, &(socklen_t){sizeof *address}), 0);
    return made;
}

TEST(only_an_open_connected_socket_has_an_owner)
{
    struct sockaddr_in server;
    struct sockaddr_in client;
    int listener = open_bound(&server);
    int caller = open_bound(&client);
    uint32_t user = UINT32_MAX;

    CHECK_EQ(listen(listener, 1), 0);
    CHECK_EQ(socket_owner_find(&client, &server, &user), -ENOENT);
    CHECK_EQ(socket_owner_find(&server, &client, &user), -ENOENT);

    CHECK_EQ(connect(caller, (struct sockaddr *)&server, sizeof server), 0);
    CHECK_EQ(socket_owner_find(&client, &server, &user), 0);
    CHECK_EQ(user, geteuid());

    close(caller);
    CHECK_EQ(socket_owner_find(&client, &server, &user), -ENOENT);
    close(listener);
}
