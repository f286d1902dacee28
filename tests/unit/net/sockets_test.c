// What kernel sockets must do beyond the contract that network_test.c checks.
#include "net/sockets.h"

#include <sys/resource.h>
#include <unistd.h>

#include "net/sockets_stream.h"
#include "tests/support/network_lab.h"
#include "tests/support/run_fiber.h"
#include "tests/support/test.h"

static int accepted_count;

static void count_connection(void *context, struct stream *stream)
{
    accepted_count++;
    stream_close(stream);
}

static void share_a_port(void *unused)
{
    struct network *first = sockets_network_create(NULL);
    struct network *second = sockets_network_create(NULL);
    struct datagram_socket *socket;
    CHECK_EQ(network_listen(first, lab_server_address(), count_connection, NULL), 0);
    CHECK_EQ(network_listen(first, lab_server_address(), count_connection, NULL), -EADDRINUSE);
    CHECK_EQ(network_listen(second, lab_server_address(), count_connection, NULL), -EADDRINUSE);
    CHECK_EQ(network_bind(first, lab_server_address(), &socket), 0);
    CHECK_EQ(network_bind(second, lab_server_address(), &socket), -EADDRINUSE);
}

TEST(a_second_node_cannot_share_a_port)
{
    lab_connect(&(struct lab_plan){0});
    run_fiber(share_a_port, NULL);
}

static void run_out_of_files(void *unused)
{
    struct network *network = sockets_network_create(NULL);
    CHECK_EQ(network_listen(network, lab_server_address(), count_connection, NULL), 0);
    int caller = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(caller >= 0);
    struct sockaddr_in address = address_for_kernel(lab_server_address());
    CHECK_EQ(connect(caller, (struct sockaddr *)&address, sizeof address), 0);

    struct rlimit usual;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    struct stream *stream;
    CHECK_EQ(network_connect(network, lab_server_address(), NEVER, &stream), -EMFILE);
    fiber_sleep(50 * MILLISECOND);
    CHECK_EQ(accepted_count, 0);

    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
    while (accepted_count == 0) {
        fiber_sleep(MILLISECOND);
    }
    close(caller);
}

TEST(a_listener_accepts_again_after_files_ran_out)
{
    lab_connect(&(struct lab_plan){0});
    run_fiber(run_out_of_files, NULL);
}
