"""Who may form and command a cluster, and which drives it may take."""

import json
import re
import shutil
import subprocess
import time

import pytest

from hosted_rack import NODES, FailingLink, HostedRack
from local_cluster import run, wait_until


@pytest.fixture
def rack(weft, tmp_path):
    made = HostedRack(weft, tmp_path)
    yield made
    made.close()


def as_operator(credential):
    return ["--cert", credential / "operator.crt", "--key", credential / "operator.key"]


def await_healthy(rack):
    wait_until(lambda: rack.status()["health"] == "healthy", "a healthy cluster")


def test_booting_changes_nothing_and_says_what_it_waits_for(rack):
    before = rack.fingerprint()
    rack.boot()
    code, health = rack.health(3)
    assert (code, health["state"], health["waiting_for"]) == (
        503,
        "unclaimed",
        "`weft cluster create`, or `weft node add n3` if the cluster exists",
    )
    assert rack.status()["health"] == "unavailable"
    wait_until(lambda: "waiting for `weft cluster create`" in rack.console(3), "the console")
    assert f"n3 at {rack.address(3)}" in rack.console(3)
    assert re.search(r"3b.img \(64 MiB, serial \w+\) is blank", rack.console(3))
    assert rack.fingerprint() == before


def test_creation_happens_once_and_nodes_then_rejoin_by_themselves(rack):
    rack.boot()
    progress = rack.create().stderr
    assert [rack.health(node)[0] for node in NODES] == [200] * len(NODES)
    key = progress.partition("n2: ")[2].partition("key ")[2].split()[0]
    assert f"key {key}" in rack.console(2)
    assert "already exists" in rack.create(status=1).stderr

    rack.power_off()
    first, second = rack.drives(1)  # drives are known by their labels, not their bays
    first.rename(rack.directory / "hand")
    second.rename(first)
    (rack.directory / "hand").rename(second)
    rack.boot()
    await_healthy(rack)
    assert "already exists" in rack.create(status=1).stderr


def test_only_health_answers_without_the_operators_certificate(rack):
    other = rack.make_credential("other")
    rack.boot()
    for is_created in (False, True):
        for path in ("/api/v1/status", "/api/v1/node"):
            assert rack.health(1, path)[0] == 403
            assert rack.admin(1, path, "--insecure")[0] == 0
            assert rack.admin(1, path, "--insecure", *as_operator(other))[0] == 0
            assert rack.admin(1, path, "--insecure", *as_operator(rack.credential))[0] == 200
        for path in ("node/claim", "node/start", "node/remove", "drive/wipe", "scrub/start"):
            assert rack.health(1, f"/api/v1/{path}", "--data", "{}")[0] == 403
        assert "credential" in rack.create(status=1, credential=other).stderr
        assert "credential" in run(*rack.command("status", credential=other), status=1).stderr
        if not is_created:
            assert [rack.state(node) for node in NODES] == ["unclaimed"] * len(NODES)
            rack.create()
    verified = ["--cacert", rack.credential / "authority.crt", *as_operator(rack.credential)]
    assert rack.admin(2, "/api/v1/status", *verified)[1]["node"] == "n2"


def test_another_certificate_of_the_same_authority_is_not_the_operators(rack, tmp_path):
    key, certificate = tmp_path / "other.key", tmp_path / "other.crt"
    run(
        *"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc".split(),
        *["-subj", "/CN=operator", "-keyout", key, "-out", certificate],
        *["-CA", rack.credential / "authority.crt", "-CAkey", rack.credential / "authority.key"],
    )
    rack.boot(1)
    assert rack.admin(1, "/api/v1/node", "-k", "--cert", certificate, "--key", key)[0] == 403


