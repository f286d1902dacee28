"""An ONC RPC client (RFC 5531) that checks every byte of a reply, and can send wrong calls."""

import itertools
import random
import socket
import struct
from dataclasses import dataclass

LAST_FRAGMENT = 1 << 31
TIMEOUT_SECONDS = 60
ACCEPT_STATS = ["SUCCESS", "PROG_UNAVAIL", "PROG_MISMATCH", "PROC_UNAVAIL", "GARBAGE_ARGS",
                "SYSTEM_ERR"]

# One series for all connections: a server takes a repeated xid for a retransmission.
_xids = itertools.count(random.getrandbits(31))


def next_xid() -> int:
    return next(_xids)


def u32(*values: int) -> bytes:
    return struct.pack(f">{len(values)}I", *values)


def u64(*values: int) -> bytes:
    return struct.pack(f">{len(values)}Q", *values)


def opaque(data: bytes | str) -> bytes:
    raw = data.encode() if isinstance(data, str) else data
    return u32(len(raw)) + raw + bytes(-len(raw) % 4)


AUTH_NONE = u32(0, 0)


def auth_sys(uid: int, gid: int, *groups: int, stamp: int = 0) -> bytes:
    return u32(1) + opaque(u32(stamp) + opaque("test") + u32(uid, gid, len(groups), *groups))


def fragment(data: bytes, last: bool = True) -> bytes:
    return u32(len(data) | (LAST_FRAGMENT if last else 0)) + data


def call_message(xid: int, program: int, version: int, procedure: int, arguments: bytes = b"",
                 credentials: bytes = AUTH_NONE, verifier: bytes = AUTH_NONE) -> bytes:
    return u32(xid, 0, 2, program, version, procedure) + credentials + verifier + arguments


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.offset = 0

    def take(self, size: int) -> bytes:
        assert self.offset + size <= len(self.data), "the reply is too short"
        self.offset += size
        return self.data[self.offset - size:self.offset]

    def u32(self) -> int:
        return int.from_bytes(self.take(4), "big")

    def u64(self) -> int:
        return int.from_bytes(self.take(8), "big")

    def flag(self) -> bool:
        value = self.u32()
        assert value in (0, 1)
        return value == 1

    def opaque(self) -> bytes:
        data = self.take(self.u32())
        assert not any(self.take(-len(data) % 4)), "padding is not zero"
        return data

    def string(self) -> str:
        return self.opaque().decode(errors="surrogateescape")

    def rest(self) -> bytes:
        return self.take(len(self.data) - self.offset)

    def end(self) -> None:
        assert self.offset == len(self.data), "the reply is too long"


@dataclass
class Rejected(Exception):
    reason: str
    details: tuple[int, ...] = ()


def results_of(reply: bytes, xid: int) -> Reader:
    """The results in a reply. Raises Rejected if it has none."""
    reader = Reader(reply)
    assert (reader.u32(), reader.u32()) == (xid, 1)
    if reader.flag():
        reason = ["RPC_MISMATCH", "AUTH_ERROR"][reader.u32()]
    else:
        assert reader.take(8) == AUTH_NONE
        reason = ACCEPT_STATS[reader.u32()]
    if reason != "SUCCESS":
        raise Rejected(reason, tuple(word for word, in struct.iter_unpack(">I", reader.rest())))
    return reader


class Connection:
    def __init__(self, address: tuple[str, int], source: tuple[str, int] | None = None,
                 udp: bool = False, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
        self.udp = udp
        self.socket = socket.socket(type=socket.SOCK_DGRAM if udp else socket.SOCK_STREAM)
        self.socket.settimeout(timeout_seconds)
        if not udp:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(source or ("127.0.0.1" if address[0].startswith("127.") else "", 0))
        self.socket.connect(address)
        self.input = self.socket.makefile("rb")

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        self.input.close()
        self.socket.close()

    def send(self, message: bytes) -> None:
        self.socket.sendall(message if self.udp else fragment(message))

    def _read(self, size: int) -> bytes:
        data = self.input.read(size)
        if len(data) < size:
            raise ConnectionResetError("the server closed the connection")
        return data

    def receive(self) -> bytes:
        if self.udp:
            return self.socket.recv(65536)
        mark = int.from_bytes(self._read(4), "big")
        assert mark & LAST_FRAGMENT
        return self._read(mark - LAST_FRAGMENT)

    def exchange(self, message: bytes) -> Reader:
        self.send(message)
        return results_of(self.receive(), Reader(message).u32())

    def exchange_all(self, messages: list[bytes]) -> list[Reader]:
        """Sends all before it reads any reply. The results are in the order of the calls."""
        self.socket.sendall(b"".join(map(fragment, messages)))
        replies = {reply[:4]: reply for reply in (self.receive() for _ in messages)}
        return [results_of(replies[message[:4]], Reader(message).u32()) for message in messages]

    def call(self, program: int, version: int, procedure: int, arguments: bytes = b"",
             credentials: bytes = AUTH_NONE) -> Reader:
        return self.exchange(
            call_message(next_xid(), program, version, procedure, arguments, credentials))
