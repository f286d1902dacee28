"""Drives that earlier versions wrote open whole. tests/fixtures/README.md says what they hold."""

import json
import random
from pathlib import Path

import pytest

from local_cluster import run
from nfs_client import MIB
from stocked_cluster import StockedCluster
from tree_listing import list_tree

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


@pytest.mark.parametrize("name", ["format-1"])
def test_stored_drives_open_whole_and_take_new_files(weft, tmp_path, name):
    run("tar", "--extract", "--no-same-owner", "--file", FIXTURES / f"{name}.tar.xz", cwd=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    cluster = StockedCluster(weft, tmp_path / "cluster")
    try:
        cluster.up()
        assert list_tree(*cluster.connect(6)) == manifest
        cluster.await_whole()
        scrub = cluster.json("scrub", "start", "--wait")
        assert scrub["checked_bytes"] > 0 and scrub["repaired_blocks"] == scrub["lost_blocks"] == 0
        check = cluster.json("fs", "check")
        assert check["faults"] == [] and check["counts"]["names"] == len(manifest) - 1

        cluster.kill(1, 2)  # so that the stored parity is decoded
        nfs, root = cluster.connect(3)
        assert list_tree(nfs, root) == manifest
        data = random.randbytes(MIB)
        file = nfs.create(root, "new").handle
        nfs.write(file, 0, data)
        assert nfs.read_all(file) == data
        assert nfs.getattr(file).fileid not in {facts["fileid"] for facts in manifest.values()}
    finally:
        cluster.close()
