"""Clients that change files while nodes fail, and check each answer against their own record.

Each writer owns two directories, so it knows what they must hold. A call whose answer is lost is
handled in one of two ways:

- A change of names is sent again under its transaction id, through another node, until it is
  answered. It must take effect once.
- A write or truncation stays unknown, and may still land at any later time. Its file then has two
  allowed contents, and takes no more writes. Once the new one has been read, the old one is wrong.
"""

import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from local_cluster import wait_until
from nfs_client import MIB, Client, NfsError, settings
from onc_client import next_xid
from stocked_cluster import StockedCluster

FILES_MAX = 24
FILE_BYTES_MAX = 2 * MIB
PAUSE_SECONDS = 0.03
ANSWER_SECONDS = 2
PATIENCE_SECONDS = 100  # the cluster knows a retransmission for two minutes

Answer = TypeVar("Answer")
Place = tuple[bytes, str]  # a directory's handle, and a name


class Unanswered(Exception):
    """The call may or may not take effect."""


@dataclass
class File:
    handle: bytes
    content: bytes = b""
    unknown: bytes | None = None  # what it holds if an unanswered change has landed
    is_writable: bool = True


class Writer:
    def __init__(self, cluster: StockedCluster, name: str, seed: int, node: int) -> None:
        self.cluster = cluster
        self.random = random.Random(f"{seed} {name}")
        self.names = (f"file{number}" for number in itertools.count())
        self.files: dict[Place, File] = {}
        self.tally: Counter[str] = Counter()
        self.steps = 0
        self.node = node
        self.client: Client | None = None
        nfs, root = cluster.connect(node)
        self.directories = [nfs.mkdir(root, f"{name}{side}").handle for side in "ab"]

    # ---- Calls

    def move_to(self, node: int) -> None:
        if self.client:
            self.client.connection.close()
        self.node, self.client = node, None

    def wander(self) -> None:
        self.move_to(self.random.choice(self.cluster.nodes))

    def once(self, call: Callable[[Client], Answer], xid: int | None = None) -> Answer:
        try:
            self.client = self.client or self.cluster.dial(self.node, ANSWER_SECONDS)
            self.client.xid = xid
            return call(self.client)
        except NfsError as error:
            if error.status != "JUKEBOX":
                raise
        except OSError:
            pass
        self.wander()
        raise Unanswered

    def insist(self, call: Callable[[Client], Answer], xid: int | None = None) -> Answer:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                return self.once(call, xid)
            except Unanswered:
                self.tally["retries"] += 1
                time.sleep(PAUSE_SECONDS)
        raise AssertionError("no node answers")

    def change(self, file: File, content: bytes, call: Callable[[Client], object]) -> None:
        self.insist(lambda nfs: None)  # a refused connection leaves nothing unknown
        try:
            self.once(call)
        except Unanswered:
            file.unknown, file.is_writable = content, False
            self.tally["unknown"] += 1
        else:
            file.content = content
            self.tally["acknowledged"] += 1

    # ---- Steps

    def new_place(self) -> Place:
        return self.random.choice(self.directories), next(self.names)

    def some_place(self) -> Place:
        return self.random.choice(list(self.files))

    def create(self) -> File:
        place = self.new_place()
        self.files[place] = File(self.insist(lambda nfs: nfs.create(*place), next_xid()).handle)
        return self.files[place]

    def remove(self) -> None:
        place = self.some_place()
        self.insist(lambda nfs: nfs.remove(*place), next_xid())
        del self.files[place]

    def rename(self) -> None:
        source = self.some_place()
        target = self.some_place() if self.random.random() < 0.2 else self.new_place()
        self.insist(lambda nfs: nfs.rename(*source, *target), next_xid())
        self.files[target] = self.files.pop(source)

    def writable_file(self) -> File:
        file = self.files[self.some_place()] if self.files else None
        return file if file and file.is_writable else self.create()

    def write(self, size: int) -> None:
        file = self.writable_file()
        offset = self.random.randint(0, min(len(file.content) + 9000, FILE_BYTES_MAX - size))
        data = self.random.randbytes(size)
        content = file.content[:offset].ljust(offset, b"\0") + data + file.content[offset + size:]
        self.change(file, content, lambda nfs: nfs.write(file.handle, offset, data))

    def write_small(self) -> None:
        self.write(self.random.randint(1, self.random.choice([100, 4096, 30000])))

    def write_large(self) -> None:
        self.write(self.random.randint(40000, self.random.choice([200000, 200000, MIB])))

    def truncate(self) -> None:
        file = self.writable_file()
        size = self.random.randint(0, len(file.content))
        self.change(file, file.content[:size],
                    lambda nfs: nfs.setattr(file.handle, settings(size=size)))

    def compare(self, place: Place) -> None:
        file = self.files[place]
        assert self.insist(lambda nfs: nfs.lookup(*place)).handle == file.handle
        found = self.insist(lambda nfs: nfs.read_all(file.handle))
        if file.unknown is not None and found != file.content:
            # The change may have landed between two of the reads.
            found = self.insist(lambda nfs: nfs.read_all(file.handle))
            file.content, file.unknown = file.unknown, None
        if found != file.content:
            same = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1],
                                                      zip(found, file.content)))
            raise AssertionError(f"{place[1]} through node {self.node} has {len(found)} bytes for "
                                 f"{len(file.content)}, and differs from byte {same}")
        self.tally["compared"] += 1

    def step(self) -> None:
        if self.random.random() < 0.1:
            self.wander()
        weights: dict[Callable[[], object], int] = {
            self.create: 3, self.remove: 1, self.rename: 3, self.truncate: 1, self.write_small: 8,
            self.write_large: 3, lambda: self.compare(self.some_place()): 4,
        }
        if not self.files:
            self.create()
        elif len(self.files) > FILES_MAX:
            self.remove()
        else:
            self.random.choices(list(weights), list(weights.values()))[0]()
        self.steps += 1

    def compare_all(self) -> None:
        for directory in self.directories:
            expected = sorted(name for parent, name in self.files if parent == directory)
            assert self.insist(lambda nfs: nfs.names(directory)) == expected
        for place in self.files:
            self.compare(place)


class Writers:
    """A thread for each writer, which runs inside `with`."""

    def __init__(self, cluster: StockedCluster, seed: int, count: int = 4) -> None:
        self.all = [Writer(cluster, f"writer{node}", seed, node) for node in range(1, count + 1)]
        self.stop = threading.Event()
        self.threads: list[threading.Thread] = []
        self.errors: list[Exception] = []

    def __enter__(self) -> "Writers":
        self.stop.clear()
        self.threads = [threading.Thread(target=self._run, args=[writer], daemon=True)
                        for writer in self.all]
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        self.stop.set()
        if failure is None:
            for thread in self.threads:
                thread.join()
            self._raise_errors()

    def _run(self, writer: Writer) -> None:
        try:
            while not self.stop.wait(PAUSE_SECONDS):
                writer.step()
        except Exception as error:
            self.errors.append(error)

    def _raise_errors(self) -> None:
        if self.errors:
            raise self.errors[0]

    def await_steps(self, count: int = 2) -> None:
        """Waits until every writer has finished that many more."""
        goals = [writer.steps + count for writer in self.all]

        def reached() -> bool:
            self._raise_errors()
            return all(writer.steps >= goal for writer, goal in zip(self.all, goals))

        wait_until(reached, "the writers to go on")

    def compare_all(self, node: int) -> None:
        for writer in self.all:
            writer.move_to(node)
            writer.compare_all()

    def tally(self) -> Counter[str]:
        return sum((writer.tally for writer in self.all), Counter())
