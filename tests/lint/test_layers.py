import subprocess
import sys
from pathlib import Path

import pytest


def check(root, source, include, header=None):
    for name, text in [(header, ""), (source, f"/* A file. */\n#include {include}\n")]:
        if name:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
    script = Path(__file__).with_name("layers.py")
    return subprocess.run([sys.executable, script, root], capture_output=True, text=True)


@pytest.mark.parametrize("source, header", [
    ("boot/main.c", "base/log.h"),
    ("net/rpc/call.c", "net/tls/tls.h"),
    ("fs/nfs/read.c", "fs/client/client.h"),
    ("fs/client/read.c", "fs/shard/tree/key.h"),
    ("fs/shard/inode.c", "fs/types.h"),
    ("tests/unit/a_test.c", "boot/node.h"),
])
def test_an_include_that_goes_down_passes(tmp_path, source, header):
    result = check(tmp_path, source, f'"{header}"', header)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("source, header", [
    ("base/log.c", "kernel_glue/clock.h"),
    ("ec/stripe.h", "fs/shard/extent.h"),
    ("fs/shard/inode.c", "fs/client/client.h"),
    ("fs/client/read.c", "fs/nfs/nfs.h"),
    ("fs/smb/read.c", "fs/nfs/nfs.h"),
    ("boot/main.c", "tests/sim/world.h"),
])
def test_an_include_that_goes_up_or_sideways_fails(tmp_path, source, header):
    result = check(tmp_path, source, f'"{header}"', header)
    assert result.returncode == 1
    assert f"{source}:2: includes {header}" in result.stderr


@pytest.mark.parametrize("include", ["<net/rpc.h>", '"../net/rpc.h"', '"base/../net/rpc.h"'])
def test_another_spelling_fails_too(tmp_path, include):
    result = check(tmp_path, "base/log.c", include, "net/rpc.h")
    assert result.returncode == 1
    assert "net/ is not below base/" in result.stderr


def test_a_system_header_in_a_folder_of_the_same_name_passes(tmp_path):
    assert check(tmp_path, "kernel_glue/link.c", "<net/if.h>", "net/rpc.h").returncode == 0


@pytest.mark.parametrize("folder", ["util", "fs/util"])
def test_a_folder_outside_the_table_fails(tmp_path, folder):
    result = check(tmp_path, f"{folder}/misc.c", "<stdio.h>")
    assert result.returncode == 1
    assert f"{folder}/ is not in the folder table" in result.stderr
