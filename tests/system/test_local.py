"""`weft local`, `weft status` and the health endpoint."""

import os
import random
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from local_cluster import fetch, run, wait_until

DATA = random.Random(1).randbytes(3 * 1024 * 1024 + 17)
SMALL = ["--drive-size", "512M"]
NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def is_running(pid):
    try:
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize(
    "options",
    [
        "--threads 1",
        "--threads 4 --drives 2",
        pytest.param("--net lwip", marks=needs_root),
        pytest.param("--net lwip --threads 4", marks=needs_root),
    ],
)
def test_data_outlasts_kills_and_restarts(new_cluster, options):
    cluster = new_cluster()
    assert cluster.up(*SMALL, *options.split()).stderr.count("warning") == 0
    cluster.await_status(health="healthy", failures_tolerated=2)
    cluster.write("before", DATA)

    cluster.kill(1, 4)
    status = cluster.await_status(health="degraded", failures_tolerated=0, nodes_up=4)
    assert [node["name"] for node in status["nodes"] if not node["up"]] == ["node1", "node4"]
    assert cluster.read("before", node=2) == DATA
    cluster.write("during", DATA[::-1], node=3)

    cluster.start(1, 4)
    assert cluster.read("during", node=4) == DATA[::-1]
    cluster.await_status(nodes_up=6)

    pids = [cluster.pid(node) for node in range(1, 7)]
    environment = (cluster.directory / "env").read_text()
    cluster.down()
    assert not any(map(is_running, pids))
    cluster.weft("status", status=1)

    cluster.up()
    assert (cluster.directory / "env").read_text() == environment
    assert cluster.read("before", node=6) == DATA
    assert cluster.read("during") == DATA[::-1]


def test_the_directory_is_as_documented(new_cluster, tmp_path):
    cluster = new_cluster(tmp_path / "it's $a `dir`" / "x y")
    cluster.up("--stripe", "2+2", "--nodes", "5", "--drives", "2", "--drive-size", "256 MiB")
    assert (cluster.directory / "env").stat().st_mode & 0o777 == 0o600
    assert cluster.drive(5, 2).stat().st_size == 256 << 20
    pattern = r"nfs://127\.[\d.]+/default\?nfsport=\d+&mountport=\d+"
    assert re.fullmatch(pattern, cluster.env["WEFT_NFS_URL"])
    assert cluster.env["WEFT_NFS_URL"] == cluster.nfs_url(node=1)
    assert fetch(cluster.env["WEFT_HEALTH_URL"])[1]["node"] == "node1"
    status = cluster.status()
    assert (status["data_pieces"], status["node_count"], status["drive_count"]) == (2, 5, 10)
    text = cluster.weft("status").stdout
    assert "Health:      healthy" in text and "5 of 5 nodes, 10 of 10 drives" in text


def test_commands_can_be_repeated(cluster):
    pids = [cluster.pid(node) for node in range(1, 7)]
    cluster.up("--drive-size", "1 GiB", "--nodes", "6")
    cluster.start(2)
    assert [cluster.pid(node) for node in range(1, 7)] == pids
    refusal = cluster.weft("local", "up", cluster.directory, "--nodes", "8", status=1)
    assert "another --nodes" in refusal.stderr
    assert "no node 7" in cluster.weft("local", "kill", cluster.directory, 7, status=2).stderr
    cluster.kill(2, 2)
    cluster.up()
    assert is_running(cluster.pid(2)) and cluster.pid(1) == pids[0]
    cluster.down()
    cluster.down()


def test_clusters_run_side_by_side(new_cluster):
    clusters = [new_cluster(), new_cluster()]
    for index, cluster in enumerate(clusters):
        cluster.up(*SMALL)
        cluster.write("name", bytes([index]))
    assert clusters[0].read("name") == b"\0"
    clusters[0].down()
    assert clusters[1].read("name") == b"\1"


def test_two_ups_at_once_make_one_cluster(new_cluster, weft):
    cluster = new_cluster()
    ups = [subprocess.Popen([weft, "local", "up", cluster.directory, *SMALL]) for _ in range(2)]
    assert [up.wait() for up in ups] == [0, 0]
    assert cluster.log(1).count("node node1 of cluster") == 1


