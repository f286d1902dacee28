"""The conventions that all commands share, and `weft config check`."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from local_cluster import run

EXAMPLE = Path(__file__).resolve().parents[2] / "config" / "examples" / "rack.conf"


def test_every_listed_command_and_noun_has_help(weft):
    names = re.findall(r"^  weft ([a-z]+(?: [a-z]+)?) ", run(weft, "--help").stdout, re.MULTILINE)
    assert {"config check", "cluster create", "status", "local up", "version"} <= set(names)
    for name in names:
        assert run(weft, *name.split(), "--help").stdout.startswith(f"Usage: weft {name} ")
        assert f"weft {name} " in run(weft, name.split()[0], "-h").stdout


def test_the_version_comes_as_text_and_as_json(weft):
    version = json.loads(run(weft, "version", "--json").stdout)["version"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert run(weft, "version").stdout == run(weft, "--version").stdout == f"weft {version}\n"


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("", "Usage: weft"),
        ("frobnicate", 'unknown command "frobnicate"'),
        ("local", "weft local up"),
        ("local sideways", 'unknown command "sideways"'),
        ("local up", "DIR is missing"),
        ("local up a b", 'unexpected argument "b"'),
        ("local up a --colour", "unknown option --colour"),
        ("local up a -x", "unknown option -x"),
        ("local up a --nodes", "--nodes needs a value"),
        ("local up a --nodes=six", '--nodes: "six" is not a whole number'),
        ("local up a --drive-size 4X", '--drive-size: "4X" is not a size'),
        ("local up a --drive-size 4", "4 bytes is not from"),
        ("local up a --stripe 4+1", "4+1 is impossible"),
        ("local up a --net tap", "neither sockets nor lwip"),
        ("local kill a 0", 'N: "0" is not a whole number'),
        ("status", "give --config FILE, or set WEFT_CONFIG"),
        ("cluster create --config a --wait 5", "with its unit"),
    ],
)
def test_misuse_exits_with_2_and_makes_nothing(weft, tmp_path, arguments, message):
    result = run(weft, *arguments.split(), status=2, cwd=tmp_path)
    assert message in result.stderr
    assert result.stdout == ""
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("config check absent.conf", "cannot read absent.conf: No such file"),
        ("config check .", "Is a directory"),
        ("local down .", "there is no local cluster in ."),
        ("local start absent 1", "there is no local cluster in absent"),
        ("local up a --nodes 5", "stripe 4+2 needs 6 failure domains, but 5 nodes are listed"),
        (f"status --config {EXAMPLE} --credential absent", "there is no credential in absent"),
    ],
)
def test_failure_exits_with_1(weft, tmp_path, arguments, message):
    assert message in run(weft, *arguments.split(), status=1, cwd=tmp_path).stderr


def test_a_result_that_cannot_be_written_is_a_failure(weft):
    with open("/dev/full", "wb") as full:
        assert subprocess.run([weft, "version"], stdout=full, check=False).returncode == 1


def test_text_from_the_user_cannot_drive_the_terminal(weft):
    assert "a?[2J?b" in run(weft, "config", "check", "a\x1b[2J\nb", status=1).stderr


def test_the_reference_rack_holds_two_thirds_and_survives_two_failures(weft):
    report = json.loads(run(weft, "config", "check", EXAMPLE, "--json").stdout)
    assert report["raw_bytes"] == 60 * 30_720_000_000_000
    assert report["usable_bytes"] == 40 * 30_720_000_000_000
    assert report["failures_tolerated"] == 2
    assert report["chunk_bytes"] == 256 << 20
    assert report["exports"][0]["squash"] == "root"
    text = run(weft, "config", "check", EXAMPLE).stdout
    assert "1228.8 TB" in text and "any 2 failure domains" in text


def test_a_bad_config_is_refused_with_file_line_and_cause(weft, tmp_path):
    (tmp_path / "rack.conf").write_text(EXAMPLE.read_text().replace("= 4+2", "= 16+2"))
    assert run(weft, "config", "check", "rack.conf", status=1, cwd=tmp_path).stderr == (
        "weft: rack.conf:10: stripe 16+2 needs 18 failure domains, but 6 nodes are listed\n"
    )


def test_the_credential_is_private_and_never_replaced(weft, tmp_path):
    command = [weft, "credential", "create", "--config", EXAMPLE]
    run(*command, env={"HOME": str(tmp_path)}, umask=0)
    directory = tmp_path / ".config" / "weft" / "rack1"
    files = {path: path.read_bytes() for path in directory.iterdir()}
    assert len(files) == 4
    assert all(path.stat().st_mode & 0o077 == 0 for path in [directory, *files])
    run("openssl", "verify", "-CAfile", directory / "authority.crt", directory / "operator.crt")
    assert "is kept" in run(*command, "--credential", directory).stdout

    (directory / "authority.crt").unlink()
    run(*command, "--credential", directory, status=1)
    assert (directory / "authority.key").read_bytes() == files[directory / "authority.key"]
    assert list(directory.parent.iterdir()) == [directory]
