"""Oversized messages, floods of connections and stalled clients, on each port of a real node.

The node has the least memory that a config allows, so that every limit is quickly reached.
"""

import configparser
import contextlib
import re
import resource
import select
import socket
import ssl
import time
from pathlib import Path

import pytest

from local_cluster import LocalCluster, wait_until
from nfs_client import MOUNT, NFS, Client, Procedure, mount
from onc_client import (LAST_FRAGMENT, Connection, auth_sys, call_message, fragment, opaque, u32,
                        u64)

KIB, MIB = 1 << 10, 1 << 20
MEMORY_BYTES = 64 * MIB
CONNECTION_LIMITS = {"rpc": 32, "nfs": 64, "mount": 64, "health": 256, "admin": 16}
FLOOD = 600
MOUNT_EXPORT = 5
# Well below the 30 s after which a server would drop even a lone stalled client.
PATIENCE_SECONDS = 20
CONTENT = bytes(range(256)) * (MIB // 256)


class Target:
    """Node 1 of a cluster, and the connections that a test has opened to it."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.config = configparser.ConfigParser()
        self.config.read(cluster.directory / "local.conf")
        self.sockets = []
        with Connection(self.address("nfs")) as connection:
            root = mount(connection, "/default", auth_sys(0, 0))
            client = Client(connection, auth_sys(0, 0))
            self.file = client.create(root, "file").handle
            client.write(self.file, 0, CONTENT)

    def address(self, port):
        return self.config["node node1"]["address"], self.config.getint("network", f"{port}_port")

    def connect(self, port):
        """Its buffer is tiny, so that what it does not read stays with the node."""
        made = socket.socket()
        self.sockets.append(made)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2 * KIB)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        made.settimeout(PATIENCE_SECONDS)
        made.connect(self.address(port))
        return made

    def connect_as_operator(self):
        credential = Path(self.cluster.env["WEFT_CREDENTIAL"])
        context = ssl.create_default_context(cafile=credential / "authority.crt")
        context.check_hostname = False
        context.load_cert_chain(credential / "operator.crt", credential / "operator.key")

        def shake_hands():
            """A flood keeps its places until its grace has passed."""
            with contextlib.suppress(ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError):
                return context.wrap_socket(self.connect("admin"))

        self.sockets.append(wait_until(shake_hands, "a place on the admin port"))
        return self.sockets[-1]

    def flood(self, port, first_bytes, count=FLOOD):
        flood = []
        for _ in range(count):
            flood.append(self.connect(port))
            flood[-1].setblocking(False)
            offer(flood[-1], first_bytes)
        return flood

    def check_serves(self):
        """On every port. The write and the read need the node's RPC too."""
        with Connection(self.address("mount")) as connection:
            mount(connection, "/default", auth_sys(0, 0))
        with Connection(self.address("nfs")) as connection:
            connection.socket.settimeout(PATIENCE_SECONDS)
            client = Client(connection, auth_sys(0, 0))
            client.write(self.file, 0, CONTENT)
            assert client.read(self.file)[0] == CONTENT
        assert self.cluster.health()[0] == 200
        operator = self.connect_as_operator()
        operator.sendall(b"GET /api/v1/node HTTP/1.1\r\n\r\n")
        assert operator.recv(KIB).startswith(b"HTTP/1.1 200")

    def peak_resident_bytes(self):
        status = Path(f"/proc/{self.cluster.pid(1)}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * KIB


def offer(connection, data):
    """Sends what fits, unless the node has hung up."""
    with contextlib.suppress(BlockingIOError, ConnectionError):
        connection.send(data)


def still_open(connections):
    poll = select.poll()
    for connection in connections:
        poll.register(connection, select.POLLRDHUP)
    return len(connections) - len(poll.poll(0))


def await_at_most(limit, connections):
    deadline = time.monotonic() + PATIENCE_SECONDS
    wait_until(lambda: still_open(connections) <= limit or time.monotonic() > deadline, "refusals")
    assert still_open(connections) <= limit


def client_hello():
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(incoming, outgoing, False, "node1").do_handshake()
    return outgoing.read()


@pytest.fixture(scope="module")
def module_target(weft, tmp_path_factory):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    cluster = LocalCluster(weft, tmp_path_factory.mktemp("limits"))
    try:
        cluster.up("--memory", f"{MEMORY_BYTES // MIB}M", "--drive-size", "1G")
        yield Target(cluster)
    finally:
        cluster.close()


@pytest.fixture
def target(module_target):
    yield module_target
    while module_target.sockets:
        module_target.sockets.pop().close()


def check_unharmed(target):
    """The peak is that of all tests so far."""
    target.check_serves()
    print(f"peak resident memory: {target.peak_resident_bytes() / MIB:.1f} MiB")
    assert target.peak_resident_bytes() <= MEMORY_BYTES


@pytest.mark.parametrize("port, message", [
    ("rpc", b"\x16\x03\x01\xff\xff"),
    ("admin", b"\x16\x03\x01\xff\xff"),
    ("nfs", u32(LAST_FRAGMENT + 2 * MIB)),
    ("mount", u32(2**31 - 1)),
], ids=["rpc", "admin", "nfs", "mount"])
def test_an_oversized_message_is_refused_by_its_header(target, port, message):
    await_at_most(0, target.flood(port, message, count=10))
    check_unharmed(target)


@pytest.mark.parametrize("port", ["health", "admin"])
@pytest.mark.parametrize("rest, code", [
    (b"Content-Length: 1000000000000\r\n\r\n", b"413"),
    (b"Padding: " + b"x" * 17 * KIB, b"431"),
], ids=["body", "head"])
def test_an_oversized_request_is_told_why(target, port, rest, code):
    connection = target.connect(port) if port == "health" else target.connect_as_operator()
    connection.sendall(b"POST /api/v1/node/claim HTTP/1.1\r\n" + rest)
    assert connection.recv(KIB).startswith(b"HTTP/1.1 " + code)
    check_unharmed(target)


@pytest.mark.parametrize("port", CONNECTION_LIMITS)
def test_a_flood_of_silent_connections_is_cut_down_to_the_limit(target, port):
    await_at_most(CONNECTION_LIMITS[port], target.flood(port, b""))
    check_unharmed(target)


# Each is most of a message that is large for its port.
UNFINISHED = {
    "rpc": b"\x16\x03\x01\x3f\xff" + bytes(16000),
    "admin": b"\x16\x03\x01\x3f\xff" + bytes(16000),
    "nfs": u32(LAST_FRAGMENT + MIB) + call_message(1, NFS, 3, Procedure.WRITE) + bytes(900 * KIB),
    "mount": u32(LAST_FRAGMENT + 8 * KIB) + call_message(1, MOUNT, 3, 1) + bytes(8000),
    "health": b"GET /health HTTP/1.1\r\nPadding: " + b"x" * 16000,
}


@pytest.mark.parametrize("port", CONNECTION_LIMITS)
def test_clients_that_send_slowly_do_not_shut_out_another(target, port):
    flood = target.flood(port, UNFINISHED[port], count=300)
    for _ in range(10):
        for connection in flood:
            offer(connection, b"x")
        time.sleep(0.01)
    check_unharmed(target)
    await_at_most(CONNECTION_LIMITS[port], flood)


@pytest.mark.parametrize("size, hangs_up", [
    (4 * KIB, False), (4 * KIB, True), (200 * KIB, True), (MIB, False),
])
def test_clients_that_read_no_files_do_not_shut_out_another(target, size, hangs_up):
    arguments = opaque(target.file) + u64(0) + u32(size)
    read = fragment(call_message(1, NFS, 3, Procedure.READ, arguments, auth_sys(0, 0)))
    for _ in range(20):
        for connection in target.flood("nfs", read * (MIB // size), count=10):
            if hangs_up:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_WR)
        time.sleep(0.01)
    check_unharmed(target)


@pytest.mark.parametrize("port", ["rpc", "admin", "mount", "health"])
def test_clients_that_read_no_replies_do_not_shut_out_another(target, port):
    requests = {
        "mount": fragment(call_message(1, MOUNT, 3, MOUNT_EXPORT)) * 3000,
        "health": b"GET /health HTTP/1.1\r\n\r\n" * 3000,
    }
    target.flood(port, requests.get(port) or client_hello(), count=300)
    check_unharmed(target)
