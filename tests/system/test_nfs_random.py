"""Random operations through random nodes, checked against a local directory."""

import errno
import os
import random
import stat

import pytest

from nfs_client import MIB, NfsError, Type, settings

pytest_plugins = ["nfs_cluster"]

NAMES = "abcdefg"
KINDS_OF_NAME_CHANGE = 7
TYPES = {stat.S_IFREG: Type.REG, stat.S_IFDIR: Type.DIR, stat.S_IFLNK: Type.LNK}
STATUS_OF_ERRNO = {code: name[1:] for code, name in errno.errorcode.items()}


def outcome(call):
    try:
        call()
    except NfsError as error:
        return error.status
    except OSError as error:
        if error.filename is None:
            raise  # of a socket
        return STATUS_OF_ERRNO[error.errno]
    return "OK"


class Mirror:
    """Does each operation to both trees."""

    def __init__(self, seed, local, remote, clients):
        self.random = random.Random(seed)
        self.local, self.remote, self.clients = local, remote, clients
        self.successes = set()

    @property
    def nfs(self):
        return self.random.choice(self.clients)

    def handle(self, path):
        handle = self.remote
        for name in path.relative_to(self.local).parts:
            handle = self.nfs.lookup(handle, name).handle
        return handle

    def pick(self, kind):
        paths = sorted([self.local, *self.local.rglob("*")])
        paths = [path for path in paths if kind(path.lstat().st_mode)]
        return self.random.choice(paths) if paths else None

    def place(self, kind=lambda mode: True):
        """A name that may exist: its path, and then its directory's handle and itself."""
        path = self.pick(stat.S_ISDIR) / self.random.choice(NAMES)
        if self.random.random() < 0.3:
            existing = self.pick(kind)
            path = existing if existing != self.local else path
        return path, (self.handle(path.parent), path.name)

    def size(self):
        limit = self.random.choice([100, 10_000, 200_000, MIB])
        size = self.random.randint(0, limit)
        return size - size % 4096 if self.random.random() < 0.3 else size

    def change_name(self):
        path, place = self.place(stat.S_ISDIR) if self.random.random() < 0.5 else self.place()
        other, other_place = self.place()
        file = self.pick(stat.S_ISREG)
        operations = {
            "create": (lambda: path.touch(exist_ok=False), lambda: self.nfs.create(*place)),
            "mkdir": (path.mkdir, lambda: self.nfs.mkdir(*place)),
            "symlink": (lambda: path.symlink_to("nowhere"),
                        lambda: self.nfs.symlink(*place, "nowhere")),
            "remove": (path.unlink, lambda: self.nfs.remove(*place)),
            "rmdir": (path.rmdir, lambda: self.nfs.rmdir(*place)),
            "rename": (lambda: path.rename(other), lambda: self.nfs.rename(*place, *other_place)),
        }
        if file:
            operations["link"] = (lambda: os.link(file, path),
                                  lambda: self.nfs.link(self.handle(file), *place))
        name = self.random.choice(["create", "mkdir", "rename", *operations])
        expected, actual = map(outcome, operations[name])
        # POSIX does not say which error wins when a file would replace its own ancestor.
        if name == "rename" and other in path.parents and actual == "ISDIR":
            actual = "NOTEMPTY"
        assert actual == expected, f"{name} {path} {other}"
        if actual == "OK":
            self.successes.add(name)

    def use_file(self, path):
        file, action = self.handle(path), self.random.random()
        offset, size = self.size() + self.size(), self.size()
        with open(path, "r+b", buffering=0) as local:
            local.seek(offset)
            if action < 0.55:
                data = self.random.randbytes(size)
                local.write(data)
                self.nfs.write(file, offset, data)
            elif action < 0.7:
                local.truncate(offset)
                self.nfs.setattr(file, settings(size=offset))
            else:
                assert self.nfs.read(file, offset, size)[0] == local.read(size), f"read {path}"
        assert self.nfs.getattr(file).size == path.stat().st_size

    def run(self, count):
        for _ in range(count):
            file = self.pick(stat.S_ISREG)
            if file and self.random.random() < 0.5:
                self.use_file(file)
            else:
                self.change_name()
        self.compare(self.local, self.remote, {})

    def compare(self, directory, handle, inodes):
        entries = list(self.nfs.entries(handle, plus=True))[2:]
        assert sorted(entry.name for entry in entries) == sorted(os.listdir(directory))
        subdirectories = sum(entry.attributes.type == Type.DIR for entry in entries)
        assert self.nfs.getattr(handle).links == 2 + subdirectories
        for entry in entries:
            path, attributes = directory / entry.name, entry.attributes
            status = path.lstat()
            assert attributes.type == TYPES[stat.S_IFMT(status.st_mode)], path
            assert inodes.setdefault(entry.fileid, status.st_ino) == status.st_ino, path
            if attributes.type == Type.DIR:
                assert self.nfs.lookup(entry.handle, "..").handle == handle
                self.compare(path, entry.handle, inodes)
                continue
            assert (attributes.size, attributes.links) == (status.st_size, status.st_nlink), path
            if attributes.type == Type.REG:
                assert self.nfs.read_all(entry.handle) == path.read_bytes(), path
            else:
                assert self.nfs.readlink(entry.handle) == os.readlink(path)


def seeds(first, long_count):
    more = range(first + 1, first + 1 + long_count)
    return [first, *(pytest.param(seed, marks=pytest.mark.long) for seed in more)]


def clients(servers, down=()):
    return [servers.user(node=node) for node in servers.addresses if node not in down]


@pytest.mark.parametrize("seed", seeds(1, 10))
def test_random_operations_match_a_local_directory(servers, home, tmp_path, seed):
    mirror = Mirror(seed, tmp_path, home, clients(servers))
    mirror.run(600)
    while len(mirror.successes) < KINDS_OF_NAME_CHANGE:
        mirror.run(100)


@pytest.mark.parametrize("seed", seeds(100, 5))
def test_random_operations_go_on_while_two_nodes_are_down(servers, home, tmp_path, seed):
    mirror = Mirror(seed, tmp_path, home, clients(servers))
    mirror.run(200)
    victims = mirror.random.sample(sorted(servers.addresses), 2)
    mirror.clients = clients(servers, victims)
    servers.kill(*victims)
    mirror.run(200)
    servers.start(*victims)
    mirror.clients = clients(servers)
    mirror.run(100)