def test_bad_requests_are_refused_with_a_reason(rack):
    rack.boot(1)
    operator = ["--insecure", *as_operator(rack.credential)]
    for path, body, expected, reason in [
        ("/api/v1/node/claim", "[", 400, "not a JSON object"),
        ("/api/v1/node/claim", "{}", 400, "certificate"),
        ("/api/v1/node/start", '{"cluster_id": 7}', 400, "cluster_id"),
        ("/api/v1/node/start", '{"cluster_id": "AAAAAAAAAAAAAAAAAAAAAA=="}', 409, "not claimed"),
        ("/api/v1/node/admit", '{"name": "n1"}', 503, "waiting for"),
        ("/api/v1/drive/add", '{"drive": "1a.img"}', 503, "waiting for"),
        ("/api/v1/drive/wipe", "{}", 404, "no drive"),
        ("/api/v1/node", "{}", 405, "method"),
        ("/api/v1/nothing", "{}", 404, "nothing at this path"),
    ]:
        code, answer = rack.admin(1, path, *operator, "--data", body)
        assert code == expected and reason in answer["error"]
    assert rack.state(1) == "unclaimed"


def test_a_key_that_others_can_read_is_refused(rack):
    (rack.credential / "authority.key").chmod(0o644)
    assert "chmod 600" in rack.create(status=1).stderr


def test_creation_changes_nothing_until_every_node_is_there_and_blank(rack):
    used, lost = rack.drives(2)[1], rack.drives(4)[0]
    run("/sbin/mkfs.ext4", "-q", used)
    lost.unlink()
    rack.boot(1, 2, 3, 4)
    before = rack.fingerprint(1, 2, 3, 5)
    refusal = rack.create(status=1).stderr
    assert f"n2 at {rack.address(2)}: drive {used} is not blank" in refusal
    assert str(lost) in refusal
    assert f"n5 at {rack.address(5)}: no answer" in refusal
    assert "3 of 5 nodes cannot take part; nothing was changed" in refusal
    assert "is not blank" in rack.health(2)[1]["waiting_for"]
    assert rack.fingerprint(1, 2, 3, 5) == before

    rack.power_off(4)
    rack.wipe(4)
    rack.wipe(2)  # under the running node, which looks again
    with subprocess.Popen(rack.command("cluster", "create", "--wait", "2min")) as creation:
        rack.boot(4, 5)
    assert creation.returncode == 0


def test_a_wiped_node_starts_no_second_cluster_and_is_not_taken_back(rack):
    rack.boot()
    rack.create()
    rack.power_off()
    for node in (1, 2, 3, 4):
        rack.wipe(node)
    rack.boot(1, 2, 3, 4)
    before = rack.fingerprint(1, 2, 3, 4)
    assert "cannot take part" in rack.create(status=1).stderr
    rack.boot(5)
    assert "a cluster already exists on n5" in rack.create(status=1).stderr
    assert rack.fingerprint(1, 2, 3, 4) == before


def test_drives_of_another_credential_or_node_are_left_alone(rack):
    rack.boot()
    rack.create()
    rack.power_off()
    before = rack.fingerprint()
    other = rack.make_credential("other")
    rack.boot(credential=other)
    assert rack.state(1) == "stuck"
    assert "another credential" in rack.create(status=1, credential=other).stderr
    assert rack.fingerprint() == before

    rack.power_off()
    for own, neighbours in zip(rack.drives(1), rack.drives(2)):
        neighbours.replace(own)
    shutil.copy(*rack.drives(3))
    rack.boot(1, 3)
    assert "belongs to node n2" in rack.health(1)[1]["waiting_for"]
    assert "the same label" in rack.health(3)[1]["waiting_for"]


def test_a_member_rejoins_without_touching_a_foreign_drive(rack):
    rack.boot()
    rack.create()
    rack.power_off(2)
    foreign = rack.drives(2)[0]
    with foreign.open("wb") as drive:
        drive.truncate(64 << 20)
    run("/sbin/mkfs.ext4", "-q", foreign)
    content = foreign.read_bytes()
    rack.boot(2)
    wanted = {"health": "degraded", "nodes_up": 5, "drives_up": 9}
    wait_until(lambda: wanted.items() <= rack.status().items(), wanted)
    assert foreign.read_bytes() == content


