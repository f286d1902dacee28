"""Permissions, exports and the MOUNT protocol."""

import contextlib
import os

import pytest

from nfs_client import MOUNT, NOBODY, UNCHECKED, Client, Type, mount, refused, settings
from onc_client import AUTH_NONE, auth_sys, opaque

pytest_plugins = ["nfs_cluster"]

READ, LOOKUP, MODIFY, EXTEND, DELETE, EXECUTE = (1 << bit for bit in range(6))
STRANGER = "127.255.0.9"


def through(servers, export, name):
    """The handle of a directory in the root, by way of another export."""
    return servers.mount(f"/{export}/{name}")


def test_the_mode_decides_for_owner_group_and_others(servers, nfs, home):
    file = nfs.create(home, "f", settings(mode=0o640)).handle
    member, other = servers.user(2000, 2000, 5, 1000), servers.user(2000)
    assert [c.access(file) for c in (nfs, member, other)] == [READ | MODIFY | EXTEND, READ, 0]
    assert nfs.access(file, READ | EXECUTE) == READ
    assert nfs.access(home) == READ | LOOKUP | MODIFY | EXTEND | DELETE
    assert other.access(home) == READ | LOOKUP
    assert member.read(file) == (b"", True)
    for call, *arguments in [
        (other.read, file),
        (member.write, file, 0, b"x"),
        (member.setattr, file, settings(size=1)),
        (member.setattr, file, settings(atime="now", mtime="now")),
        (member.create, home, "f", settings(size=0), UNCHECKED),
        (other.create, home, "g"),
        (other.mkdir, home, "g"),
        (other.symlink, home, "g", "f"),
        (other.remove, home, "f"),
        (other.rename, home, "f", home, "g"),
    ]:
        with refused("ACCES"):
            call(*arguments)


def test_the_owner_may_use_a_file_whatever_its_mode(servers, nfs, home):
    file = nfs.create(home, "f", settings(mode=0o001)).handle
    assert nfs.access(file) == 0
    nfs.write(file, 0, b"program!")
    nfs.setattr(file, settings(size=7))
    assert nfs.read(file) == servers.user(2000).read(file) == (b"program", True)


def test_only_root_gives_files_away(servers, nfs, home):
    file, attributes, _ = nfs.create(home, "f", settings(mode=0o666, uid=0, gid=0))
    assert (attributes.uid, attributes.gid) == (1000, 1000)
    for client, new in ((nfs, settings(uid=2000)), (nfs, settings(gid=2000)),
                        (servers.user(2000), settings(mode=0o777)),
                        (servers.user(2000), settings(mtime=(1, 1)))):
        with refused("PERM"):
            client.setattr(file, new)
    assert servers.user(1000, 1000, 77).setattr(file, settings(gid=77)).after.gid == 77
    assert servers.user(0).setattr(file, settings(uid=5, gid=6)).after[3:5] == (5, 6)


def test_the_sticky_and_set_id_bits_work(servers, nfs, home):
    other = servers.user(2000)
    shared = nfs.mkdir(home, "shared").handle
    nfs.setattr(shared, settings(mode=0o3777))
    assert other.create(shared, "theirs").attributes.gid == 1000
    assert other.mkdir(shared, "d").attributes.mode == 0o2755
    with refused("PERM"):
        servers.user(3000).remove(shared, "theirs")
    program = nfs.create(shared, "program", settings(mode=0o6777)).handle
    assert other.write(program, 0, b"x")[0].after.mode == 0o777


def test_a_directory_that_cannot_be_searched_gives_no_handles(servers, nfs, home):
    nfs.create(home, "f")
    other = servers.user(2000)
    nfs.setattr(home, settings(mode=0o744))
    entries = other.page(home, plus=True).entries
    assert [(e.name, e.attributes, e.handle) for e in entries[2:]] == [("f", None, None)]
    with refused("ACCES"):
        other.lookup(home, "f")
    nfs.setattr(home, settings(mode=0o711))
    assert other.lookup(home, "f").attributes.type == Type.REG
    with refused("ACCES"):
        other.page(home)


