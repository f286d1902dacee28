"""A local cluster that holds known files, with what an operator does to its hardware."""

import configparser
import json
import os
import random
import signal
from pathlib import Path
from typing import Any

from local_cluster import Answer, LocalCluster, Result, wait_until
from nfs_client import MIB, Client, mount
from onc_client import TIMEOUT_SECONDS, Connection, auth_sys

BLOCK = 4096
MARK = b"stocked by a test"  # begins every block of every file, so that rot() can find them


class StockedCluster(LocalCluster):
    def __init__(self, weft: Path, directory: Path) -> None:
        super().__init__(weft, directory)
        self.files: dict[str, bytes] = {}
        self.connections: list[Connection] = []

    def close(self) -> None:
        for connection in self.connections:
            connection.close()
        super().close()

    def json(self, *arguments: object) -> Any:
        return json.loads(self.weft(*arguments, "--json").stdout)

    def local(self, verb: str, *arguments: object, status: int = 0) -> Result:
        result = self.weft("local", verb, self.directory, *arguments, status=status)
        self.load_environment()
        return result

    def config(self) -> configparser.ConfigParser:
        config = configparser.ConfigParser()
        config.read(self.directory / "local.conf")
        return config

    @property
    def nodes(self) -> list[int]:
        return list(range(1, len(self.env["WEFT_NFS_URLS"].split()) + 1))

    def address(self, node: int) -> str:
        return self.config()[f"node node{node}"]["address"]

    def port(self, service: str) -> int:
        return self.config().getint("network", f"{service}_port")

    def dial(self, node: int, timeout_seconds: float = TIMEOUT_SECONDS) -> Client:
        """Root's client on the node, which the caller closes."""
        address = self.address(node), self.port("nfs")
        with self.network():
            return Client(Connection(address, timeout_seconds=timeout_seconds), auth_sys(0, 0))

    def connect(self, node: int) -> tuple[Client, bytes]:
        """Root's client on the node, and the root of `default`."""
        nfs = self.dial(node)
        self.connections.append(nfs.connection)
        with self.network(), Connection((self.address(node), self.port("mount"))) as mounter:
            return nfs, mount(mounter, "/default", auth_sys(0, 0))

    def stock(self, mebibytes: int) -> None:
        """Stores that much in eight large files, and some small ones besides."""
        nfs, root = self.connect(1)
        for size in [mebibytes * MIB // 8] * 8 + [1, 700, 5000, 20000, 100000] * 3:
            blocks = (MARK + random.randbytes(BLOCK - len(MARK)) for _ in range(0, size, BLOCK))
            name = f"file{len(self.files)}"
            self.files[name] = content = b"".join(blocks)[:size]
            file = nfs.create(root, name).handle
            for offset in range(0, size, MIB):
                nfs.write(file, offset, content[offset:offset + MIB])

    def verify(self, node: int = 1) -> None:
        nfs, root = self.connect(node)
        for name, content in self.files.items():
            is_equal = nfs.read_all(nfs.lookup(root, name).handle) == content
            assert is_equal, f"{name} differs"

    # ---- Looking

    def node(self, name: str) -> Any:
        return next(node for node in self.json("node", "list")["nodes"] if node["name"] == name)

    def drive_of(self, name: str) -> Any:
        return self.node(name)["drives"][0]

    def listed(self, path: str) -> Any:
        """The row of `weft drive list` with that path."""
        return next(row for row in self.json("drive", "list")["drives"] if row.get("path") == path)

    def await_whole(self, **wanted: object) -> Any:
        return self.await_status(health="healthy", failures_tolerated=2, **wanted)

    def await_state(self, node: int, state: str) -> Answer:
        def matching() -> Any:
            answer = self.health(node)
            return (answer[1] or {}).get("state") == state and answer

        found: Answer = wait_until(matching, f"node {node} to be {state}")
        return found

    # ---- Hardware

    def signal(self, number: int, *nodes: int) -> None:
        for pid in [self.pid(node) for node in nodes]:
            os.kill(pid, number)

    def kill_at_once(self, *nodes: int) -> None:
        """None of them sees another go."""
        self.signal(signal.SIGSTOP, *nodes)
        self.kill(*nodes)

    def blank(self, node: int, drive: int = 1) -> None:
        """Puts a new drive in the bay."""
        self.drive(node, drive).unlink(missing_ok=True)
        with self.drive(node, drive).open("wb") as file:
            file.truncate(256 * MIB)

    def swap(self, first: Path, second: Path) -> None:
        hand = first.rename(self.directory / "hand")
        second.rename(first)
        hand.rename(second)

    def rot(self, node: int) -> int:
        """Spoils each block of the files' data on the node's drive, and returns their number."""
        spoiled = 0
        with self.drive(node).open("r+b", buffering=0) as file:
            content = file.read()
            for offset in range(0, len(content), BLOCK):
                if content.startswith(MARK, offset):
                    file.seek(offset + BLOCK // 2)
                    spoiled += bool(file.write(random.randbytes(16)))
        return spoiled
