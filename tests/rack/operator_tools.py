"""The operator's side of a rack: its config, and the `weft` commands."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import network
from processes import PATIENCE_SECONDS, Daemon, RackError, run

NODE_NUMBERS = range(1, 7)
EXPORT = "/default"

Status = dict[str, Any]


def node_name(number: int) -> str:
    return f"node{number}"


def node_address(number: int) -> str:
    return f"{network.SUBNET}.{10 + number}"


def node_mac(number: int) -> str:
    return f"02:77:00:00:00:{number:02x}"


def node_serial(number: int) -> str:
    return f"WEFT{number:04}"


def config_text(failure_timeout_seconds: int = 1, boot: str = "") -> str:
    nodes = "".join(f"[node {node_name(number)}]\n"
                    f"address = {node_address(number)}\n"
                    f"mac = {node_mac(number)}\n"
                    f"serial = {node_serial(number)}\n\n" for number in NODE_NUMBERS)
    return f"""[cluster]
name = rack
stripe = 4+2
failure_timeout = {failure_timeout_seconds} s

[network]
subnet = {network.SUBNET}.0/24
mtu = {network.MTU}

[boot]
server_interface = {network.BRIDGE}
server_address = {network.SERVER_ADDRESS}
{boot}

{nodes}[export default]
clients = {network.SUBNET}.0/24
squash = none
"""


@dataclass
class Operator:
    weft: Path
    folder: Path

    @property
    def config(self) -> Path:
        return self.folder / "rack.conf"

    @property
    def credential(self) -> Path:
        return self.folder / "credential"

    @property
    def image(self) -> Path:
        return self.folder / "image"

    def build_image(self, config: str, *options: str | Path) -> str:
        self.config.write_text(config)
        return run([self.weft, "image", "build", self.config, "-o", self.image,
                    "--credential", self.credential, *options])

    def serve_image(self) -> Daemon:
        server = Daemon([self.weft, "image", "serve", self.image], self.folder / "serve.log")
        server.wait_for("TFTP root is")
        return server

    def command(self, *words: str) -> str:
        return run([self.weft, *words, "--config", self.config, "--credential", self.credential])

    def wait_for_status(self, wanted: str, holds: Callable[[Status], bool]) -> Status:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                last = self.command("status", "--json")
                status: Status = json.loads(last)
                if holds(status):
                    return status
            except RackError as error:
                last = str(error)
            if time.monotonic() > deadline:
                raise RackError(f"the cluster did not become {wanted}:\n{last}")
            time.sleep(1)

    def wait_for_health(self, health: str, failures_tolerated: int) -> Status:
        return self.wait_for_status(
            f"{health}, tolerating {failures_tolerated} failures",
            lambda status: (status["health"], status["failures_tolerated"]) ==
            (health, failures_tolerated))
