"""Nodes of `weft node run` on loopback, which stand for machines that have just booted."""

import json
import random
import select
import socket
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from local_cluster import Answer, Result, clean_environment, fetch, run, wait_until

NODES = range(1, 6)
DRIVE_BYTES = 64 << 20
PORTS = ["rpc", "admin", "health", "nfs", "mount", "portmap", "relay"]


class HostedRack:
    """Five nodes with two drives each, and a credential."""

    def __init__(self, weft: Path, directory: Path) -> None:
        self.binary = weft
        self.directory = directory
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        chance = random.SystemRandom()
        self.network = f"127.{chance.randint(1, 254)}.{chance.randint(0, 255)}"
        first_port = chance.randint(10000, 32000)
        self.ports = {name: first_port + index for index, name in enumerate(PORTS)}
        self.config = self.write_config("rack.conf", self.ports["admin"])
        self.credential = self.make_credential("credential")
        for node in NODES:
            self.wipe(node)

    def write_config(self, name: str, admin_port: int) -> Path:
        ports = {**self.ports, "admin": admin_port}
        lines = ["[cluster]", "name = test", "stripe = 3+2", "threads = 1", "memory = 64M"]
        lines += ["[network]", f"subnet = {self.network}.0/24"]
        lines += [f"{port}_port = {ports[port]}" for port in PORTS if port != "relay"]
        for node in NODES:
            lines += [f"[node n{node}]", f"address = {self.address(node)}"]
            lines += [f"drives = {node}a.img, {node}b.img"]
        path = self.directory / name
        path.write_text("\n".join(lines))
        return path

    def make_credential(self, name: str) -> Path:
        path = self.directory / name
        run(self.binary, "credential", "create", "--config", self.config, "--credential", path)
        return path

    def address(self, node: int) -> str:
        return f"{self.network}.{node}"

    def drives(self, *nodes: int) -> list[Path]:
        return [self.directory / f"{node}{bay}.img" for node in nodes or NODES for bay in "ab"]

    def wipe(self, node: int) -> None:
        for path in self.drives(node):
            with path.open("wb") as drive:
                drive.truncate(DRIVE_BYTES)

    def fingerprint(self, *nodes: int) -> list[tuple[int, int]]:
        """Changes with any write to the nodes' drives."""
        return [(path.stat().st_mtime_ns, path.stat().st_blocks) for path in self.drives(*nodes)]

    def boot(self, *nodes: int, credential: Path | None = None) -> None:
        """Returns once the nodes have looked at their drives."""
        authority = (credential or self.credential) / "authority.crt"
        for node in nodes or NODES:
            command = [str(self.binary), "node", "run", f"n{node}", "--config", str(self.config)]
            with (self.directory / f"{node}.console").open("ab") as console:
                self.processes[node] = subprocess.Popen(
                    [*command, "--authority", authority], stdout=console, env=clean_environment()
                )
        for node in nodes or NODES:
            wait_until(lambda: self.state(node) not in (None, "starting"), f"node {node}")

    def power_off(self, *nodes: int) -> None:
        processes = [self.processes.pop(node) for node in nodes or list(self.processes)]
        for process in processes:
            process.kill()
        for process in processes:
            process.wait()

    def console(self, node: int) -> str:
        return (self.directory / f"{node}.console").read_text()

    def health(self, node: int, path: str = "/health", *curl_arguments: object) -> Answer:
        return fetch(f"http://{self.address(node)}:{self.ports['health']}{path}", *curl_arguments)

    def state(self, node: int) -> Any:
        return (self.health(node)[1] or {}).get("state")

    def admin(self, node: int, path: str, *curl_arguments: object) -> Answer:
        return fetch(f"https://{self.address(node)}:{self.ports['admin']}{path}", *curl_arguments)

    def command(
        self, *words: str, config: Path | None = None, credential: Path | None = None
    ) -> list[object]:
        target = ["--config", config or self.config, "--credential", credential or self.credential]
        return [self.binary, *words, *target]

    def create(self, status: int = 0, **target: Path) -> Result:
        return run(*self.command("cluster", "create", **target), status=status)

    def status(self) -> Any:
        return json.loads(run(*self.command("status", "--json")).stdout)

    def close(self) -> None:
        self.power_off()
        for console in sorted(self.directory.glob("*.console")):
            print(f"--- {console}", *console.read_text().splitlines()[-10:], sep="\n")
        for drive in self.drives():
            drive.unlink(missing_ok=True)


class FailingLink:
    """Relays `budget` connections to the rack's admin ports, and drops all later ones.

    `config` is the rack's, but with the relay as its admin port.
    """

    def __init__(self, rack: HostedRack, budget: int, nodes: Sequence[int] = NODES) -> None:
        self.rack = rack
        self.budget = budget
        self.config = rack.write_config("relayed.conf", rack.ports["relay"])
        self.listeners = [
            socket.create_server((rack.address(node), rack.ports["relay"])) for node in nodes
        ]
        self.is_open = True
        self.acceptor = threading.Thread(target=self.accept)

    def __enter__(self) -> "FailingLink":
        self.acceptor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.is_open = False
        self.acceptor.join()
        for listener in self.listeners:
            listener.close()

    def accept(self) -> None:
        while self.is_open:
            for listener in select.select(self.listeners, [], [], 0.02)[0]:
                near = listener.accept()[0]
                self.budget -= 1
                if self.budget < 0:
                    near.close()
                else:
                    threading.Thread(target=self.relay, args=[near], daemon=True).start()

    def relay(self, near: socket.socket) -> None:
        address = (near.getsockname()[0], self.rack.ports["admin"])
        with near, socket.create_connection(address) as far:
            try:
                while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                    (far if source is near else near).sendall(data)
            except ConnectionError:
                pass
