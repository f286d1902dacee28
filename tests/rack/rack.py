"""PXE-boots six QEMU machines, stores files on them over NFS, and cuts their power."""

import argparse
import shutil
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import network
from client import Client
from machine import Drive, Machine, kvm_works
from operator_tools import (EXPORT, NODE_NUMBERS, Operator, config_text, node_address, node_mac,
                            node_name, node_serial)
from processes import ROOT, RackError
from workload import Batch

FULL_TREE_FILES_MIN = 2000
CRASH_SIGNS = ["Kernel panic", "internal error", "segfault"]


def make_nodes(folder: Path) -> dict[int, Machine]:
    nodes = {number: Machine(node_name(number), folder, [node_mac(number)], node_serial(number),
                             [Drive()]) for number in NODE_NUMBERS}
    nodes[1].processors = 4
    nodes[1].drives = [Drive(), Drive(sector_bytes=4096)]
    nodes[2].drives = [Drive(sector_bytes=4096)]
    return nodes


class Rack:
    def __init__(self, weft: Path, folder: Path, short: bool) -> None:
        self.began = time.monotonic()
        self.operator = Operator(weft, folder)
        self.nodes = make_nodes(folder)
        self.client = Client(folder)
        self.gateway = 0  # the node that the client has mounted
        self.first = Batch.prepare(folder, "first", *((25, 16) if short else (1, 256)))
        self.second = Batch.prepare(folder, "second", *((100, 4) if short else (10, 64)))
        if not short and self.first.file_count < FULL_TREE_FILES_MIN:
            raise RackError(f"the source tree has only {self.first.file_count} files")

    def say(self, text: str) -> None:
        print(f"[{time.monotonic() - self.began:4.0f} s] {text}", flush=True)

    def run(self) -> None:
        with ExitStack() as stack:
            stack.enter_context(network.private_network())
            self.build_image()
            stack.callback(self.operator.serve_image().stop)
            for machine in [*self.nodes.values(), self.client.machine]:
                stack.callback(machine.power_off)

            self.boot_nodes()
            self.create_cluster()
            self.store(self.first)
            self.lose_two_nodes()
            self.compare(self.first)
            self.store(self.second)
            self.compare(self.second)
            self.lose_all_power()
            self.compare(self.first)
            self.compare(self.second)
            self.check_no_crash()
        self.say("The rack passed.")

    def build_image(self) -> None:
        self.say("The machines run on KVM." if kvm_works() else
                 "KVM does not work here, so the machines are emulated, and slow.")
        # Seven emulated machines on a few cores keep each other waiting for seconds.
        self.say(self.operator.build_image(config_text(2 if kvm_works() else 5)).strip())

    def boot_nodes(self) -> None:
        self.say("PXE-booting six machines.")
        for node in self.nodes.values():
            node.power_on()
        for node in self.nodes.values():
            threads = node.console.wait_for(r"of cluster rack, at \S+, with (\d+) thread")[1]
            self.say(f"{node.name} is up (threads: {threads}, drives: {len(node.drives)}).")

    def create_cluster(self) -> None:
        self.client.power_on()
        self.say("Running `weft cluster create`.")
        self.operator.command("cluster", "create")
        leader = self.wait_for_health("healthy", 2)
        # node1 has several cores, so it makes the most telling gateway.
        self.mount(1 if leader != 1 else 2)

    def wait_for_health(self, health: str, failures_tolerated: int) -> int:
        """Returns the Raft leader's number."""
        leader = self.operator.wait_for_health(health, failures_tolerated)["leader"]
        self.say(f"The cluster is {health}, and tolerates {failures_tolerated} more failures. "
                 f"{leader} leads.")
        return next(number for number, node in self.nodes.items() if node.name == leader)

    def mount(self, gateway: int) -> None:
        if self.gateway:
            self.client.unmount()
        self.gateway = gateway
        self.client.mount(node_address(gateway), EXPORT)
        self.say(f"The client's kernel has mounted {EXPORT} from {node_name(gateway)}.")

    def store(self, batch: Batch) -> None:
        self.say(f"Writing {batch}.")
        batch.store(self.client)

    def compare(self, batch: Batch) -> None:
        batch.compare(self.client)
        self.say(f"With the client's caches dropped, {batch} compare equal.")

    def lose_two_nodes(self) -> None:
        leader = self.wait_for_health("healthy", 2)
        if leader == self.gateway:
            self.mount(1 if leader != 1 else 2)
        other = max(set(NODE_NUMBERS) - {leader, self.gateway})
        self.say(f"Cutting the power of {node_name(leader)}, which leads, and {node_name(other)}.")
        for number in leader, other:
            self.nodes[number].power_off()
        self.wait_for_health("degraded", 0)

    def lose_all_power(self) -> None:
        self.say("Cutting the power of all nodes. The client keeps its mount.")
        for node in self.nodes.values():
            node.power_off()
        self.boot_nodes()
        self.wait_for_health("healthy", 2)

    def check_no_crash(self) -> None:
        """A node that crashes comes back by itself, which could pass unseen."""
        for node in self.nodes.values():
            for line in node.console.log.read_text(errors="replace").splitlines():
                if any(sign in line for sign in CRASH_SIGNS):
                    raise RackError(f"{node.name} crashed: {line}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="take every step, with fewer files")
    parser.add_argument("--weft", type=Path, default=ROOT / "build/weft", help="the binary")
    parser.add_argument("--folder", type=Path, help="a new folder for the logs and drives; by "
                        "default build/rack, which is emptied first")
    arguments = parser.parse_args()
    folder = (arguments.folder or ROOT / "build/rack").resolve()
    if arguments.folder is None and folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)

    try:
        Rack(arguments.weft.resolve(), folder, arguments.short).run()
    except RackError as error:
        print(f"The rack failed: {error}\nThe drives are kept, beside the logs:",
              *sorted(folder.glob("*.log")), sep="\n    ", file=sys.stderr)
        return 1
    for pattern in "*.img", "*.tar", "*.bin":
        for path in folder.glob(pattern):
            path.unlink()
    return 0


if __name__ == "__main__":
    sys.exit(main())
