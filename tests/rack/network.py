"""The rack's switch: a bridge in a network namespace that nothing else can reach."""

import ctypes
import os
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from processes import POLL_SECONDS, RackError, run

CLONE_NEWNET = 0x40000000
BRIDGE = "switch"
SUBNET = "10.77.0"
SERVER_ADDRESS = f"{SUBNET}.1"
MTU = 9000
ROUTER_ADVERTISEMENT = 134

LIBC = ctypes.CDLL(None, use_errno=True)


def check(result: int) -> None:
    if result != 0:
        raise RackError(f"the rack needs a network namespace of its own, and so root: "
                        f"{os.strerror(ctypes.get_errno())}")


@contextmanager
def private_network() -> Iterator[None]:
    """Moves this thread, and so all that it starts, into the namespace."""
    with open("/proc/thread-self/ns/net") as outside:
        check(LIBC.unshare(CLONE_NEWNET))
        try:
            run(["ip", "link", "set", "lo", "up"])
            # Without an address of its own, a bridge takes the lowest of its ports'.
            run(["ip", "link", "add", BRIDGE, "address", "02:77:00:00:ff:01", "mtu", str(MTU),
                 "up", "type", "bridge", "mcast_snooping", "0"])
            run(["ip", "address", "add", f"{SERVER_ADDRESS}/24", "dev", BRIDGE])
            with answering_ipxe():
                yield
        finally:
            check(LIBC.setns(outside.fileno(), CLONE_NEWNET))


def plug(port: str) -> None:
    """Makes sure that the switch has a port of this name, for QEMU to open."""
    if port not in (name for _, name in socket.if_nameindex()):
        run(["ip", "tuntap", "add", port, "mode", "tap"])
        run(["ip", "link", "set", port, "mtu", str(MTU), "master", BRIDGE, "up"])


@contextmanager
def answering_ipxe() -> Iterator[None]:
    """iPXE waits 13 s for an IPv6 router. This tells it at once that there is none to use."""
    bridge = socket.if_nametoindex(BRIDGE)
    advertisement = struct.pack("!B15x", ROUTER_ADVERTISEMENT)
    done = threading.Event()

    def advertise() -> None:
        while not done.wait(5 * POLL_SECONDS):
            try:
                with socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as raw:
                    raw.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
                    raw.sendto(advertisement, ("ff02::1", 0, 0, bridge))
            except OSError:
                pass  # No machine is on yet, or this kernel lacks IPv6 and booting takes longer.

    thread = threading.Thread(target=advertise)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
