"""Real nodes are killed, paused, cut off and overwritten, under clients that check every byte.

WEFT_CHAOS_SEED picks the faults and the clients' calls, and WEFT_CHAOS_ROUNDS the length of the
long run. The timing of processes is not replayed.
"""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from drive_image import BLOCK, MIB, DriveImage
from faults import Faults
from local_cluster import wait_until
from stocked_cluster import StockedCluster
from switch import Switch
from writers import Writer, Writers

SEED = int(os.environ.get("WEFT_CHAOS_SEED", 1))
ROUNDS = int(os.environ.get("WEFT_CHAOS_ROUNDS", 200))
FAILURE_TIMEOUT_MS = 300
SIGNALS = [Faults.kill, Faults.pause, Faults.kill_and_pause, Faults.kill_all]
PARTITIONS = [Faults.partition, Faults.one_way_partition, Faults.partial_partition]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")


@pytest.fixture
def start(weft, tmp_path):
    """Starts a cluster that rebuilds soon, if it has nodes to spare."""
    cluster = StockedCluster(weft, tmp_path / "cluster")

    def start(nodes, *options, drive_size="512M"):
        cluster.up("--nodes", nodes, "--drive-size", drive_size, "--rebuild-grace", "1s",
                   "--failure-timeout", f"{FAILURE_TIMEOUT_MS}ms", *options)
        return cluster

    yield start
    cluster.close()


def scrub(cluster):
    """Returns the number of blocks repaired."""
    result = cluster.json("scrub", "start", "--wait")
    assert result["lost_blocks"] == 0 and result["checked_bytes"] > 0
    return result["repaired_blocks"]


def assert_sound(cluster):
    assert scrub(cluster) == 0
    assert cluster.json("fs", "check")["faults"] == []


def run_rounds(cluster, kinds, switch=None):
    faults = Faults(cluster, SEED, switch)
    chance = random.Random(SEED)
    witness = Writer(cluster, "witness", SEED, node=1)
    with Writers(cluster, SEED) as writers:
        writers.await_steps(15)
        for number, kind in enumerate(kinds, 1):
            print(time.strftime("%T"), f"round {number}: {kind.__name__}")
            with kind(faults) as serving:
                # Most faults last until others have taken over. The rest end at any point of that.
                if serving and (number <= len(SIGNALS) or chance.random() < 0.6):
                    witness.move_to(chance.choice(serving))
                    witness.write_large()
                    witness.compare_all()
                    witness.remove()
                time.sleep(chance.uniform(0, 3 * FAILURE_TIMEOUT_MS / 1000))
            writers.await_steps()
    print(dict(writers.tally()))
    assert writers.tally()["acknowledged"] > len(kinds)
    cluster.await_whole()
    writers.compare_all(node=chance.choice(cluster.nodes))
    assert_sound(cluster)


def run_rounds_on_lwip(cluster, kinds):
    switch = Switch(cluster)
    run_rounds(cluster, kinds, switch)
    assert switch.dropped_frames > 0


def test_killing_and_pausing_nodes_loses_nothing(start):
    run_rounds(start(7), SIGNALS)


@needs_root
def test_partitions_lose_nothing(start):
    run_rounds_on_lwip(start(7, "--net", "lwip"), PARTITIONS)


@pytest.mark.long
def test_many_rounds_of_killing_and_pausing_lose_nothing(start):
    run_rounds(start(7), random.Random(SEED).choices(SIGNALS, k=ROUNDS))


@needs_root
@pytest.mark.long
def test_many_rounds_of_all_faults_on_lwip_lose_nothing(start):
    kinds = random.Random(SEED).choices(SIGNALS + PARTITIONS, k=ROUNDS)
    run_rounds_on_lwip(start(7, "--net", "lwip"), kinds)


