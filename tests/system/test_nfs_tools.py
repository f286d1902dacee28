"""Other people's clients: libnfs, with the URL that `weft local up` gives."""

import random

import pytest

from local_cluster import run
from nfs_client import MIB

pytest_plugins = ["nfs_cluster"]


@pytest.mark.parametrize("size", [0, 1, 5 * MIB + 123])
def test_libnfs_stores_lists_and_reads_a_file(servers, tmp_path, size):
    data = random.Random(size).randbytes(size)
    (tmp_path / "in").write_bytes(data)
    url = servers.nfs_url(f"file-{size}")
    run("nfs-cp", tmp_path / "in", url)
    assert run("nfs-cat", url, text=False).stdout == data
    run("nfs-cp", url, tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data
    lines = run("nfs-ls", servers.nfs_url()).stdout.splitlines()
    assert [str(size), f"file-{size}"] in [line.split()[-2:] for line in lines]
    assert "NFS3ERR_EXIST" in run("nfs-cp", tmp_path / "in", url, status=None).stderr


def test_libnfs_lists_a_tree_from_a_subdirectory(servers, nfs, home, home_name):
    directory = nfs.mkdir(home, "d").handle
    names = [f"name-{index}" for index in range(300)]
    for name in names:
        nfs.create(directory, name)
    lines = run("nfs-ls", "-R", servers.nfs_url(home_name)).stdout.splitlines()
    assert sorted(line.split()[-1] for line in lines) == sorted(["d", *(f"d/{n}" for n in names)])
