"""The bridge of a local cluster on lwIP, which has a network namespace of its own."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from local_cluster import LocalCluster

RULES = """
    table bridge cuts {{
        counter dropped {{
        }}
        chain forward {{
            type filter hook forward priority 0
            {}
        }}
    }}
"""


class Switch:
    def __init__(self, cluster: LocalCluster) -> None:
        self.cluster = cluster
        self.dropped_frames = 0

    @contextmanager
    def cut(self, links: Iterable[tuple[int, int]]) -> Iterator[None]:
        """Drops the frames from each first node to its second."""
        rules = (f"iifname port{a} oifname port{b} counter name dropped drop" for a, b in links)
        self._nft("--file", "-", rules=RULES.format("\n".join(rules)))
        yield
        listing = json.loads(self._nft("--json", "list counter bridge cuts dropped"))
        self.dropped_frames += listing["nftables"][-1]["counter"]["packets"]
        self._nft("delete table bridge cuts")

    def _nft(self, *arguments: str, rules: str = "") -> str:
        return str(self.cluster.client("nft", *arguments, input=rules).stdout)
