"""Child processes that cannot outlive the rack, and waiting for what they write."""

import re
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BOOT_FILES = ROOT / "build/deps/boot/lib"
PATIENCE_SECONDS = 300  # only a failure takes this long
POLL_SECONDS = 0.1

Command = Sequence[str | Path]


class RackError(Exception):
    """A step did not do what it should."""


def run(command: Command, cwd: Path | None = None, text_in: str = "") -> str:
    """Returns the command's standard output."""
    words = " ".join(map(str, command))
    try:
        result = subprocess.run(command, cwd=cwd, input=text_in, capture_output=True, text=True,
                                timeout=PATIENCE_SECONDS)
    except subprocess.TimeoutExpired as expired:
        raise RackError(f"`{words}` did not end:\n{expired.stderr!r}") from None
    if result.returncode != 0:
        raise RackError(f"`{words}` ended with {result.returncode}:\n"
                        f"{result.stdout}{result.stderr}")
    return result.stdout


class Daemon:
    """A process whose output is appended to a log."""

    def __init__(self, command: Command, log: Path) -> None:
        self.log = log
        with log.open("ab") as output:
            self._start = output.tell()
            self.process = subprocess.Popen(["setpriv", "--pdeathsig=KILL", *command],
                                            stdin=subprocess.PIPE, stdout=output, stderr=output)

    def output(self) -> str:
        return self.log.read_bytes()[self._start:].decode(errors="replace").replace("\r", "")

    def send(self, line: str) -> None:
        assert self.process.stdin is not None
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def wait_for(self, pattern: str, seconds: float = PATIENCE_SECONDS) -> re.Match[str]:
        deadline = time.monotonic() + seconds
        while True:
            has_ended = self.process.poll() is not None
            output = self.output()
            if found := re.search(pattern, output):
                return found
            if has_ended or time.monotonic() > deadline:
                cause = "ended" if has_ended else f"ran for {seconds} s"
                tail = "\n".join(output.splitlines()[-20:])
                raise RackError(f"{self.log.stem} {cause} without saying {pattern!r}:\n{tail}")
            time.sleep(POLL_SECONDS)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def stop(self) -> None:
        self._end(signal.SIGTERM)

    def _end(self, how: signal.Signals) -> None:
        if self.process.returncode is None:
            self.process.send_signal(how)
            self.process.communicate()
