"""ONC RPC and the port mapper: records, rejections and bad input."""

import random
import socket

import pytest

from nfs_client import (MIB, MOUNT, NFS, PORTMAP, Procedure, mount, place, refused, settings)
from onc_client import (AUTH_NONE, Rejected, auth_sys, call_message, fragment, next_xid, opaque,
                        results_of, u32, u64)

pytest_plugins = ["nfs_cluster"]

TCP, UDP = 6, 17
NLM = 100021


def rejection(connection, message):
    with pytest.raises(Rejected) as caught:
        connection.exchange(message)
    return caught.value.reason, *caught.value.details


def valid_arguments(file, directory):
    """For each procedure that has any."""
    new = place(directory, "new")
    arguments = dict.fromkeys(["GETATTR", "READLINK", "FSSTAT", "FSINFO", "PATHCONF"], opaque(file))
    arguments |= dict.fromkeys(["LOOKUP", "REMOVE", "RMDIR"], place(directory, "f"))
    arguments |= dict.fromkeys(["READ", "COMMIT"], opaque(file) + u64(0) + u32(10))
    arguments |= {
        "SETATTR": opaque(file) + settings(0o600, 1000, 1000, 0, (1, 1), (1, 1)) + u32(0),
        "ACCESS": opaque(file) + u32(1),
        "WRITE": opaque(file) + u64(0) + u32(4, 0) + opaque(b"data"),
        "CREATE": new + u32(0) + settings(mode=0o600),
        "MKDIR": new + settings(),
        "SYMLINK": new + settings() + opaque("target"),
        "MKNOD": new + u32(7) + settings(),
        "RENAME": place(directory, "f") + new,
        "LINK": opaque(file) + new,
        "READDIR": opaque(directory) + u64(0, 0) + u32(4096),
        "READDIRPLUS": opaque(directory) + u64(0, 0) + u32(4096, 4096),
    }
    assert len(arguments) == len(Procedure) - 1
    return [(Procedure[name], value) for name, value in arguments.items()]


def test_what_is_not_served_is_rejected_by_name(servers):
    connection = servers.connect()
    for call, expected in [
        ((NFS, 4, 0), ("PROG_MISMATCH", 3, 3)),  # which makes mount.nfs fall back
        ((NFS, 2, 0), ("PROG_MISMATCH", 3, 3)),
        ((MOUNT, 1, 0), ("PROG_MISMATCH", 3, 3)),
        ((PORTMAP, 5, 0), ("PROG_MISMATCH", 2, 4)),
        ((100227, 3, 0), ("PROG_UNAVAIL",)),
        ((NFS, 3, 22), ("PROC_UNAVAIL",)),
        ((MOUNT, 3, 6), ("PROC_UNAVAIL",)),
    ]:
        assert rejection(connection, call_message(1, *call)) == expected
    assert rejection(connection, u32(1, 0, 3, NFS, 3, 0, 0, 0, 0, 0)) == ("RPC_MISMATCH", 2, 2)
    assert connection.call(NFS, 3, 0).rest() == b""


def test_bad_credentials_are_rejected(servers):
    connection = servers.connect()
    for credentials in (u32(6, 0), u32(1, 0), u32(0) + opaque(bytes(404)), u32(1, 2**32 - 1),
                        auth_sys(1, 1, *range(17)),
                        u32(1) + opaque(u32(0) + opaque("m" * 256) + u32(1, 1, 0))):
        message = call_message(1, NFS, 3, 0, credentials=credentials)
        assert rejection(connection, message) == ("AUTH_ERROR", 1)
    for verifier in (b"", u32(6, 0), u32(0, 401)):
        message = call_message(1, NFS, 3, 0, verifier=verifier)
        assert rejection(connection, message) == ("AUTH_ERROR", 3)
    assert connection.call(NFS, 3, 0, credentials=auth_sys(1, 1, *range(16))).rest() == b""


def test_malformed_arguments_are_garbage_and_change_nothing(nfs, home):
    file = nfs.create(home, "f").handle
    before = nfs.getattr(file), nfs.getattr(home)
    cases = [(procedure, arguments[:size]) for procedure, arguments in valid_arguments(file, home)
             for size in range(0, len(arguments), 3)]
    cases += [
        (Procedure.GETATTR, opaque(bytes(65))),
        (Procedure.LOOKUP, opaque(home) + u32(2**32 - 1)),
        (Procedure.CREATE, place(home, "new") + u32(3) + settings()),
        (Procedure.SETATTR, opaque(file) + u32(2, 0o600) + bytes(40)),
        (Procedure.WRITE, opaque(file) + u64(0) + u32(4, 3) + opaque(b"data")),
        (Procedure.WRITE, opaque(file) + u64(0) + u32(MIB, 0, MIB) + b"data"),
    ]
    for procedure, arguments in cases:
        assert rejection(nfs.connection, nfs.message(procedure, arguments)) == ("GARBAGE_ARGS",)
    with refused("INVAL"), nfs.call(Procedure.WRITE,
                                    opaque(file) + u64(0) + u32(8, 0) + opaque(b"data")):
        pass
    assert (nfs.getattr(file), nfs.getattr(home)) == before


