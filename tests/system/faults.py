"""The faults of test_chaos.py. Each lasts for a `with`, and gives the nodes that must serve on."""

import random
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ContextManager

from stocked_cluster import StockedCluster
from switch import Switch

PARITY_PIECES = 2


class Faults:
    def __init__(self, cluster: StockedCluster, seed: int, switch: Switch | None) -> None:
        self.cluster = cluster
        self.random = random.Random(seed)
        self.switch = switch

    def _split(self, count: int | None = None) -> tuple[list[int], list[int]]:
        """Victims, by default up to m, and the rest. One time in three the leader is a victim."""
        nodes = self.random.sample(self.cluster.nodes, len(self.cluster.nodes))
        if self.random.random() < 1 / 3:
            leader: str | None = self.cluster.status()["leader"]
            nodes.sort(key=lambda node: f"node{node}" != leader)
        count = count or self.random.randint(1, PARITY_PIECES)
        print("  victims:", nodes[:count])
        return nodes[:count], nodes[count:]

    def _cut(self, links: list[tuple[int, int]], both_ways: bool = True) -> ContextManager[None]:
        assert self.switch
        return self.switch.cut(links + [(b, a) for a, b in links if both_ways])

    @contextmanager
    def _killed(self, nodes: list[int]) -> Iterator[None]:
        self.cluster.kill_at_once(*nodes)
        yield
        self.cluster.up()

    @contextmanager
    def _paused(self, nodes: list[int]) -> Iterator[None]:
        self.cluster.signal(signal.SIGSTOP, *nodes)
        try:
            yield
        finally:
            self.cluster.signal(signal.SIGCONT, *nodes)

    @contextmanager
    def kill(self) -> Iterator[list[int]]:
        victims, rest = self._split()
        with self._killed(victims):
            yield rest

    @contextmanager
    def pause(self) -> Iterator[list[int]]:
        victims, rest = self._split()
        with self._paused(victims):
            yield rest

    @contextmanager
    def kill_and_pause(self) -> Iterator[list[int]]:
        victims, rest = self._split(2)
        with self._killed(victims[:1]), self._paused(victims[1:]):
            yield rest

    @contextmanager
    def kill_all(self) -> Iterator[list[int]]:
        with self._killed(self.cluster.nodes):
            yield []

    @contextmanager
    def partition(self) -> Iterator[list[int]]:
        victims, rest = self._split()
        with self._cut([(victim, other) for victim in victims for other in rest]):
            yield rest

    @contextmanager
    def one_way_partition(self) -> Iterator[list[int]]:
        victims, rest = self._split()
        sources, targets = self.random.sample([victims, rest], 2)
        with self._cut([(a, b) for a in sources for b in targets], both_ways=False):
            yield rest

    @contextmanager
    def partial_partition(self) -> Iterator[list[int]]:
        (victim, *peers), rest = self._split(self.random.randint(2, 3))
        with self._cut([(victim, peer) for peer in peers]):
            yield rest
