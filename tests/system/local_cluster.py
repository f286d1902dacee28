"""A cluster of `weft local up`, for tests. conftest.py has its fixtures."""

import ctypes
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 120
CLONE_NEWNET = 0x40000000

Result = subprocess.CompletedProcess[Any]
Answer = tuple[int, Any]


def clean_environment() -> dict[str, str]:
    """Ours, but without what would point weft at some other cluster."""
    return {
        name: value
        for name, value in os.environ.items()
        if name == "WEFT_VERBOSE" or not name.startswith("WEFT_")
    }


def run(
    *command: object, env: dict[str, str] | None = None, status: int | None = 0, **options: Any
) -> Result:
    """Runs a command, and checks its exit status unless `status` is None."""
    options.setdefault("text", True)
    result = subprocess.run(
        [str(word) for word in command],
        env=env or clean_environment(),
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
        **options,
    )
    assert status in (None, result.returncode), f"{command}: {result.returncode}: {result.stderr}"
    return result


def wait_until(condition: Callable[[], Any], what: object) -> Any:
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def fetch(*curl_arguments: object, prefix: Sequence[str] = ()) -> Answer:
    """The HTTP status and the JSON of an answer, or (0, None) if none came."""
    command = ["curl", "--silent", "--noproxy", "*", "--write-out", "\n%{http_code}"]
    body, _, code = run(*prefix, *command, *curl_arguments, status=None).stdout.rpartition("\n")
    return int(code), json.loads(body) if body else None


def enter_namespace(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


class LocalCluster:
    """Nodes count from 1. With `user`, a number, everything runs as that user."""

    def __init__(self, weft: Path, directory: Path, user: int | None = None) -> None:
        self.binary = weft
        self.directory = Path(directory)
        self.env = clean_environment()
        self.identity: dict[str, Any] = {}
        if user is not None:
            self.identity = {"user": user, "group": user, "extra_groups": []}

    def weft(self, *arguments: object, status: int | None = 0) -> Result:
        return run(self.binary, *arguments, env=self.env, status=status, **self.identity)

    def up(self, *options: object) -> Result:
        result = self.weft("local", "up", self.directory, *options)
        self.load_environment()
        return result

    def load_environment(self) -> None:
        script = 'source "$0" && env --null'
        listing = run("bash", "-c", script, self.directory / "env", **self.identity).stdout
        self.env = dict(line.split("=", 1) for line in listing.split("\0") if line)

    def down(self) -> None:
        self.weft("local", "down", self.directory)

    def kill(self, *nodes: int) -> None:
        for node in nodes:
            self.weft("local", "kill", self.directory, node)

    def start(self, *nodes: int) -> None:
        for node in nodes:
            self.weft("local", "start", self.directory, node)

    def pid(self, node: int) -> int:
        return int((self.directory / f"node{node}" / "pid").read_text())

    def drive(self, node: int, drive: int = 1) -> Path:
        return self.directory / f"node{node}" / f"drive{drive}.img"

    def log(self, node: int) -> str:
        return (self.directory / f"node{node}" / "log").read_text()

    def status(self) -> Any:
        return json.loads(self.weft("status", "--json").stdout)

    def await_status(self, **wanted: object) -> Any:
        """Waits for a status with these members, and returns it."""

        def matching() -> Any:
            status = self.status()
            return wanted.items() <= status.items() and status

        return wait_until(matching, wanted)

    @property
    def prefix(self) -> list[str]:
        """What goes before a client's command, so that it reaches the nodes."""
        return ["ip", "netns", "exec", self.env["WEFT_NETNS"]] if "WEFT_NETNS" in self.env else []

    @contextmanager
    def network(self) -> Iterator[None]:
        """Sockets that this thread makes meanwhile reach the nodes."""
        if "WEFT_NETNS" not in self.env:
            yield
            return
        with (open("/proc/thread-self/ns/net") as home,
              open(f"/run/netns/{self.env['WEFT_NETNS']}") as rack):
            enter_namespace(rack.fileno())
            try:
                yield
            finally:
                enter_namespace(home.fileno())

    def client(self, *command: object, **options: Any) -> Result:
        return run(*self.prefix, *command, env=self.env, **self.identity, **options)

    def health(self, node: int = 1) -> Answer:
        return fetch(self.env["WEFT_HEALTH_URLS"].split()[node - 1], prefix=self.prefix)

    def nfs_url(self, path: str = "", node: int = 1) -> str:
        root, options = self.env["WEFT_NFS_URLS"].split()[node - 1].split("?")
        return f"{root}/{path}?{options}" if path else f"{root}?{options}"

    def write(self, path: str, data: bytes, node: int = 1) -> None:
        """Stores a new file with libnfs."""
        source = self.directory / "upload"
        source.write_bytes(data)
        source.chmod(0o644)
        self.client("nfs-cp", source, self.nfs_url(path, node))

    def read(self, path: str, node: int = 1) -> bytes:
        return bytes(self.client("nfs-cat", self.nfs_url(path, node), text=False).stdout)

    def close(self) -> None:
        """Stops the nodes, prints their last lines for a failed test, and frees the drives."""
        if (self.directory / "local.conf").exists():
            self.down()
        for log in sorted(self.directory.glob("node*/log")):
            print(f"--- {log}", *log.read_text().splitlines()[-15:], sep="\n")
        for drive in self.directory.glob("node*/drive*.img"):
            drive.unlink()