@pytest.mark.parametrize("export, credentials, owner", [
    ("trusting", auth_sys(0, 0), (0, 0)),
    ("trusting", AUTH_NONE, (NOBODY, NOBODY)),
    ("plain", auth_sys(0, 0), (NOBODY, NOBODY)),
    ("plain", auth_sys(7, 0), (7, NOBODY)),
    ("plain", auth_sys(7, 8), (7, 8)),
    ("anonymous", auth_sys(7, 8), (NOBODY, NOBODY)),
], ids=range(6))
def test_callers_are_squashed_as_the_export_says(servers, nfs, home, home_name, export, credentials,
                                                 owner):
    nfs.setattr(home, settings(mode=0o777))
    client = Client(servers.connect(), credentials)
    assert client.create(through(servers, export, home_name), "f").attributes[3:5] == owner


def test_squashed_root_has_no_privileges(servers, home, home_name):
    root = servers.user(0, 0, 0)
    root.create(home, "secret", settings(mode=0o660, gid=0))
    file = root.lookup(through(servers, "plain", home_name), "secret").handle
    with refused("ACCES"):
        root.read(file)
    with refused("PERM"):
        root.setattr(file, settings(mode=0o666))


def test_a_read_only_export_refuses_every_change(servers, nfs, home, home_name):
    nfs.write(nfs.create(home, "f").handle, 0, b"kept")
    nfs.mkdir(home, "d")
    directory = through(servers, "frozen", home_name)
    file = nfs.lookup(directory, "f").handle
    for call, *arguments in [
        (nfs.setattr, file, settings(size=0)), (nfs.write, file, 0, b"x"),
        (nfs.create, directory, "g"), (nfs.mkdir, directory, "g"),
        (nfs.symlink, directory, "g", "f"), (nfs.mknod, directory, "g", Type.FIFO),
        (nfs.remove, directory, "f"), (nfs.rmdir, directory, "d"),
        (nfs.rename, directory, "f", directory, "g"), (nfs.link, file, directory, "g"),
    ]:
        with refused("ROFS"):
            call(*arguments)
    with refused("XDEV"):
        nfs.rename(home, "f", directory, "g")
    with refused("XDEV"):
        nfs.link(nfs.lookup(home, "f").handle, directory, "g")
    assert (nfs.access(file), nfs.access(directory)) == (READ, READ | LOOKUP)
    assert nfs.read(file) == (b"kept", True) and nfs.names(directory) == ["d", "f"]


def exports_shown(connection):
    reader = connection.call(MOUNT, 3, 5)
    exports = {}
    while reader.flag():
        networks = exports.setdefault(reader.string(), [])
        while reader.flag():
            networks.append(reader.string())
    reader.end()
    return exports


def test_an_export_serves_only_its_networks(servers, home):
    stranger = servers.connect(source=(STRANGER, 0))
    for path in ("/trusting", "/missing"):
        with refused("ACCES"):
            mount(stranger, path)
    with refused("ACCES"):
        Client(stranger, auth_sys(1000, 1000)).getattr(home)
    assert "/trusting" not in exports_shown(stranger)

    with refused("ACCES"):
        servers.mount("/elsewhere")
    assert "/elsewhere" not in exports_shown(servers.connect())
    neighbour = servers.connect(source=("127.254.0.9", 0))
    assert exports_shown(neighbour)["/elsewhere"] == ["127.254.0.0/24", "127.253.0.1/32"]
    with refused("ACCES"):
        servers.user().getattr(mount(neighbour, "/elsewhere"))


def test_an_export_may_ask_for_privileged_ports(servers):
    with refused("ACCES"):
        servers.mount("/privileged")
    try:
        connection = servers.connect(source=("127.0.7.7", 777))
    except PermissionError:
        pytest.skip("binding a port below 1024 needs root")
    root = mount(connection, "/privileged")
    assert Client(connection, AUTH_NONE).getattr(root).type == Type.DIR
    with refused("ACCES"):
        servers.user().getattr(root)


