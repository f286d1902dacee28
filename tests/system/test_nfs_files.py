"""Each NFSv3 procedure, its results and its errors."""

import random

import pytest

from nfs_client import (DATA_SYNC, EXCLUSIVE, FILE_SYNC, MIB, UNCHECKED, UNSTABLE, Procedure, Type,
                        get_post_op, place, refused, settings)
from onc_client import opaque, u32, u64

pytest_plugins = ["nfs_cluster"]

SIZE_MAX = 2**63 - 1


def stamp(attributes):
    return attributes.size, attributes.mtime, attributes.ctime


def test_a_new_file_has_the_attributes_that_it_was_given(nfs, home):
    before = nfs.getattr(home)
    made = nfs.create(home, "f", settings(mode=0o640, size=7, atime=(1, 2), mtime=(3, 4)))
    attributes = made.attributes
    assert attributes[:6] == (Type.REG, 0o640, 1, 1000, 1000, 7)
    assert (attributes.atime, attributes.mtime) == ((1, 2), (3, 4))
    assert attributes.fsid == before.fsid and attributes.fileid != before.fileid
    assert made.directory == (stamp(before), nfs.getattr(home))
    assert made.directory.after.mtime > before.mtime
    assert nfs.getattr(made.handle) == attributes
    assert nfs.lookup(home, "f") == (made.handle, attributes, (None, made.directory.after))
    assert nfs.read(made.handle) == (bytes(7), True)


def test_without_a_mode_new_files_are_private(nfs, home):
    assert nfs.create(home, "f", settings()).attributes.mode == 0o600
    assert nfs.mkdir(home, "d", settings()).attributes.mode == 0o700


def test_an_unchecked_create_changes_only_the_size_of_an_existing_file(nfs, home):
    file = nfs.create(home, "f", mode=UNCHECKED).handle
    nfs.write(file, 0, b"content")
    with refused("EXIST"):
        nfs.create(home, "f")
    again = nfs.create(home, "f", settings(mode=0o600), UNCHECKED)
    assert (again.handle, again.attributes.mode, again.attributes.size) == (file, 0o644, 7)
    again = nfs.create(home, "f", settings(size=0), UNCHECKED)
    assert (again.handle, again.attributes.size) == (file, 0)
    assert nfs.read(file) == (b"", True)
    nfs.mkdir(home, "d")
    nfs.symlink(home, "l", "f")
    for name in "dl":
        with refused("EXIST"):
            nfs.create(home, name, settings(size=0), UNCHECKED)


def test_an_exclusive_create_succeeds_again_only_with_its_verifier(nfs, home):
    verifier = b"\xff\xfe\xfd\xfc\xfb\xfa\xf9\xf8"
    file = nfs.create(home, "f", verifier, EXCLUSIVE).handle
    assert nfs.create(home, "f", verifier, EXCLUSIVE).handle == file
    for other in (b"\x7f" + verifier[1:], verifier[:7] + b"\0"):
        with refused("EXIST"):
            nfs.create(home, "f", other, EXCLUSIVE)
    nfs.setattr(file, settings(mode=0o644, atime="now", mtime="now"))
    with refused("EXIST"):
        nfs.create(home, "f", verifier, EXCLUSIVE)


def test_times_keep_their_nanoseconds(nfs, home):
    file = nfs.create(home, "f").handle
    before = nfs.getattr(file)
    change = nfs.setattr(file, settings(atime=(0, 1), mtime=(2**32 - 1, 999_999_999)))
    assert change == (stamp(before), nfs.getattr(file))
    assert (change.after.atime, change.after.mtime) == ((0, 1), (2**32 - 1, 999_999_999))
    assert change.after.ctime > before.ctime
    after = nfs.setattr(file, settings(atime="now")).after
    assert (after.atime, after.mtime) == (after.ctime, change.after.mtime)
    with refused("INVAL"):
        nfs.setattr(file, settings(mtime=(1, 10**9)))


def test_a_guarded_setattr_needs_the_current_ctime(nfs, home):
    file, attributes, _ = nfs.create(home, "f")
    nfs.setattr(file, settings(mode=0o600), guard=attributes.ctime)
    with refused("NOT_SYNC"):
        nfs.setattr(file, settings(mode=0o666), guard=attributes.ctime)
    assert nfs.getattr(file).mode == 0o600


