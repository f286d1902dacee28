"""Growing, shrinking, mending and scrubbing local clusters that hold data."""

import json
import os
import random

import pytest

from local_cluster import wait_until
from nfs_client import MIB, NfsError, refused
from stocked_cluster import StockedCluster


@pytest.fixture
def stocked(weft, tmp_path):
    """Starts a cluster with these options of `weft local up`, and stores files in it."""
    cluster = StockedCluster(weft, tmp_path / "cluster")

    def start(*options, mebibytes=24):
        cluster.up("--drive-size", "256M", *options)
        cluster.stock(mebibytes)
        return cluster

    yield start
    cluster.close()


def used_bytes(drive):
    return drive["raw_bytes"] - drive["raw_free_bytes"]


def voters(status):
    return [node["id"] for node in status["nodes"] if node["voter"]]


def test_a_node_joins_takes_its_share_and_another_leaves(stocked):
    cluster = stocked("--threads", "2", mebibytes=96)
    cluster.local("add-node", "--blank")
    assert "`weft node add node7`" in cluster.health(7)[1]["waiting_for"]
    assert cluster.json("node", "add", "node7")["id"] == 7
    wait_until(lambda: cluster.node("node7")["shards"] > 0, "a shard on the new node")
    wait_until(lambda: used_bytes(cluster.drive_of("node7")) > 8 * MIB, "data on the new node")
    assert cluster.json("node", "add", "NODE7")["id"] == 7
    cluster.verify(node=7)

    assert cluster.json("node", "drain", "node1", "--wait") == {"id": 1, "state": "removed"}
    wait_until(lambda: "restarting" in cluster.log(1), "node 1 to restart")
    code, health = cluster.await_state(1, "removed")
    assert code == 503 and "removed from the cluster" in health["waiting_for"]
    assert cluster.client("nfs-ls", cluster.nfs_url(), status=None).returncode != 0
    status = cluster.await_whole(node_count=6)
    assert len(voters(status)) == 5 and 1 not in voters(status)
    assert "node1" not in cluster.weft("node", "list").stdout
    assert "domains" in cluster.weft("node", "drain", "node2", status=1).stderr
    cluster.kill(2, 3)
    cluster.verify(node=7)


def test_a_drive_is_added_drained_wiped_and_added_again(stocked):
    cluster = stocked()
    cluster.local("add-drive", 2, "--blank")
    blank = cluster.listed("node2/drive2.img")
    assert blank["state"] == "blank" and cluster.drive(2, 2).stat().st_blocks == 0
    assert cluster.json("drive", "add", "node2", blank["serial"])["id"] == 7
    assert cluster.json("drive", "add", "node2", "drive2.img")["id"] == 7

    old = cluster.listed("node2/drive1.img")["serial"]
    refusal = cluster.weft("drive", "wipe", "node2", old, "--force", status=1).stderr
    assert "cluster needs" in refusal
    assert cluster.json("drive", "drain", 2, "--wait") == {"id": 2, "state": "removed"}
    assert cluster.listed("node2/drive1.img")["state"] == "removed"
    assert "weft drive wipe" in cluster.weft("drive", "add", "node2", old, status=1).stderr
    assert "serial" in cluster.weft("drive", "wipe", "node2", "drive1.img", status=1).stderr
    cluster.weft("drive", "wipe", "node2", old)
    assert cluster.listed("node2/drive1.img")["state"] == "blank"

    cluster.kill(2)  # the new drive alone must have the node's identity
    cluster.start(2)
    cluster.await_whole(drive_count=6)
    assert cluster.json("drive", "add", "node2", old)["id"] == 8
    assert old in cluster.weft("drive", "list").stdout
    cluster.kill(3, 4)
    cluster.verify()


def test_a_wiped_voter_rejoins_as_a_new_member(stocked):
    cluster = stocked()
    cluster.kill(2)
    cluster.blank(2)
    cluster.start(2)
    assert "`weft node add node2`" in cluster.health(2)[1]["waiting_for"]
    assert cluster.drive(2).stat().st_blocks == 0
    assert cluster.json("node", "add", "node2")["id"] == 7
    status = cluster.await_whole(node_count=6)
    assert len(voters(status)) == 5 and 2 not in voters(status)
    cluster.kill(3, 4)
    cluster.verify(node=2)