def test_with_three_nodes_down_calls_wait_and_resume_on_their_return(start):
    cluster = start(6)
    cluster.stock(4)
    nfs, root = cluster.connect(1)
    file = nfs.create(root, "late").handle
    data = random.randbytes(MIB)
    with Writers(cluster, SEED) as writers, ThreadPoolExecutor() as pool:
        writers.await_steps(10)
        cluster.kill_at_once(4, 5, 6)
        calls = [pool.submit(nfs.write, file, 0, data), pool.submit(cluster.verify)]

        def names_the_missing():
            status = cluster.status()
            return status["health"] == "unavailable" and all(
                f"node{node}" in status["waiting_for"] for node in (4, 5, 6))

        wait_until(names_the_missing, "the status to name the missing nodes")
        assert cluster.health(1)[0] == 503
        assert not wait(calls, timeout=5 * FAILURE_TIMEOUT_MS / 1000).done
        cluster.up()
        for call in calls:
            call.result()
        writers.await_steps()
    assert nfs.read_all(file) == data
    cluster.await_whole()
    writers.compare_all(node=5)
    assert_sound(cluster)


# ---- Random bytes over drives. Each function gives the places to overwrite.


def everything(drive, chance):
    return [range(drive.size)]


def all_but_one_zone(drive, chance):
    return drive.partition_tables + drive.slot_areas + chance.sample(drive.zones, 2)


def tables_and_chunks(drive, chance):
    return drive.copies("fences") + drive.copies("slots") + drive.slot_areas


def scattered(drive, chance):
    """Unaligned runs of bytes near the start of each chunk and zone, where they are in use."""
    starts = [chunk.place.start for chunk in drive.chunks()]
    starts += [zone.start for zone in chance.sample(drive.zones, 2)]
    starts = [start + chance.randrange(chance.choice([64, 16 * BLOCK])) for start in starts]
    return [range(start, start + chance.randint(1, 8 * BLOCK)) for start in starts]


def overwrite(cluster, nodes, choose_places, chance):
    for drive in [DriveImage(cluster.drive(node)) for node in nodes]:
        with drive.path.open("r+b", buffering=0) as file:
            for place in choose_places(drive, chance):
                # A large flush would hold up the node's own I/O, until the drive counts as hung.
                for offset in place[::MIB]:
                    file.seek(offset)
                    file.write(chance.randbytes(min(MIB, place.stop - offset)))
                    os.fdatasync(file.fileno())


def stock(cluster):
    """Leaves data in stripes, in the tree and in the journals."""
    cluster.stock(6)
    cluster.down()
    cluster.up()
    cluster.await_whole()
    with Writers(cluster, SEED) as writers:
        writers.await_steps(30)
    return writers


def compare(cluster, writers, node):
    cluster.verify(node)
    writers.compare_all(node)


@pytest.mark.parametrize("is_running, places", [
    (True, everything),
    (False, tables_and_chunks),
    pytest.param(True, scattered, marks=pytest.mark.long),
    pytest.param(False, scattered, marks=pytest.mark.long),
    pytest.param(False, all_but_one_zone, marks=pytest.mark.long),
])
def test_random_bytes_on_two_nodes_are_never_served_and_are_repaired(start, is_running, places):
    cluster = start(6, drive_size="64M")
    writers = stock(cluster)
    chance = random.Random(SEED)
    nodes = chance.sample(cluster.nodes, 6)
    damaged, others = nodes[:2], nodes[2:4]

    if not is_running:
        cluster.down()
    overwrite(cluster, damaged, places, chance)
    cluster.up()
    compare(cluster, writers, damaged[0])
    cluster.await_whole()
    scrub(cluster)
    cluster.await_whole()
    assert_sound(cluster)

    # From here on the damaged nodes have only their drives, and every block of those is needed.
    cluster.kill_at_once(*damaged, *others)
    cluster.start(*damaged)
    compare(cluster, writers, damaged[1])


@pytest.mark.long
def test_two_stopped_nodes_with_nothing_left_are_rebuilt_on_the_others(start):
    cluster = start(8, drive_size="128M")
    writers = stock(cluster)
    cluster.kill_at_once(1, 2)
    overwrite(cluster, [1, 2], everything, random.Random(SEED))
    cluster.start(1, 2)
    assert cluster.health(1)[0] == cluster.health(2)[0] == 503
    compare(cluster, writers, node=3)

    def is_rebuilt():
        status = cluster.status()
        voters = [node for node in status["nodes"] if node["voter"] and node["up"]]
        return status["drives_lost"] == status["failures_tolerated"] == 2 and len(voters) == 5

    wait_until(is_rebuilt, "the rebuild")
    assert_sound(cluster)
    cluster.kill_at_once(3, 4)
    compare(cluster, writers, node=5)
