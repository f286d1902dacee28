"""A cluster of `weft local up`, for tests. conftest.py has its fixtures."""

import json
import os
import subprocess
import time
from pathlib import Path

TIMEOUT_SECONDS = 120


def clean_environment():
    """Ours, but without what would point weft at some other cluster, or curl at a proxy."""
    return {
        name: value
        for name, value in os.environ.items()
        if name == "WEFT_VERBOSE" or not (name.startswith("WEFT_") or name.lower().endswith("proxy"))
    }


def run(*command, env=None, status=0, **options):
    """Runs a command, and checks its exit status unless `status` is None."""
    result = subprocess.run(
        [str(word) for word in command],
        env=env or clean_environment(),
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
        **{"text": True, **options},
    )
    assert status in (None, result.returncode), f"{command}: {result.returncode}: {result.stderr}"
    return result


def wait_until(condition, what):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def fetch(*curl_arguments, prefix=()):
    """The HTTP status and the JSON of an answer, or (0, None) if none came."""
    command = ["curl", "--silent", "--write-out", "\n%{http_code}", *curl_arguments]
    body, _, code = run(*prefix, *command, status=None).stdout.rpartition("\n")
    return int(code), json.loads(body) if body else None


class LocalCluster:
    """Nodes count from 1. With `user`, a number, everything runs as that user."""

    def __init__(self, weft, directory, user=None):
        self.binary = weft
        self.directory = Path(directory)
        self.env = clean_environment()
        self.identity = {} if user is None else {"user": user, "group": user, "extra_groups": []}

    def weft(self, *arguments, status=0):
        return run(self.binary, *arguments, env=self.env, status=status, **self.identity)

    def up(self, *options):
        result = self.weft("local", "up", self.directory, *options)
        script = 'source "$0" && env --null'
        listing = run("bash", "-c", script, self.directory / "env", **self.identity).stdout
        self.env = dict(line.split("=", 1) for line in listing.split("\0") if line)
        return result

    def down(self):
        self.weft("local", "down", self.directory)

    def kill(self, *nodes):
        for node in nodes:
            self.weft("local", "kill", self.directory, node)

    def start(self, *nodes):
        for node in nodes:
            self.weft("local", "start", self.directory, node)

    def pid(self, node):
        return int((self.directory / f"node{node}" / "pid").read_text())

    def drive(self, node, drive=1):
        return self.directory / f"node{node}" / f"drive{drive}.img"

    def log(self, node):
        return (self.directory / f"node{node}" / "log").read_text()

    def status(self):
        return json.loads(self.weft("status", "--json").stdout)

    def await_status(self, **wanted):
        """Waits for a status with these members, and returns it."""

        def matching():
            status = self.status()
            return wanted.items() <= status.items() and status

        return wait_until(matching, wanted)

    @property
    def prefix(self):
        """What goes before a client's command, so that it reaches the nodes."""
        return ["ip", "netns", "exec", self.env["WEFT_NETNS"]] if "WEFT_NETNS" in self.env else []

    def client(self, *command, **options):
        return run(*self.prefix, *command, env=self.env, **self.identity, **options)

    def health(self, node=1):
        return fetch(self.env["WEFT_HEALTH_URLS"].split()[node - 1], prefix=self.prefix)

    def nfs_url(self, path="", node=1):
        root, options = self.env["WEFT_NFS_URLS"].split()[node - 1].split("?")
        return f"{root}/{path}?{options}" if path else f"{root}?{options}"

    def write(self, path, data, node=1):
        """Stores a new file with libnfs."""
        source = self.directory / "upload"
        source.write_bytes(data)
        source.chmod(0o644)
        self.client("nfs-cp", source, self.nfs_url(path, node))

    def read(self, path, node=1):
        return self.client("nfs-cat", self.nfs_url(path, node), text=False).stdout

    def close(self):
        """Stops the nodes, prints the ends of their logs for a failed test, and frees the drives."""
        if (self.directory / "local.conf").exists():
            self.down()
        for log in sorted(self.directory.glob("node*/log")):
            print(f"--- {log}", *log.read_text().splitlines()[-15:], sep="\n")
        for drive in self.directory.glob("node*/drive*.img"):
            drive.unlink()
