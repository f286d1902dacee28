"""Measures what clients notice of a node's failure, and how fast its data is rebuilt."""

import argparse
import json
import mmap
import signal
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from load import Load, Target
from local_cluster import wait_until
from nfs_client import MIB
from stocked_cluster import StockedCluster

MADV_POPULATE_WRITE = 23
NODES = 7
DATA_PIECES = 4
FILES = 8
FILE_MIB = 256
STALL_WATCH_SECONDS = 3
BASELINE_SECONDS = 2
REBUILD_WATCH_SECONDS = 4

# The verb and options of weft-load, for each of FILES connections.
WORKLOADS: dict[str, tuple[str, list[object]]] = {
    "1 MiB writes": ("write", ["-b", MIB, "-d", 4, "-w", 32 * MIB]),
    "1 MiB reads": ("read", ["-b", MIB, "-d", 4, "-w", FILE_MIB * MIB]),
    "4 KiB writes": ("write", ["-r", "-d", 8, "-w", 32 * MIB]),
    "4 KiB reads": ("read", ["-r", "-d", 8, "-w", FILE_MIB * MIB]),
}


class Rack(StockedCluster):
    def new_files(self, prefix: str, nodes: list[int]) -> list[Target]:
        nfs, root = self.connect(nodes[0])
        return [(nodes[number % len(nodes)], nfs.create(root, f"{prefix}{number}").handle)
                for number in range(FILES)]

    def fill(self, files: list[Target], mebibytes: int) -> float:
        """Writes that much to each, and returns MiB a second."""
        return Load(self, "write", files, "-b", MIB, "-d", 4, "-n", mebibytes).finish()

    def warm(self) -> None:
        """Gives the drive files all their pages, whose first touch costs more than the I/O."""
        for node in self.nodes:
            with self.drive(node).open("r+b") as file, mmap.mmap(file.fileno(), 0) as pages:
                pages.madvise(MADV_POPULATE_WRITE)

    def pick(self, is_leader: bool) -> tuple[int, list[int]]:
        """A node that owns a shard, if any of its kind does, and the other nodes."""
        status = self.status()
        kind = [node for node in status["nodes"] if (node["name"] == status["leader"]) == is_leader]
        victim = max(kind, key=lambda node: (node["shards"], node["voter"]))["id"]
        return victim, [node for node in self.nodes if node != victim]

    def glance(self, node: int) -> Any:
        """A node's health, without the cost of starting a process."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(self.env["WEFT_HEALTH_URLS"].split()[node - 1]) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as unavailable:
            return json.load(unavailable)

    def rebuild(self, victim: int, witness: int, seconds: float) -> tuple[float, float]:
        """Kills the node. Returns when its rebuild began, and when it ended or time was up."""
        self.kill(victim)
        wait_until(lambda: self.glance(witness)["drives_lost"] > 0, "the rebuild to begin")
        began = time.monotonic()

        def is_over() -> bool:
            is_whole = self.glance(witness)["failures_tolerated"] == 2
            return bool(is_whole or time.monotonic() > began + seconds)

        wait_until(is_over, "the rebuild to end")
        return began, time.monotonic()


@contextmanager
def new_rack(options: argparse.Namespace, *settings: object,
             drive_size: str = "1536M") -> Iterator[Rack]:
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        rack = Rack(options.weft.resolve(), Path(directory, "cluster"))
        try:
            rack.up("--nodes", NODES, "--drive-size", drive_size, *settings)
            rack.await_whole()
            yield rack
        finally:
            rack.down()


def measure_stall(rack: Rack, is_leader: bool, number: int) -> float:
    victim, others = rack.pick(is_leader)
    large, small = (rack.new_files(size, others) for size in ("large", "small"))
    rack.fill(large, 4)
    with (Load(rack, "write", large, "-b", MIB // 4, "-w", 4 * MIB) as large_writes,
          Load(rack, "write", small, "-r", "-w", MIB) as small_writes,
          Load(rack, "read", large, "-r", "-w", 4 * MIB) as reads):
        time.sleep(0.5)
        began = time.monotonic()
        rack.signal(number, victim)
        time.sleep(STALL_WATCH_SECONDS)
        # A call that still waits has not been counted, so each file must answer afterwards.
        rack.fill(large + small, 1)
        ended = time.monotonic() + 0.2
        stall = max(sample.longest_seconds for load in (large_writes, small_writes, reads)
                    for sample in load.between(began, ended))
    return stall


def measure_stalls(options: argparse.Namespace) -> None:
    for role in ("follower", "leader"):
        for number in (signal.SIGKILL, signal.SIGSTOP):
            with new_rack(options) as rack:
                stall = measure_stall(rack, role == "leader", number)
            print(f"Longest call after {number.name} of a {role}: {stall:.2f} s")


def measure_idle_rebuild(options: argparse.Namespace) -> None:
    with new_rack(options, "--rebuild-grace", "1s", drive_size="896M") as rack:
        rack.warm()
        victim, others = rack.pick(is_leader=False)
        write_rate = rack.fill(rack.new_files("stock", rack.nodes), FILE_MIB)
        time.sleep(1)
        began, ended = rack.rebuild(victim, others[0], seconds=100)
        rebuilt_mib = rack.glance(others[0])["rebuild"]["done_bytes"] / MIB
    piece_rate = rebuilt_mib / (ended - began)
    print(f"Sequential writes: {write_rate:.0f} MiB/s")
    print(f"Idle rebuild: {rebuilt_mib:.0f} MiB of pieces in {ended - began:.2f} s")
    for what, factor in (("pieces rebuilt", 1), ("user data protected again", DATA_PIECES)):
        rate = piece_rate * factor
        print(f"  {what}: {rate:.0f} MiB/s, {rate / write_rate:.2f} times the write speed")


def measure_shares(options: argparse.Namespace) -> None:
    for name, (verb, load_options) in WORKLOADS.items():
        with new_rack(options, "--rebuild-grace", "1s") as rack:
            victim, others = rack.pick(is_leader=False)
            files = rack.new_files("stock", others)
            rack.fill(files, FILE_MIB)
            if verb == "write":
                files = rack.new_files("scratch", others)
            with Load(rack, verb, files, *load_options) as load:
                time.sleep(1)
                before = load.rate_over(BASELINE_SECONDS)
                began, ended = rack.rebuild(victim, others[0], REBUILD_WATCH_SECONDS)
                rebuilt_mib = rack.glance(others[0])["rebuild"]["done_bytes"] / MIB
                during = load.rate(began, ended)
        print(f"{name}: {before:.0f}/s, and {during:.0f}/s in a rebuild: {during / before:.0%}")
        print(f"  which made {rebuilt_mib:.0f} MiB of pieces in {ended - began:.1f} s")


PARTS = {"stall": measure_stalls, "idle": measure_idle_rebuild, "share": measure_shares}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft", type=Path, help="the binary, which has weft-load beside it")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--directory", default="/dev/shm", help="for up to 11 GiB of drive files")
    options = parser.parse_args()
    for part in options.only or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
