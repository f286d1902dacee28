"""Handles and retransmissions, across nodes and restarts."""

import pytest

from nfs_client import UNCHECKED, Type, refused, settings
from onc_client import auth_sys, next_xid

pytest_plugins = ["nfs_cluster"]


def twice(servers, call, between=lambda: None):
    """Sends one call through two nodes, as a client does that has lost the first reply."""
    first, second = servers.user(node=1), servers.user(node=4)
    second.credentials = auth_sys(1000, 1000, stamp=1)
    first.xid = second.xid = next_xid()
    result = call(first)
    between()
    return result, call(second)


def test_a_retransmitted_creation_takes_effect_once(servers, nfs, home):
    for call in (lambda c: c.create(home, "file"), lambda c: c.mkdir(home, "directory"),
                 lambda c: c.symlink(home, "link", "x"),
                 lambda c: c.mknod(home, "pipe", Type.FIFO)):
        first, second = twice(servers, call)
        assert first.handle == second.handle
        with refused("EXIST"):
            call(nfs)
    assert nfs.getattr(home).links == 3
    file = nfs.lookup(home, "file").handle
    twice(servers, lambda c: c.link(file, home, "alias"))
    assert nfs.getattr(file).links == 2


def test_a_retransmission_does_not_undo_later_work(servers, nfs, home):
    file = nfs.create(home, "f").handle
    for truncate in (lambda c: c.setattr(file, settings(size=0)),
                     lambda c: c.create(home, "f", settings(size=0), UNCHECKED)):
        twice(servers, truncate, lambda: nfs.write(file, 0, b"later"))
        assert nfs.read(file) == (b"later", True)

    for size in (5, 100_000):
        twice(servers, lambda c: c.write(file, 0, b"o" * size),
              lambda: nfs.write(file, 0, b"n" * size))
        assert nfs.read(file, 0, size)[0] == b"n" * size

    twice(servers, lambda c: c.create(home, "new", settings(size=0), UNCHECKED),
          lambda: nfs.write(nfs.lookup(home, "new").handle, 0, b"later"))
    assert nfs.lookup(home, "new").attributes.size == 5

    directory = nfs.mkdir(home, "d").handle
    twice(servers, lambda c: c.rename(home, "f", directory, "g"), lambda: nfs.create(home, "f"))
    assert nfs.lookup(directory, "g").handle == file
    twice(servers, lambda c: c.remove(home, "f"), lambda: nfs.create(home, "f"))
    nfs.mkdir(home, "e")
    twice(servers, lambda c: c.rmdir(home, "e"), lambda: nfs.mkdir(home, "e"))
    assert nfs.names(home) == ["d", "e", "f", "new"]


def test_a_retransmission_succeeds_after_its_name_is_gone(servers, nfs, home):
    nfs.create(home, "a")
    nfs.mkdir(home, "d")
    twice(servers, lambda c: c.rename(home, "a", home, "b"))
    twice(servers, lambda c: c.remove(home, "b"))
    twice(servers, lambda c: c.rmdir(home, "d"))
    assert nfs.names(home) == []


def test_one_xid_from_another_call_user_or_machine_is_no_retransmission(servers, nfs, home):
    nfs.setattr(home, settings(mode=0o777))
    others = [servers.user(2000), servers.user(source=("127.0.0.77", 0))]
    nfs.xid = next_xid()
    assert nfs.create(home, "a").handle != nfs.create(home, "b").handle
    for other in others:
        other.xid = nfs.xid
        with refused("EXIST"):
            other.create(home, "a")


def test_handles_and_retransmissions_outlast_a_restart(servers, nfs, home, home_name):
    nfs.xid = xid = next_xid()
    file = nfs.create(home, "f").handle
    change, verifier = nfs.write(file, 0, b"kept")
    frozen = servers.mount(f"/frozen/{home_name}")
    for node in servers.addresses:
        assert servers.mount(f"/trusting/{home_name}", node) == home
        assert servers.user(node=node).getattr(file) == change.after

    servers.restart([name for name in reversed(servers.exports) if name != "frozen"])
    client = servers.user(node=3)
    assert client.getattr(file) == change.after
    assert client.read(file) == (b"kept", True) and client.commit(file) == verifier
    with refused("STALE"):
        client.getattr(frozen)
    client.xid = xid
    assert client.create(home, "f").handle == file


@pytest.mark.long
def test_a_cluster_that_cannot_serve_asks_the_client_to_wait(servers, nfs, home):
    nfs.connection.socket.settimeout(600)
    servers.kill(3, 4, 5, 6)
    with refused("JUKEBOX"):
        nfs.create(home, "f")
    servers.start(3, 4, 5, 6)
    nfs.create(home, "f", mode=UNCHECKED)