@needs_root
def test_it_needs_no_root_but_for_lwip(new_cluster, weft):
    home = Path(tempfile.mkdtemp(prefix="weft-test-"))
    os.chown(home, NOBODY, NOBODY)
    cluster = new_cluster(home / "cluster", binary=shutil.copy(weft, home), user=NOBODY)
    try:
        refusal = cluster.weft("local", "up", cluster.directory, "--net", "lwip", status=1)
        assert "needs root" in refusal.stderr
        cluster.up(*SMALL)
        assert Path(f"/proc/{cluster.pid(1)}").stat().st_uid == NOBODY
        cluster.write("mine", DATA)
        assert cluster.read("mine", node=3) == DATA
    finally:
        cluster.close()
        shutil.rmtree(home)


@needs_root
def test_the_namespace_comes_and_goes_with_the_cluster(new_cluster, weft):
    cluster = new_cluster()
    cluster.up(*SMALL, "--net", "lwip")
    namespace = Path("/run/netns") / cluster.env["WEFT_NETNS"]
    assert "healthy" in cluster.client(weft, "status").stdout
    assert cluster.health(6)[0] == 200
    assert namespace.exists()
    cluster.down()
    assert not namespace.exists()


def test_a_pid_that_was_used_again_is_left_alone(cluster):
    cluster.kill(3)
    with subprocess.Popen(["sleep", "600"]) as bystander:
        try:
            (cluster.directory / "node3" / "pid").write_text(f"{bystander.pid}\n")
            cluster.kill(3)
            cluster.down()
            cluster.up()
            assert bystander.poll() is None
            assert cluster.pid(3) != bystander.pid
        finally:
            bystander.kill()


def test_health_and_status_follow_the_failures(cluster):
    healthy = {"health": "healthy", "failures_tolerated": 2, "waiting_for": None}
    code, health = cluster.health(6)
    assert code == 200 and health["rebuild"]["left_bytes"] == 0
    assert {**healthy, "node": "node6", "state": "running"}.items() <= health.items()

    os.kill(cluster.pid(1), signal.SIGSTOP)  # it takes connections, and never answers
    status = cluster.await_status(health="degraded", failures_tolerated=1)
    assert "node1" in status["waiting_for"]
    assert cluster.health(6)[0] == 200

    cluster.kill(1, 2, 3)
    cluster.await_status(health="unavailable", failures_tolerated=0, leader=None)
    wait_until(lambda: cluster.health(6)[0] == 503, "503")
    wait_until(lambda: "health unavailable" in cluster.log(6).rpartition("node6 at")[2], "console")
    assert "Waiting for: " in cluster.weft("status").stdout

    cluster.kill(4)
    assert "does not serve" in cluster.weft("local", "start", cluster.directory, 1).stderr
    cluster.start(2, 3, 4)
    cluster.await_status(**healthy)


def test_lost_drives_are_reported_and_never_made_anew(cluster):
    cluster.write("kept", DATA)
    cluster.down()
    cluster.drive(2).unlink()
    assert "drive1.img" in cluster.up().stderr
    assert not cluster.drive(2).exists()
    assert cluster.read("kept") == DATA
    cluster.await_status(health="degraded")

    cluster.down()
    for node in (3, 4):
        cluster.drive(node).rename(cluster.directory / f"away{node}")
    assert "3 nodes cannot run" in cluster.weft("local", "up", cluster.directory, status=1).stderr
    assert not any(is_running(cluster.pid(node)) for node in range(1, 7))
    for node in (3, 4):
        (cluster.directory / f"away{node}").rename(cluster.drive(node))
    cluster.up()
    assert cluster.read("kept") == DATA


def test_a_port_that_is_taken_is_named(cluster):
    cluster.kill(1)
    url = urlsplit(cluster.env["WEFT_HEALTH_URL"])

    def take_port():
        try:
            return socket.create_server((url.hostname, url.port))
        except OSError:  # the killed node's socket outlives it for a moment
            return None

    with wait_until(take_port, "the port"):
        failure = cluster.weft("local", "start", cluster.directory, 1, status=1)
    assert f"cannot listen on {url.netloc}" in failure.stderr


def test_a_directory_with_other_files_of_our_names_is_refused(weft, tmp_path):
    (tmp_path / "env").write_text("mine")
    assert "choose another directory" in run(weft, "local", "up", tmp_path, status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
