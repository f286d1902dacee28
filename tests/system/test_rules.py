"""Takes each of the design's rules out of a copy of the source, and requires its scenario to fail.

tests/sim/rules/removals/ has the patches. Each names the scenario that catches it.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
REMOVALS = sorted((ROOT / "tests/sim/rules/removals").glob("*.patch"))
each_removal = pytest.mark.parametrize("removal", REMOVALS, ids=lambda path: path.stem)


def scenario_of(removal):
    """Returns the test program, as a source path without its suffix, and the test's name."""
    return re.search(r"^Caught by: (\S+) (\S+)$", removal.read_text(), re.MULTILINE).groups()


def patch(tree, removal, *options):
    subprocess.run(["patch", "-p1", "--force", "--fuzz=0", "--no-backup-if-mismatch", *options,
                    f"--input={removal}"], cwd=tree, check=True)


def run_scenario(tree, removal):
    program, test = scenario_of(removal)
    # A removal may leave a function unused.
    subprocess.run(["make", "-s", "WARNINGS=-w", f"build/{program}"], cwd=tree, check=True)
    return subprocess.run([f"build/{program}", test], cwd=tree, check=False, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """A copy of the source, which shares the built dependencies."""
    tree = tmp_path_factory.mktemp("rules") / "source"
    shutil.copytree(ROOT, tree, symlinks=True,
                    ignore=lambda folder, _: ["build", ".git"] if Path(folder) == ROOT else [])
    (tree / "build").mkdir()
    (tree / "build/deps").symlink_to((ROOT / "build/deps").resolve())
    return tree


@each_removal
def test_a_removal_still_applies_and_names_a_scenario(removal):
    program, test = scenario_of(removal)
    assert f"TEST({test})" in (ROOT / f"{program}.c").read_text()
    patch(ROOT, removal, "--dry-run")


@pytest.mark.long
@each_removal
def test_a_scenario_passes_with_its_rule_and_fails_without(scratch, removal):
    _, test = scenario_of(removal)
    assert f"PASS {test}" in run_scenario(scratch, removal)
    patch(scratch, removal)
    try:
        output = run_scenario(scratch, removal)
    finally:
        patch(scratch, removal, "--reverse")
    print("\n".join(output.splitlines()[-4:]))
    assert f"FAIL {test}" in output