def test_a_scrub_repairs_what_it_can_and_fails_for_the_rest(stocked):
    cluster = stocked()
    assert "No scrub" in cluster.weft("scrub", "status").stdout
    assert cluster.rot(1) > 0 and cluster.rot(4) > 0
    found = cluster.json("scrub", "start", "--wait")
    assert found["repaired_blocks"] > 0 and found["lost_blocks"] == 0
    assert found["checked_bytes"] >= 24 * MIB and not found["running"]
    assert cluster.json("scrub", "status") == found
    assert cluster.json("scrub", "start", "--wait")["repaired_blocks"] == 0
    cluster.verify()

    for node in range(1, 7):
        cluster.rot(node)
    result = cluster.weft("scrub", "start", "--wait", "--json", status=1)
    assert "beyond repair" in result.stderr and json.loads(result.stdout)["lost_blocks"] > 0
    assert "beyond repair" in cluster.weft("status").stdout


def test_commands_refuse_what_would_do_harm_and_say_why(stocked):
    cluster = stocked(mebibytes=1)
    cluster.local("add-drive", 1, "--blank")
    with cluster.drive(1, 2).open("r+b") as drive:
        drive.write(b"XFSB")
    for command, reason in [
        ("drive add node1 drive2.img", "holds an XFS file system"),
        ("drive add node1 drive9.img", "no drive drive9.img"),
        ("drive add node9 drive1.img", "no [node node9]"),
        ("drive replace 1 drive1.img", "drive 1 itself"),
        ("drive replace 99 drive2.img", "no drive 99"),
        ("drive drain 99", "no drive 99"),
        ("drive remove 1", "is the last of node node1"),
        ("node remove node9", "no node node9"),
        ("node remove node1", "domains"),
        ("node add node9", "no [node node9]"),
    ]:
        assert reason in cluster.weft(*command.split(), status=1).stderr, command
    assert "ID" in cluster.weft("drive", "drain", "first", status=2).stderr
    foreign = cluster.listed("node1/drive2.img")
    assert foreign["state"] == "unused" and "XFS" in foreign["description"]
    cluster.weft("drive", "wipe", "node1", foreign["serial"].lower())
    assert cluster.listed("node1/drive2.img")["state"] == "blank"
    cluster.await_whole(drive_count=6)


def test_a_drive_that_moves_to_another_node_brings_its_data_and_no_identity(stocked):
    cluster = stocked("--drives", "2", "--nodes", "7")
    moved = cluster.listed("node1/drive2.img")["id"]
    cluster.local("add-drive", 3, "--blank")
    cluster.kill(1, 2, 3)
    cluster.swap(cluster.drive(2, 1), cluster.drive(2, 2))
    cluster.drive(1, 2).replace(cluster.drive(3, 3))
    cluster.up()
    wait_until(lambda: moved in [d["id"] for d in cluster.node("node3")["drives"]], "the move")
    status = cluster.await_whole(drives_up=14)
    assert [node["id"] for node in status["nodes"]] == list(range(1, 8))
    cluster.verify(node=3)

    # After its next start, the drive alone is enough for node 3, and is of no use as node 1.
    cluster.kill(3)
    cluster.start(3)
    cluster.kill(1, 3)
    cluster.swap(cluster.drive(1, 1), cluster.drive(3, 3))
    assert "belongs to node node3" in cluster.local("start", 1, status=1).stderr
    cluster.swap(cluster.drive(1, 1), cluster.drive(3, 3))
    cluster.drive(3, 1).unlink()
    cluster.drive(3, 2).unlink()
    cluster.up()
    cluster.await_status(nodes_up=7, drives_up=12)
    cluster.verify(node=3)


@pytest.mark.long
def test_a_new_drive_takes_its_share_of_the_data(stocked):
    cluster = stocked(mebibytes=400)
    cluster.local("add-drive", 2, "--blank")
    cluster.weft("drive", "add", "node2", "drive2.img", "--wait")
    old, new = (used_bytes(drive) for drive in cluster.node("node2")["drives"])
    assert new > old / 2
    cluster.verify()


@pytest.mark.long
def test_a_drive_that_turns_up_again_is_used_without_a_command(stocked):
    cluster = stocked("--drives", "2")
    shelf = cluster.directory / "shelf"
    cluster.local("add-drive", 5, "--blank")
    cluster.kill(4)
    cluster.drive(4, 1).rename(shelf)
    cluster.start(4)
    cluster.await_status(failures_tolerated=1, drives_away=1)
    shelf.replace(cluster.drive(5, 3))
    cluster.await_whole(drives_up=12)
    assert len(cluster.node("node5")["drives"]) == 3
    cluster.kill(2, 3)
    cluster.verify()


