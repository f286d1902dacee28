"""Broken links between real nodes on lwIP, in the local cluster's own network namespace."""

import os

import pytest

from local_cluster import wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")

DATA = os.urandom(3 << 20)


@pytest.fixture
def rack(new_cluster):
    cluster = new_cluster()
    cluster.up("--net", "lwip", "--drive-size", "512M")
    cluster.await_status(health="healthy")
    cluster.write("before", DATA)
    return cluster


def await_exclusion(cluster, words):
    """Returns the one node that is down for this reason."""

    def excluded():
        status = cluster.status()
        down = [node["name"] for node in status["nodes"] if not node["up"]]
        return status["health"] == "degraded" and words in status["waiting_for"] and down

    (name,) = wait_until(excluded, words)
    return name


def test_a_switch_port_with_a_small_mtu_is_named_and_its_node_kept_out(rack):
    # A veth passes offloaded sends whatever its MTU, so they are cut into frames first.
    rack.client("ip", "link", "set", "node3", "gso_max_segs", "1")
    rack.client("ip", "link", "set", "port3", "mtu", "1500")
    assert await_exclusion(rack, "check the MTU") == "node3"
    assert rack.read("before", node=2) == DATA
    rack.write("during", DATA[::-1], node=4)

    rack.client("ip", "link", "set", "port3", "mtu", "9000")
    rack.await_status(health="healthy")
    assert rack.read("during", node=3) == DATA[::-1]


def test_one_of_two_nodes_that_cannot_reach_each_other_is_kept_out(rack):
    ends = [node for node in (2, 3, 4) if f"node{node}" != rack.status()["leader"]][:2]
    for node in ends:
        rack.client("bridge", "link", "set", "dev", f"port{node}", "isolated", "on")
    out = await_exclusion(rack, "cannot reach each other")
    (other,) = (node for node in ends if f"node{node}" != out)
    assert rack.read("before", node=other) == DATA
    rack.write("during", DATA[::-1], node=other)

    rack.client("bridge", "link", "set", "dev", f"port{other}", "isolated", "off")
    rack.await_status(health="healthy")
    assert rack.read("during", node=ends[0]) == DATA[::-1]
