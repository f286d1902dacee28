"""An NFSv3 and MOUNT client (RFC 1813) that decodes every reply to its last byte."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

from onc_client import AUTH_NONE, Connection, Reader, call_message, next_xid, opaque, u32, u64

PORTMAP, NFS, MOUNT = 100000, 100003, 100005
MIB = 1 << 20
NOBODY = 65534

Procedure = IntEnum("Procedure", "NULL GETATTR SETATTR LOOKUP ACCESS READLINK READ WRITE CREATE "
                    "MKDIR SYMLINK MKNOD REMOVE RMDIR RENAME LINK READDIR READDIRPLUS FSSTAT "
                    "FSINFO PATHCONF COMMIT", start=0)
Type = IntEnum("Type", "REG DIR BLK CHR LNK SOCK FIFO")
UNCHECKED, GUARDED, EXCLUSIVE = range(3)
UNSTABLE, DATA_SYNC, FILE_SYNC = range(3)

STATUSES = {
    1: "PERM", 2: "NOENT", 5: "IO", 6: "NXIO", 13: "ACCES", 17: "EXIST", 18: "XDEV", 19: "NODEV",
    20: "NOTDIR", 21: "ISDIR", 22: "INVAL", 27: "FBIG", 28: "NOSPC", 30: "ROFS", 31: "MLINK",
    63: "NAMETOOLONG", 66: "NOTEMPTY", 69: "DQUOT", 70: "STALE", 10001: "BADHANDLE",
    10002: "NOT_SYNC", 10003: "BAD_COOKIE", 10004: "NOTSUPP", 10005: "TOOSMALL",
    10006: "SERVERFAULT", 10007: "BADTYPE", 10008: "JUKEBOX",
}

# What follows a status other than OK: "a" is post_op_attr, and "w" is wcc_data.
REFUSALS = {"GETATTR": "", "RENAME": "ww", "LINK": "aw"} | dict.fromkeys(
    "SETATTR WRITE CREATE MKDIR SYMLINK MKNOD REMOVE RMDIR COMMIT".split(), "w")

Time = tuple[int, int]
Name = str | bytes


class NfsError(Exception):
    def __init__(self, status: int) -> None:
        self.status = STATUSES[status]
        super().__init__(self.status)


@contextmanager
def refused(status: str) -> Iterator[None]:
    try:
        yield
    except NfsError as error:
        assert error.status == status, f"expected {status}, got {error.status}"
    else:
        raise AssertionError(f"expected {status}, but the call succeeded")


class Attributes(NamedTuple):
    type: int
    mode: int
    links: int
    uid: int
    gid: int
    size: int
    used: int
    device: tuple[int, int]
    fsid: int
    fileid: int
    atime: Time
    mtime: Time
    ctime: Time


class Change(NamedTuple):
    before: tuple[int, Time, Time] | None  # the size, mtime and ctime
    after: Attributes | None


class Found(NamedTuple):
    handle: bytes
    attributes: Attributes | None
    directory: Change


class Entry(NamedTuple):
    fileid: int
    name: str
    cookie: int
    attributes: Attributes | None
    handle: bytes | None


class Page(NamedTuple):
    entries: list[Entry]
    eof: bool
    size: int  # of the results after the status


def get_pair(reader: Reader) -> tuple[int, int]:
    return reader.u32(), reader.u32()


def get_attributes(r: Reader) -> Attributes:
    return Attributes(r.u32(), r.u32(), r.u32(), r.u32(), r.u32(), r.u64(), r.u64(), get_pair(r),
                      r.u64(), r.u64(), get_pair(r), get_pair(r), get_pair(r))


def get_post_op(reader: Reader) -> Attributes | None:
    return get_attributes(reader) if reader.flag() else None


def get_change(reader: Reader) -> Change:
    before = (reader.u64(), get_pair(reader), get_pair(reader)) if reader.flag() else None
    return Change(before, get_post_op(reader))


def settings(mode: int | None = None, uid: int | None = None, gid: int | None = None,
             size: int | None = None, atime: Time | Literal["now"] | None = None,
             mtime: Time | Literal["now"] | None = None) -> bytes:
    """An encoded sattr3."""
    parts = [u32(0) if value is None else u32(1, value) for value in (mode, uid, gid)]
    parts.append(u32(0) if size is None else u32(1) + u64(size))
    for time in (atime, mtime):
        parts.append(u32(0) if time is None else u32(1) if time == "now" else u32(2, *time))
    return b"".join(parts)


FILE_SETTINGS = settings(mode=0o644)
DIRECTORY_SETTINGS = settings(mode=0o755)


def place(directory: bytes, name: Name) -> bytes:
    return opaque(directory) + opaque(name)


def mount(connection: Connection, path: Name, credentials: bytes = AUTH_NONE) -> bytes:
    reader = connection.call(MOUNT, 3, 1, opaque(path), credentials)
    if status := reader.u32():
        reader.end()
        raise NfsError(status)
    handle = reader.opaque()
    assert reader.rest() == u32(2, 1, 0), "the flavors are AUTH_SYS and AUTH_NONE"
    return handle


@dataclass
class Client:
    connection: Connection
    credentials: bytes
    xid: int | None = None  # if set, every call has it

    def message(self, procedure: Procedure, arguments: bytes) -> bytes:
        xid = next_xid() if self.xid is None else self.xid
        return call_message(xid, NFS, 3, procedure, arguments, self.credentials)

    def exchange(self, message: bytes) -> Reader:
        return self.connection.exchange(message)

    @contextmanager
    def call(self, procedure: Procedure, arguments: bytes) -> Iterator[Reader]:
        reader = self.exchange(self.message(procedure, arguments))
        if status := reader.u32():
            for part in REFUSALS.get(procedure.name, "a"):
                (get_change if part == "w" else get_post_op)(reader)
            reader.end()
            raise NfsError(status)
        yield reader
        reader.end()

    def getattr(self, file: bytes) -> Attributes:
        with self.call(Procedure.GETATTR, opaque(file)) as reader:
            return get_attributes(reader)

    def setattr(self, file: bytes, new: bytes, guard: Time | None = None) -> Change:
        check = u32(0) if guard is None else u32(1, *guard)
        return self._change(Procedure.SETATTR, opaque(file) + new + check)

    def lookup(self, directory: bytes, name: Name) -> Found:
        with self.call(Procedure.LOOKUP, place(directory, name)) as reader:
            return Found(reader.opaque(), get_post_op(reader), Change(None, get_post_op(reader)))

    def access(self, file: bytes, asked: int = 0x3f) -> int:
        with self.call(Procedure.ACCESS, opaque(file) + u32(asked)) as reader:
            assert get_post_op(reader)
            return reader.u32()

    def readlink(self, link: bytes) -> str:
        with self.call(Procedure.READLINK, opaque(link)) as reader:
            assert get_post_op(reader)
            return reader.string()

    def read(self, file: bytes, offset: int = 0, count: int = MIB) -> tuple[bytes, bool]:
        with self.call(Procedure.READ, opaque(file) + u64(offset) + u32(count)) as reader:
            assert get_post_op(reader)
            size, eof, data = reader.u32(), reader.flag(), reader.opaque()
            assert size == len(data)
            return data, eof

    def read_all(self, file: bytes) -> bytes:
        content, eof = b"", False
        while not eof:
            data, eof = self.read(file, len(content))
            content += data
        return content

    def write(self, file: bytes, offset: int, data: bytes,
              stable: int = UNSTABLE) -> tuple[Change, bytes]:
        """Returns the change and the verifier."""
        arguments = opaque(file) + u64(offset) + u32(len(data), stable) + opaque(data)
        with self.call(Procedure.WRITE, arguments) as reader:
            change = get_change(reader)
            assert get_pair(reader) == (len(data), FILE_SYNC)
            return change, reader.take(8)

    def commit(self, file: bytes) -> bytes:
        with self.call(Procedure.COMMIT, opaque(file) + u64(0) + u32(0)) as reader:
            get_change(reader)
            return reader.take(8)

    def _make(self, procedure: Procedure, arguments: bytes) -> Found:
        with self.call(procedure, arguments) as reader:
            assert reader.flag()
            return Found(reader.opaque(), get_post_op(reader), get_change(reader))

    def _change(self, procedure: Procedure, arguments: bytes) -> Change:
        with self.call(procedure, arguments) as reader:
            return get_change(reader)

    def create(self, directory: bytes, name: Name, how: bytes = FILE_SETTINGS,
               mode: int = GUARDED) -> Found:
        return self._make(Procedure.CREATE, place(directory, name) + u32(mode) + how)

    def mkdir(self, directory: bytes, name: Name, new: bytes = DIRECTORY_SETTINGS) -> Found:
        return self._make(Procedure.MKDIR, place(directory, name) + new)

    def symlink(self, directory: bytes, name: Name, target: Name) -> Found:
        return self._make(Procedure.SYMLINK, place(directory, name) + settings() + opaque(target))

    def mknod(self, directory: bytes, name: Name, kind: int, *device: int) -> Found:
        new = b"" if kind in (Type.REG, Type.DIR, Type.LNK) else FILE_SETTINGS
        return self._make(Procedure.MKNOD, place(directory, name) + u32(kind) + new + u32(*device))

    def remove(self, directory: bytes, name: Name) -> Change:
        return self._change(Procedure.REMOVE, place(directory, name))

    def rmdir(self, directory: bytes, name: Name) -> Change:
        return self._change(Procedure.RMDIR, place(directory, name))

    def rename(self, source: bytes, name: Name, target: bytes,
               new_name: Name) -> tuple[Change, Change]:
        with self.call(Procedure.RENAME, place(source, name) + place(target, new_name)) as reader:
            return get_change(reader), get_change(reader)

    def link(self, file: bytes, directory: bytes, name: Name) -> Change:
        with self.call(Procedure.LINK, opaque(file) + place(directory, name)) as reader:
            get_post_op(reader)
            return get_change(reader)

    def page(self, directory: bytes, cookie: int = 0, size: int = 65536, plus: bool = False,
             name_bytes: int | None = None) -> Page:
        sizes = u32(size if name_bytes is None else name_bytes, size) if plus else u32(size)
        procedure = Procedure.READDIRPLUS if plus else Procedure.READDIR
        with self.call(procedure, opaque(directory) + u64(cookie, 0) + sizes) as r:
            start = r.offset
            assert get_post_op(r)
            r.take(8)
            entries = []
            while r.flag():
                entries.append(Entry(r.u64(), r.string(), r.u64(), get_post_op(r) if plus else None,
                                     r.opaque() if plus and r.flag() else None))
            return Page(entries, r.flag(), r.offset - start)

    def entries(self, directory: bytes, size: int = 65536, plus: bool = False) -> Iterator[Entry]:
        """Reads each page only when its entries are needed."""
        cookie, eof = 0, False
        while not eof:
            entries, eof, reply_size = self.page(directory, cookie, size, plus)
            assert reply_size <= size and (entries or eof)
            for entry in entries:
                cookie = entry.cookie
                yield entry

    def names(self, directory: bytes) -> list[str]:
        return sorted(e.name for e in self.entries(directory) if e.name not in (".", ".."))
