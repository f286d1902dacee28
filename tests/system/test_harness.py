"""The C harness and the runner report every way in which a test can fail."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

FAILING = {
    "check": ("CHECK(1 > 2);", "CHECK(1 > 2)"),
    "integers": ("CHECK_EQ(-1, UINT64_MAX);", "-1 is not 18446744073709551615"),
    "strings": ('CHECK_STR("a", "b");', '"a" is not "b"'),
    "null": ('CHECK_STR(NULL, "b");', '"(null)" is not "b"'),
    "part": ('CHECK_CONTAINS("weft", "warp");', '"weft" lacks "warp"'),
    "bytes": ('CHECK_BYTES("abc", "abd", 3);', "byte 2 of 3: 0x63 is not 0x64"),
    "crash": ("abort();", "Aborted"),
    "quits": ("exit(0);", "exited with 0"),
    "leak": ("for (int i = 0; i < 9; i++) { CHECK(malloc(8)); }", "LeakSanitizer"),
    "overflow": ("volatile int n = INT32_MAX; n++;", "signed integer overflow"),
}
OTHERS = {
    "good": 'CHECK_EQ(2, 2U); CHECK_STR("a", "a"); CHECK_BYTES("ab", "ac", 1);',
    "skips": 'SKIP("no drive");',
    "hangs": "pause();",
    "litters": 'CHECK(!chdir(test_directory())); CHECK(fopen("a", "w")); puts("made"); CHECK(0);',
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harness")
    bodies = {name: body for name, (body, _) in FAILING.items()} | OTHERS
    headers = ["tests/support/test.h", "stdio.h", "stdlib.h", "unistd.h"]
    (folder / "a.c").write_text(
        "".join(f"#include <{header}>\n" for header in headers)
        + "".join(f"TEST({name}) {{ {body} }}\n" for name, body in bodies.items()))
    subprocess.run(["gcc", "-D_GNU_SOURCE", "-fsanitize=address,undefined",
                    "-fno-sanitize-recover=all", "-I", ROOT, "a.c", ROOT / "tests/support/test.c"],
                   cwd=folder, check=True)
    return folder / "a.out"


def run(*command, cwd=None, **environment):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            cwd=cwd, env=os.environ | environment)
    return result.returncode, result.stdout


@pytest.mark.parametrize("name", FAILING)
def test_a_fault_fails_its_test_and_says_why(program, name):
    status, output = run(program, name)
    assert status == 1
    assert f"FAIL {name}" in output
    assert FAILING[name][1] in output


def test_passes_and_skips_are_no_failure(program):
    assert run(program, "good", "skips") == (0, "PASS good\nSKIP skips: no drive\n")


def test_a_hung_test_is_ended(program):
    expected = (1, "FAIL hangs: still running after 1 s\n")
    assert run(program, "hangs", WEFT_TEST_SECONDS="1") == expected


def test_a_filter_that_matches_nothing_is_an_error(program):
    assert run(program, "misspelt")[0] == 2


def test_the_scratch_folder_goes_even_after_a_failure(program, tmp_path):
    assert "made" in run(program, "litters", TMPDIR=str(tmp_path))[1]
    assert list(tmp_path.iterdir()) == []


def test_the_runner_totals_programs_and_pytest(tmp_path):
    for folder in ["lint", "system"]:
        (tmp_path / "tests" / folder).mkdir(parents=True)
    (tmp_path / "tests/system/test_a.py").write_text(
        "import pytest\n"
        "def test_good(): pass\n"
        "def test_bad(): assert False\n"
        "def test_absent(): pytest.skip('no drive')\n")
    scripts = {
        "mixed": "echo PASS a; echo FAIL b; echo SKIP c: why; exit 1",
        "dies": "echo PASS a; exit 1",
        "silent": "",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    status, output = run(sys.executable, ROOT / "tests/support/run_tests.py",
                         *(tmp_path / name for name in scripts), cwd=tmp_path)
    assert status == 1
    assert output.splitlines()[-1] == "3 passed, 4 failed, 2 skipped"
