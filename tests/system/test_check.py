"""`weft fs check` on real processes. tests/sim/fs/check_test.c plants the damage."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

MIB = 1 << 20


def check(cluster):
    return json.loads(cluster.weft("fs", "check", "--json").stdout)


def test_a_check_counts_what_is_stored(cluster):
    cluster.write("large", b"x" * (3 * MIB))
    cluster.write("tiny", b"y" * 10)

    result = check(cluster)
    assert (result["fault_count"], result["faults"], result["faults_by_kind"]) == (0, [], {})
    wanted = {"inodes": 3, "directories": 1, "names": 2, "used_bytes": 3 * MIB + 10}
    assert wanted.items() <= result["counts"].items()
    assert result["counts"]["segments"] > 0

    lines = [line.split() for line in cluster.weft("fs", "check").stdout.splitlines()]
    assert ["Names:", "2"] in lines
    assert ["Faults:", "0"] in lines


def test_a_check_passes_while_a_client_writes_and_the_first_node_is_killed(cluster):
    stop = threading.Event()

    def write_files():
        count = 0
        while count < 5 or not stop.is_set():
            cluster.write(f"file{count}", bytes(100_000), node=3)
            count += 1
        return count

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write_files)
        try:
            assert check(cluster)["fault_count"] == 0
            cluster.kill(1)
            assert check(cluster)["fault_count"] == 0
            cluster.start(1)
            assert check(cluster)["fault_count"] == 0
        finally:
            stop.set()
    assert check(cluster)["counts"]["names"] == writing.result()


def test_a_check_of_a_cluster_that_is_down_fails(cluster):
    cluster.down()
    result = cluster.weft("fs", "check", status=1)
    assert result.stdout == ""
    assert "no answer" in result.stderr