def test_a_node_with_another_address_than_the_maps_does_not_start(rack):
    rack.boot()
    rack.create()
    rack.power_off(1)
    moved = rack.config.read_text().replace(f"rpc_port = {rack.ports['rpc']}", "rpc_port = 9999")
    rack.config.write_text(moved)
    rack.boot(1)
    assert rack.state(1) == "stuck"
    assert "the cluster knows this node at" in rack.health(1)[1]["waiting_for"]


# Creation makes three rounds of connections: to look, to claim and to start.
@pytest.mark.parametrize(
    "connections, states",
    [
        (6, {"claimed": 1, "unclaimed": 4}),
        (8, {"claimed": 3, "unclaimed": 2}),
        (10, {"claimed": 5}),
        (11, {"running": 1, "claimed": 4}),
        (14, {"running": 4, "claimed": 1}),
    ],
)
@pytest.mark.parametrize("reboot", [False, True])
def test_an_interrupted_creation_resumes(rack, connections, states, reboot):
    rack.boot()
    with FailingLink(rack, connections) as link:
        assert "again to resume" in rack.create(status=1, config=link.config).stderr
    if reboot:
        rack.power_off()
        rack.boot()
    found = [rack.state(node) for node in NODES]
    assert {state: found.count(state) for state in found} == states
    rack.create()
    await_healthy(rack)


def test_creation_resumes_with_the_hardware_that_is_there_then(rack):
    rack.boot()
    with FailingLink(rack, 8) as link:
        rack.create(status=1, config=link.config)
    rack.power_off()
    rack.config.write_text(rack.config.read_text().replace("threads = 1", "threads = 2"))
    rack.boot()
    rack.create()
    assert rack.status()["shard_count"] == 10


def test_creation_resumes_after_power_cuts_at_ever_later_moments(rack):
    delay_seconds = 0.02
    rack.boot()
    while not all(rack.state(node) == "running" for node in NODES):
        assert delay_seconds < 60
        with subprocess.Popen(rack.command("cluster", "create")) as creation:
            time.sleep(delay_seconds)
            rack.power_off()
            creation.kill()
        rack.boot()
        delay_seconds *= 1.15
    await_healthy(rack)


def test_two_operators_at_once_make_one_cluster(rack):
    rack.boot()
    creations = [subprocess.Popen(rack.command("cluster", "create")) for _ in range(2)]
    assert 0 in [creation.wait() for creation in creations]
    await_healthy(rack)


@pytest.mark.long
def test_an_addition_resumes_after_ever_later_interruptions(rack):
    rack.boot()
    rack.create()
    rack.power_off(5)
    rack.wipe(5)
    rack.boot(5)
    resumed_from = set()
    for connections in range(3, 50):
        with FailingLink(rack, connections, nodes=[1, 5]) as link:
            result = run(*rack.command("node", "add", "n5", config=link.config), status=None)
        if "again to resume" in result.stderr:
            rack.power_off(5)
            rack.boot(5)
            resumed_from.add(rack.state(5))
        if "claimed" in resumed_from or rack.state(5) == "running":
            break
    assert resumed_from
    run(*rack.command("node", "add", "n5"))
    await_healthy(rack)
    wait_until(lambda: rack.status()["node_count"] == 5, "the former members to be removed")
    assert rack.status()["nodes"][4]["id"] > 5


def test_a_drive_of_a_cluster_that_does_not_answer_is_wiped_only_by_force(rack):
    rack.boot()
    rack.create()
    rack.power_off()
    rack.boot(1, credential=(other := rack.make_credential("other")))
    listing = json.loads(run(*rack.command("drive", "list", "--json", credential=other)).stdout)
    before = rack.fingerprint(1)
    wipes = [rack.command("drive", "wipe", "n1", drive["serial"], credential=other)
             for drive in listing["drives"]]
    assert "--force" in run(*wipes[0], status=1).stderr
    assert rack.fingerprint(1) == before
    for wipe in wipes:
        run(*wipe, "--force")
    assert rack.state(1) == "unclaimed"