@pytest.mark.parametrize("size", [1, 3, 4096, 5001, 32768, 65537, MIB - 1, MIB])
def test_what_is_written_is_read(nfs, home, size):
    data = random.Random(size).randbytes(size)
    file = nfs.create(home, "f").handle
    before = nfs.getattr(file)
    change, _ = nfs.write(file, 0, data)
    assert change == (stamp(before), nfs.getattr(file))
    assert change.after.size == size and change.after.mtime > before.mtime
    nfs.write(file, size, data)
    assert nfs.read(file, 0, size) == (data, False)
    assert nfs.read(file, size, size) == (data, True)
    assert nfs.read(file, size + 1, MIB) == (data[1:], True)
    assert nfs.read(file, 2 * size, 1) == (b"", True)
    assert nfs.read(file, 0, 2**32 - 1) == ((data + data)[:MIB], 2 * size <= MIB)


def test_every_write_is_stable_under_one_verifier(nfs, home):
    file = nfs.create(home, "f").handle
    verifiers = {nfs.write(file, 0, b"x", how)[1] for how in (UNSTABLE, DATA_SYNC, FILE_SYNC)}
    assert verifiers == {nfs.commit(file)}


def test_empty_reads_and_writes_change_nothing(nfs, home):
    file = nfs.create(home, "f", settings(size=5)).handle
    before = nfs.getattr(file)
    assert nfs.write(file, 100, b"")[0].after == before
    assert nfs.read(file, 0, 0) == (b"", False)


def test_holes_read_as_zeros_and_take_no_space(nfs, home):
    file = nfs.create(home, "f").handle
    nfs.write(file, 2**40, b"far")
    assert nfs.getattr(file).size == 2**40 + 3
    assert 0 < nfs.getattr(file).used <= MIB
    assert nfs.read(file, 2**32 - 5, MIB) == (bytes(MIB), False)
    assert nfs.read(file, 2**40 - 2) == (b"\0\0far", True)
    nfs.setattr(file, settings(size=2**40 + 1))
    nfs.setattr(file, settings(size=2**40 + 3))
    assert nfs.read(file, 2**40) == (b"f\0\0", True)
    assert nfs.setattr(file, settings(size=0)).after.used == 0


def test_files_end_at_the_largest_size(nfs, home):
    file = nfs.create(home, "f").handle
    nfs.write(file, SIZE_MAX - 1, b"z")
    assert nfs.read(file, SIZE_MAX - 2) == (b"\0z", True)
    assert nfs.read(file, 2**64 - 1) == (b"", True)
    for offset in (SIZE_MAX, 2**64 - 1):
        with refused("FBIG"):
            nfs.write(file, offset, b"z")
    with refused("FBIG"):
        nfs.setattr(file, settings(size=SIZE_MAX + 1))


def test_many_writes_and_reads_may_be_in_flight(nfs, home):
    file = nfs.create(home, "f").handle
    piece = 100_000
    data = random.Random(1).randbytes(64 * piece)
    starts = [opaque(file) + u64(at) + u32(piece) for at in range(0, len(data), piece)]
    pieces = [data[at:at + piece] for at in range(0, len(data), piece)]
    writes = [nfs.message(Procedure.WRITE, start + u32(UNSTABLE) + opaque(part))
              for start, part in zip(starts, pieces)]
    assert [reply.u32() for reply in nfs.connection.exchange_all(writes)] == [0] * 64
    replies = nfs.connection.exchange_all([nfs.message(Procedure.READ, start) for start in starts])
    assert [reply.rest()[-piece:] for reply in replies] == pieces


def test_only_regular_files_have_data(nfs, home):
    link = nfs.symlink(home, "l", "target").handle
    pipe = nfs.mknod(home, "p", Type.FIFO).handle
    for file, status in ((home, "ISDIR"), (link, "INVAL"), (pipe, "INVAL")):
        with refused(status):
            nfs.read(file)
        with refused(status):
            nfs.write(file, 0, b"x")
        with refused(status):
            nfs.setattr(file, settings(size=1))


def test_symbolic_links_keep_their_target(nfs, home):
    for index, target in enumerate(["a", "/../é x", "t" * 4095]):
        link, attributes, _ = nfs.symlink(home, str(index), target)
        assert (attributes.type, attributes.mode) == (Type.LNK, 0o777)
        assert attributes.size == len(target.encode())
        assert nfs.readlink(link) == target
    for target, status in (("t" * 4096, "NAMETOOLONG"), ("", "INVAL"), ("a\0b", "INVAL")):
        with refused(status):
            nfs.symlink(home, "bad", target)
    with refused("INVAL"):
        nfs.readlink(home)