def test_dot_dot_does_not_leave_an_export(servers, home):
    admin = servers.user(0)
    with refused("NOENT"):
        servers.mount("/inner")
    outer = admin.mkdir(servers.mount("/trusting"), "outer", settings(mode=0o700)).handle
    inner = admin.mkdir(outer, "inner").handle
    admin.mkdir(admin.mkdir(inner, "a").handle, "b")

    top = servers.mount("/inner")
    fileid = admin.getattr(inner).fileid
    assert admin.getattr(top).fileid == fileid
    assert admin.lookup(top, "..").handle == top == servers.mount("/inner/a/../../..")
    assert {(e.fileid, e.handle) for e in admin.page(top, plus=True).entries[:2]} == {(fileid, top)}
    deep = servers.mount("/inner/a/b")
    middle = admin.lookup(deep, "..").handle
    assert admin.lookup(middle, "..").handle == top

    admin.rename(inner, "a", home, "moved")
    for directory in (middle, deep):
        with refused("STALE"):
            admin.lookup(directory, "..")
    assert admin.page(middle, plus=True).entries[1].handle is None


def test_mounting_a_directory_checks_the_way_to_it(servers, nfs, home, home_name):
    directory = nfs.mkdir(nfs.mkdir(home, "a", settings(mode=0o700)).handle, "b").handle
    nfs.create(home, "file")
    nfs.symlink(home, "link", "a")
    connection, owner = servers.connect(), auth_sys(1000, 1000)
    path = f"/trusting/{home_name}"
    assert mount(connection, f"/{path}/./a//b/", owner) == directory
    for suffix, status in (("file", "NOTDIR"), ("link", "NOTDIR"), ("missing", "NOENT"),
                           ("n" * 256, "NAMETOOLONG"), ("./" * 600, "NAMETOOLONG"),
                           ("a\0", "INVAL")):
        with refused(status):
            mount(connection, f"{path}/{suffix}", owner)
    for missing in ("", "/", "/trust", "/trustingx"):
        with refused("ACCES"):
            mount(connection, missing, owner)
    with refused("ACCES"):
        mount(connection, f"{path}/a/b", auth_sys(2000, 2000))
    with refused("ACCES"):
        mount(connection, f"/plain/{home_name}/a/b", auth_sys(0, 0))


def test_no_list_of_mounts_is_kept(servers):
    connection = servers.connect()
    mount(connection, "/plain")
    assert connection.call(MOUNT, 3, 2).rest() == bytes(4)
    assert connection.call(MOUNT, 3, 3, opaque("/plain")).rest() == b""
    assert connection.call(MOUNT, 3, 4).rest() == b""


def test_a_changed_handle_is_refused(nfs, home):
    for index in range(len(home)):
        with refused("BADHANDLE" if index < 4 else "STALE"):
            nfs.getattr(home[:index] + bytes([home[index] ^ 1]) + home[index + 1:])
    for handle in (b"", home[:-1], home + b"\0", bytes(64)):
        with refused("BADHANDLE"):
            nfs.getattr(handle)


@contextlib.contextmanager
def acting_as(user):
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")
def test_a_local_cluster_admits_no_other_user_of_the_machine(servers):
    root = servers.mount("/default")
    with acting_as(NOBODY):
        mounter, claims_root = servers.connect(program=MOUNT), servers.user(0)
    with refused("ACCES"):
        mount(mounter, "/default", auth_sys(0, 0))
    with refused("ACCES"):
        claims_root.create(root, "intruder")


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")
def test_an_export_with_a_local_user_admits_that_user_and_root(servers):
    with acting_as(4321):
        owner = servers.connect(program=MOUNT)
    with acting_as(4322):
        other = servers.connect(program=MOUNT)
    assert mount(owner, "/personal") == servers.mount("/personal")
    with refused("ACCES"):
        mount(other, "/personal")


def test_a_local_cluster_gives_out_no_handle_over_udp(servers):
    with refused("ACCES"):
        mount(servers.connect(program=MOUNT, udp=True), "/default", auth_sys(0, 0))