@pytest.mark.long
@pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")
def test_a_cluster_on_lwip_grows_and_shrinks(new_cluster):
    cluster = new_cluster()
    cluster.up("--drive-size", "256M", "--net", "lwip")
    content = random.randbytes(8 * MIB)
    cluster.write("file", content)
    cluster.weft("local", "add-node", cluster.directory)
    cluster.weft("local", "add-drive", cluster.directory, 7)
    cluster.weft("node", "drain", "node3", "--wait")
    wait_until(lambda: "restarting" in cluster.log(3), "node 3 to restart")
    wait_until(lambda: (cluster.health(3)[1] or {}).get("state") == "removed", "node 3")
    cluster.down()
    cluster.up()
    cluster.await_status(health="healthy", node_count=6, drive_count=7)
    assert cluster.read("file", node=7) == content


@pytest.mark.long
def test_a_failed_drive_is_replaced(stocked):
    cluster = stocked("--drives", "2")
    failed = cluster.listed("node4/drive1.img")["id"]
    cluster.kill(4)
    cluster.drive(4, 1).unlink()
    cluster.start(4)
    cluster.await_status(failures_tolerated=1, drives_away=1)
    assert f"drive {failed} away" in cluster.weft("status").stdout
    assert cluster.health(2)[1]["rebuild"]["grace_seconds_left"] > 0
    assert "weft drive remove" in cluster.weft("drive", "drain", failed, status=1).stderr
    assert "could be checked" in cluster.weft("scrub", "start", "--wait", status=1).stderr

    cluster.blank(4, 1)
    cluster.weft("drive", "replace", failed, "node4/drive1.img", "--wait")
    cluster.await_whole(drive_count=12)
    cluster.kill(2, 3)
    cluster.verify()


@pytest.mark.long
def test_a_dead_node_is_rebuilt_after_its_grace_period_and_can_be_removed(stocked):
    cluster = stocked("--nodes", "7", "--rebuild-grace", "3s", "--failure-timeout", "800ms")
    cluster.kill(2)
    cluster.await_status(failures_tolerated=1, drives_away=1)
    wait_until(lambda: "rebuild: what is away" in cluster.log(1), "the console")
    status = cluster.await_status(failures_tolerated=2, drives_lost=1)
    assert 2 not in voters(status)
    assert "weft node remove" in cluster.weft("node", "drain", "node2", status=1).stderr
    cluster.weft("node", "remove", "node2", "--wait")
    cluster.await_whole(node_count=6)
    cluster.weft("node", "remove", "node2", "--wait")

    # It comes back, learns of its removal, and is then wiped and added anew.
    cluster.local("start", 2)
    cluster.await_state(2, "removed")
    wait_until(lambda: "restarting" in cluster.log(2), "node 2 to restart")
    cluster.await_state(2, "removed")
    assert "weft drive wipe" in cluster.weft("node", "add", "node2", status=1).stderr
    cluster.weft("drive", "wipe", "node2", cluster.listed("node2/drive1.img")["serial"])
    assert cluster.json("node", "add", "node2", "--wait")["id"] == 8
    cluster.await_whole(node_count=7)
    cluster.kill(3, 4)
    cluster.verify(node=2)


@pytest.mark.long
def test_a_drain_can_be_cancelled(stocked):
    cluster = stocked("--nodes", "7", "--drives", "2")
    cluster.kill(7)  # with a node away, there is nowhere to move all of the data
    cluster.await_status(nodes_up=6)
    cluster.weft("node", "drain", "node2")
    assert cluster.node("node2")["leaving"]
    wait_until(lambda: cluster.status()["rebuild"]["stranded_bytes"] > 0, "stranded data")
    assert "cannot move" in cluster.weft("status").stdout
    cluster.weft("node", "drain", "node2", "--cancel")
    cluster.start(7)
    cluster.await_whole(node_count=7)
    assert not cluster.node("node2")["leaving"]
    cluster.verify(node=2)


@pytest.mark.long
def test_a_full_cluster_refuses_writes_stays_readable_and_recovers(stocked):
    cluster = stocked("--drive-size", "128M", mebibytes=8)
    nfs, root = cluster.connect(2)
    block = random.randbytes(MIB)
    usable = cluster.status()["usable_bytes"]

    def fill(name):
        file, size = nfs.create(root, name).handle, 0
        try:
            while size <= usable * 1.5:
                nfs.write(file, size, block)
                size += MIB
        except NfsError as error:
            assert error.status == "NOSPC"
        assert usable * 0.6 < size <= usable * 1.5
        return file, size

    for name in ("first", "second"):
        file, size = fill(name)
        with refused("NOSPC"):
            for extra in range(32):
                nfs.write(file, size + extra * MIB, block)
        assert all(nfs.read(file, offset)[0] == block for offset in range(0, size, MIB))
        cluster.verify()
        nfs.remove(root, name)
        wait_until(lambda: cluster.status()["usable_free_bytes"] > usable * 0.7, "free space")
    cluster.stock(16)
    cluster.verify()
    cluster.await_whole()