def test_special_files_keep_their_type_and_numbers(servers, nfs, home):
    for kind in (Type.SOCK, Type.FIFO):
        assert nfs.mknod(home, kind.name, kind).attributes.type == kind
    for kind in (Type.REG, Type.DIR, Type.LNK):
        with refused("BADTYPE"):
            nfs.mknod(home, "bad", kind)
    for kind in (Type.BLK, Type.CHR):
        with refused("PERM"):
            nfs.mknod(home, kind.name, kind, 8, 1)
        device = servers.user(0).mknod(home, kind.name, kind, 259, 70000).attributes
        assert (device.type, device.device) == (kind, (259, 70000))


def test_a_file_lasts_as_long_as_its_last_name(nfs, home):
    file = nfs.create(home, "a").handle
    directory = nfs.mkdir(home, "d").handle
    assert nfs.link(file, directory, "b").after == nfs.getattr(directory)
    assert nfs.lookup(directory, "b").handle == file
    assert nfs.getattr(file).links == 2
    with refused("EXIST"):
        nfs.link(file, home, "a")
    with refused("PERM"):
        nfs.link(directory, home, "e")
    assert nfs.remove(home, "a").after == nfs.getattr(home)
    assert nfs.getattr(file).links == 1
    nfs.remove(directory, "b")
    assert nfs.create(directory, "b").handle != file
    for call in (nfs.getattr, nfs.read, nfs.access, lambda f: nfs.write(f, 0, b"x"),
                 lambda f: nfs.link(f, home, "c"), lambda f: nfs.setattr(f, settings(mode=0))):
        with refused("STALE"):
            call(file)


def test_directories_are_removed_only_when_empty(nfs, home):
    directory, attributes, change = nfs.mkdir(home, "d")
    assert (attributes.type, attributes.links, change.after.links) == (Type.DIR, 2, 3)
    assert nfs.lookup(directory, ".").handle == directory
    assert nfs.lookup(directory, "..").handle == home
    file = nfs.create(directory, "f").handle
    for status, call, *arguments in [
        ("EXIST", nfs.mkdir, home, "d"),
        ("NOTEMPTY", nfs.rmdir, home, "d"),
        ("ISDIR", nfs.remove, home, "d"),
        ("NOTDIR", nfs.rmdir, directory, "f"),
        ("NOTDIR", nfs.lookup, file, "x"),
        ("NOTDIR", nfs.lookup, file, ".."),
        ("NOTDIR", nfs.create, file, "x"),
        ("NOTDIR", nfs.page, file),
        ("NOENT", nfs.lookup, home, "x"),
        ("NOENT", nfs.remove, home, "x"),
        ("NOENT", nfs.rmdir, home, "x"),
    ]:
        with refused(status):
            call(*arguments)
    nfs.remove(directory, "f")
    assert nfs.rmdir(home, "d").after.links == 2
    with refused("STALE"):
        nfs.create(directory, "f")


def test_a_rename_replaces_its_target_and_keeps_the_handle(nfs, home):
    file = nfs.create(home, "a").handle
    replaced = nfs.create(home, "b").handle
    source, target = nfs.rename(home, "a", home, "b")
    assert source == target and source.after == nfs.getattr(home)
    assert nfs.names(home) == ["b"] and nfs.lookup(home, "b").handle == file
    with refused("STALE"):
        nfs.getattr(replaced)

    outer = nfs.mkdir(home, "outer").handle
    inner = nfs.mkdir(home, "inner").handle
    nfs.rename(home, "inner", outer, "inner")
    assert nfs.lookup(inner, "..").handle == outer
    nfs.mkdir(home, "empty")
    for status, *arguments in [
        ("INVAL", home, "outer", inner, "loop"),
        ("ISDIR", home, "b", home, "empty"),
        ("NOTDIR", home, "empty", home, "b"),
        ("NOTEMPTY", home, "empty", home, "outer"),
        ("NOENT", home, "missing", home, "b"),
    ]:
        with refused(status):
            nfs.rename(*arguments)
    nfs.link(file, home, "c")
    nfs.rename(home, "b", home, "c")
    assert nfs.names(home) == ["b", "c", "empty", "outer"]