def test_every_mutated_call_gets_its_reply(nfs, home):
    generator = random.Random(1)
    calls = valid_arguments(nfs.create(home, "f").handle, home)
    for _ in range(3000):
        message = bytearray(nfs.message(*generator.choice(calls)))
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(2, len(message) // 4) * 4
            message[at:at + 4] = u32(generator.choice([0, 1, 2, 7, 255, MIB, 2**31, 2**32 - 1]))
        try:
            assert nfs.exchange(bytes(message)).rest()[:4] != u32(10006), "a server fault"
        except Rejected as rejected:
            assert rejected.reason != "SYSTEM_ERR"
    assert nfs.getattr(home).uid == 1000


def test_a_record_may_come_in_fragments(nfs, home):
    file = nfs.create(home, "f").handle
    data = random.Random(2).randbytes(MIB)
    xid = next_xid()
    message = call_message(xid, NFS, 3, Procedure.WRITE,
                           opaque(file) + u64(0) + u32(MIB, 0) + opaque(data), nfs.credentials)
    cuts = [0, 1, 1, 30, 101, 70000, len(message)]
    for start, end in zip(cuts, cuts[1:]):
        nfs.connection.socket.sendall(fragment(message[start:end], last=False))
    nfs.connection.socket.sendall(fragment(b""))
    assert results_of(nfs.connection.receive(), xid).u32() == 0
    assert nfs.read(file) == (data, True)


@pytest.mark.parametrize("stream", [
    u32(2**32 - 1), u32(2**31 + MIB + 4097), b"GET / HTTP/1.1\r\n\r\n", fragment(b""),
    fragment(u32(1, 1, 0, 0, 0, 0)),
], ids=["huge", "oversized", "http", "empty", "a reply"])
def test_what_is_not_a_call_closes_only_its_connection(servers, nfs, home, stream):
    connection = servers.connect()
    connection.socket.sendall(stream)
    with pytest.raises(ConnectionResetError):
        connection.receive()
    assert nfs.names(home) == []


def test_a_client_that_has_stopped_sending_gets_its_replies(nfs, home):
    nfs.connection.send(nfs.message(Procedure.MKDIR, place(home, "d") + settings()))
    nfs.connection.socket.shutdown(socket.SHUT_WR)
    assert nfs.connection.receive()[24:28] == u32(0)


def test_stalled_clients_do_not_hold_up_another(servers, nfs, home):
    file = nfs.create(home, "f", settings(size=MIB)).handle
    read = fragment(nfs.message(Procedure.READ, opaque(file) + u64(0) + u32(MIB)))
    for _ in range(10):
        servers.connect().socket.sendall(read * 100)
        servers.connect().socket.sendall(u32(2**31 + MIB))
    nfs.write(file, 0, b"x" * MIB)
    assert nfs.read(file) == (b"x" * MIB, True)


@pytest.mark.parametrize("udp", [False, True])
def test_the_port_mapper_finds_our_programs_and_takes_no_others(servers, udp):
    connection = servers.connect(program=PORTMAP, udp=udp)
    ip, ports = servers.addresses[1], servers.ports

    def address(port):
        return f"{ip}.{port >> 8}.{port & 255}" if port else ""

    assert not connection.call(PORTMAP, 2, 1, u32(NLM, 4, TCP, 999)).flag()
    assert not connection.call(PORTMAP, 2, 2, u32(NFS, 3, TCP, 0)).flag()
    for program, protocol, port in ((NFS, TCP, ports[NFS]), (NFS, UDP, 0), (NLM, TCP, 0),
                                    (MOUNT, TCP, ports[MOUNT]), (MOUNT, UDP, ports[MOUNT])):
        assert connection.call(PORTMAP, 2, 3, u32(program, 3, protocol, 0)).rest() == u32(port)
        rpcb = u32(program, 3) + opaque("tcp" if protocol == TCP else "udp") + u32(0, 0)
        for version, procedure in ((3, 3), (4, 3), (4, 9)):
            assert connection.call(PORTMAP, version, procedure, rpcb).string() == address(port)
    version_4 = u32(NFS, 4) + opaque("tcp") + u32(0, 0)
    assert connection.call(PORTMAP, 4, 3, version_4).string() == address(ports[NFS])
    assert connection.call(PORTMAP, 4, 9, version_4).string() == ""


def test_the_port_mapper_lists_our_programs(servers):
    reader = servers.connect(program=PORTMAP).call(PORTMAP, 2, 4)
    mappings = []
    while reader.flag():
        mappings.append(tuple(reader.u32() for _ in range(4)))
    reader.end()
    expected = [(NFS, 3, TCP), (MOUNT, 3, TCP), (MOUNT, 3, UDP)]
    expected += [(PORTMAP, version, protocol) for version in (2, 3, 4) for protocol in (TCP, UDP)]
    assert sorted(mappings) == sorted((*item, servers.ports[item[0]]) for item in expected)


def test_udp_serves_mounts_but_neither_files_nor_amplified_replies(servers):
    connection = servers.connect(program=MOUNT, udp=True)
    assert mount(connection, "/plain", AUTH_NONE) == servers.mount("/plain")
    assert rejection(connection, call_message(1, NFS, 3, 0)) == ("PROG_UNAVAIL",)
    for dump in ((PORTMAP, 2, 4), (PORTMAP, 4, 4), (MOUNT, 3, 5)):
        assert rejection(connection, call_message(1, *dump)) == ("SYSTEM_ERR",)
    for version in (2, 3, 4):
        connection.send(call_message(2, PORTMAP, version, 5, u32(MOUNT, 3, 5, 0)))
    connection.send(b"junk")
    # A reply to any of those would arrive in place of one of these.
    for _ in range(10):
        assert connection.call(MOUNT, 3, 0).rest() == b""
