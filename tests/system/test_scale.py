"""Many files, in a tree that is far larger than the caches. `pytest -s` shows the figures.

WEFT_SCALE_FILES is their number, and WEFT_SCALE_MEMORY_MIB each node's budget.
"""

import os
import re
import time
from pathlib import Path

import pytest

from load import Load
from nfs_client import MIB
from stocked_cluster import StockedCluster

FILES = int(os.environ.get("WEFT_SCALE_FILES", 10_000_000))
MEMORY_MIB = int(os.environ.get("WEFT_SCALE_MEMORY_MIB", 64))
NODES = 6
DIRECTORIES = 20
SHARES = [0.01, 0.1, 0.3, 1]  # of the files, at which all nodes are killed and restarted

# A file's inode, entry and cookie, by docs/format/shard.md. The tree's own overhead comes on top.
RECORD_BYTES_PER_FILE = 270
CACHE_BYTES = NODES * MEMORY_MIB * MIB // 2


def kernel_figure(cluster, node, file, name):
    text = Path(f"/proc/{cluster.pid(node)}/{file}").read_text()
    return int(re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)[1])


def peak_resident_mib(cluster):
    return max(kernel_figure(cluster, node, "status", "VmHWM") for node in cluster.nodes) / 1024


@pytest.fixture
def servers(weft, tmp_path):
    cluster = StockedCluster(weft, tmp_path / "cluster")
    yield cluster
    cluster.close()


@pytest.mark.long
def test_memory_stays_within_the_budget_as_files_are_added(servers):
    servers.up("--nodes", NODES, "--memory", f"{MEMORY_MIB}M")
    nfs, root = servers.connect(1)
    targets = [(1 + number % NODES, nfs.mkdir(root, f"directory{number}").handle)
               for number in range(DIRECTORIES)]
    made, peaks = 0, []
    print("\n     files  creates/s  peak MiB  restart s  lookups/s  stored MiB")
    for each in (int(FILES * share) // DIRECTORIES for share in SHARES):
        creates = Load(servers, "create", targets, "-d", 64, "-f", made, "-n", each - made).finish()
        made = each
        peaks.append(peak_resident_mib(servers))

        servers.kill_at_once(*servers.nodes)
        began = time.monotonic()
        servers.up()
        Load(servers, "lookup", targets, "-f", made - 1, "-n", 1).finish()
        restart_seconds = time.monotonic() - began

        sample = min(made, 5000)
        lookups = Load(servers, "lookup", targets, "-d", 16, "-s", made // sample,
                       "-n", sample).finish()
        peaks.append(peak_resident_mib(servers))
        status = servers.status()
        stored_mib = (status["usable_bytes"] - status["usable_free_bytes"]) / MIB
        print(f"{made * DIRECTORIES:10} {creates:10.0f} {max(peaks[-2:]):9.1f} "
              f"{restart_seconds:10.2f} {lookups:10.0f} {stored_mib:11.0f}", flush=True)

    multiple = FILES * RECORD_BYTES_PER_FILE / CACHE_BYTES
    print(f"The records alone are {multiple:.1f} times the caches.")
    assert max(peaks) <= MEMORY_MIB