def test_names_are_any_bytes_but_a_slash_and_a_nul(nfs, home):
    good = [b"n" * 255, b"\xff\xfe", b" \n", b"...", b"Case", b"case"]
    handles = [nfs.create(home, name).handle for name in good]
    assert [nfs.lookup(home, name).handle for name in good] == handles
    for name, status in ((b"n" * 256, "NAMETOOLONG"), (b"", "ACCES"), (b"a/b", "ACCES"),
                         (b"case\0x", "ACCES")):
        for call in (nfs.lookup, nfs.create, nfs.mkdir, nfs.remove, nfs.rmdir,
                     lambda d, n: nfs.link(handles[0], d, n),
                     lambda d, n: nfs.rename(d, "case", d, n)):
            with refused(status):
                call(home, name)
    for name in (".", ".."):
        for status, call in (("EXIST", nfs.create), ("EXIST", nfs.mkdir), ("ISDIR", nfs.remove),
                             ("INVAL", nfs.rmdir),
                             ("INVAL", lambda d, n: nfs.rename(d, n, d, "x"))):
            with refused(status):
                call(home, name)
    assert nfs.names(home) == sorted(name.decode(errors="surrogateescape") for name in good)


def test_the_file_system_describes_itself(nfs, home):
    with nfs.call(Procedure.FSINFO, opaque(home)) as reader:
        assert get_post_op(reader) == nfs.getattr(home)
        assert reader.rest() == (u32(MIB, MIB, 4096) * 2 + u32(65536) + u64(SIZE_MAX)
                                 + u32(0, 1, 0x1b))
    with nfs.call(Procedure.PATHCONF, opaque(home)) as reader:
        get_post_op(reader)
        assert reader.rest() == u32(10**9, 255, 1, 1, 0, 1)
    with nfs.call(Procedure.FSSTAT, opaque(home)) as reader:
        get_post_op(reader)
        total, free, available, files, free_files, _ = (reader.u64() for _ in range(6))
        assert total >= free == available > 0 and files >= free_files > 0
        reader.u32()


def create_many(nfs, directory, names):
    for start in range(0, len(names), 500):
        calls = [nfs.message(Procedure.CREATE, place(directory, name) + u32(1) + settings())
                 for name in names[start:start + 500]]
        assert not any(reply.u32() for reply in nfs.connection.exchange_all(calls))


def test_a_listing_starts_with_the_dots_and_carries_handles(nfs, home):
    directory = nfs.mkdir(home, "d")
    made = {name: nfs.create(directory.handle, name) for name in "abc"}
    entries, eof, _ = nfs.page(directory.handle, plus=True)
    assert eof
    assert [entry[:2] for entry in entries[:2]] == [
        (directory.attributes.fileid, "."), (nfs.getattr(home).fileid, "..")]
    assert {e.name: (e.handle, e.attributes, e.fileid) for e in entries[2:]} == {
        name: (file.handle, file.attributes, file.attributes.fileid) for name, file in made.items()}
    for index, entry in enumerate(entries):
        rest = nfs.page(directory.handle, entry.cookie)
        assert [e[:3] for e in rest.entries] == [e[:3] for e in entries[index + 1:]] and rest.eof
    with refused("BAD_COOKIE"):
        nfs.page(directory.handle, 2**63)


@pytest.mark.parametrize("plus", [False, True])
def test_a_listing_keeps_to_the_size_asked_for(nfs, home, plus):
    names = sorted(f"{index}" + "n" * index for index in range(40))
    create_many(nfs, home, names)
    for size in (320, 321, 500, 1000, 4096, 2**32 - 1):
        assert sorted(e.name for e in nfs.entries(home, size, plus)) == [".", ".."] + names
    for size in (0, 103, 104, 131):
        with refused("TOOSMALL"):
            nfs.page(home, size=size, plus=plus)
    assert len(nfs.page(home, plus=True, name_bytes=56).entries) == 2


@pytest.mark.parametrize("plus", [False, True])
def test_a_large_directory_may_change_while_it_is_listed(servers, nfs, home, plus):
    names = [f"file-{index}" for index in range(3000)]
    create_many(nfs, home, names)
    assert len(nfs.page(home, plus=plus).entries) > 300
    other = servers.user(node=2)
    doomed = names[::10]
    spared = set(names) - set(doomed)
    seen = []
    for index, entry in enumerate(nfs.entries(home, 8192, plus)):
        seen.append(entry.name)
        if index % 20 == 0:
            other.remove(home, doomed.pop())
            other.create(home, f"new-{index}")
        if index % 20 == 10 and entry.name in spared:
            other.rename(home, entry.name, home, f"moved-{index}")
    assert len(seen) == len(set(seen))
    assert set(seen) >= spared | set(doomed)
