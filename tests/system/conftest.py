"""Fixtures for the tests that run real processes."""

from pathlib import Path

import pytest

from local_cluster import LocalCluster

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def weft():
    """The path of the binary under test."""
    binary = ROOT / "build" / "weft"
    if not binary.is_file():
        pytest.fail(f"{binary} is missing; run make")
    return binary


@pytest.fixture
def new_cluster(weft, tmp_path):
    """Makes local clusters that are not up yet, and stops them after the test."""
    made = []

    def make(directory=None, binary=weft, user=None):
        made.append(LocalCluster(binary, directory or tmp_path / f"cluster{len(made)}", user))
        return made[-1]

    yield make
    for cluster in made:
        cluster.close()


@pytest.fixture
def cluster(new_cluster):
    """A six-node local cluster that serves, for this test alone."""
    made = new_cluster()
    made.up("--drive-size", "1G")
    return made
