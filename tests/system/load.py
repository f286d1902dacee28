"""Runs `weft-load`, the load generator in tests/bench/load/. Its usage explains the options."""

import subprocess
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

from local_cluster import wait_until
from stocked_cluster import StockedCluster

Target = tuple[int, bytes]  # a node, and the handle of a file or directory


class Sample(NamedTuple):
    at: float  # as time.monotonic()
    calls: int
    longest_seconds: float


class Load:
    """Starts at once. It is stopped at the end of a `with`, where it must not have failed."""

    def __init__(self, cluster: StockedCluster, verb: str, targets: Iterable[Target],
                 *options: object) -> None:
        command = [cluster.binary.with_name("weft-load"), "-p", cluster.port("nfs"), *options, verb]
        command += [f"{cluster.address(node)}:{handle.hex()}" for node, handle in targets]
        self.process = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE)
        self.samples: list[Sample] = []
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for at, calls, longest in (map(int, line.split()) for line in lines):
                self.samples.append(Sample(at / 1e9, calls, longest / 1e9))

    def __enter__(self) -> "Load":
        return self

    def __exit__(self, *details: object) -> None:
        status = self.process.poll()
        self.process.kill()
        self.process.wait()
        self.reader.join()
        assert not status, "weft-load failed"

    def finish(self) -> float:
        """Waits for a load that has a count, and returns its calls a second."""
        with self:
            self.process.wait()
        return self.samples[-1].calls / (self.samples[-1].at - self.samples[0].at)

    def between(self, start: float, end: float) -> list[Sample]:
        wait_until(lambda: self.process.poll() or self.samples and self.samples[-1].at >= end,
                   "the load's report")
        return [sample for sample in self.samples if start <= sample.at <= end]

    def rate(self, start: float, end: float) -> float:
        """In calls a second."""
        samples = self.between(start, end)
        return (samples[-1].calls - samples[0].calls) / (samples[-1].at - samples[0].at)

    def rate_over(self, seconds: float) -> float:
        start = time.monotonic()
        time.sleep(seconds)
        return self.rate(start, start + seconds)
