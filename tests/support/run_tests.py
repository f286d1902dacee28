"""Runs the C test programs and then pytest, and ends with one line of totals."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

RESULT_LINE = re.compile(r"^(PASS|FAIL|SKIP) \w+(?::.*)?$", re.MULTILINE)
PYTEST_FOLDERS = ["tests/lint", "tests/system"]
PYTEST_NOTHING_SELECTED = 5
LONG_SEEDS = 1000


def describe(counts: Counter[str]) -> str:
    return f"{counts['PASS']} passed, {counts['FAIL']} failed, {counts['SKIP']} skipped"


def run_program(program: str) -> tuple[Counter[str], str]:
    """Returns the counts and a report, which has the program's output only if it failed."""
    result = subprocess.run(
        [program], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        text=True, errors="replace", env={"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ})
    counts = Counter(RESULT_LINE.findall(result.stdout))
    if result.returncode != 0 or not counts:
        counts["FAIL"] = max(counts["FAIL"], 1)

    lines = result.stdout.splitlines()
    if counts["FAIL"]:
        shown = [line for line in lines if not line.startswith("PASS ")]
    else:
        shown = [line for line in lines if line.startswith("SKIP ")]
    return counts, "\n    ".join([f"{program}: {describe(counts)}", *shown])


def run_programs(programs: list[str], jobs: int) -> Counter[str]:
    total: Counter[str] = Counter()
    with ThreadPoolExecutor(jobs) as pool:
        for counts, report in pool.map(run_program, programs):
            print(report, flush=True)
            total += counts
    return total


def run_simulator(simulator: str) -> Counter[str]:
    """The whole sweep of seeds counts as one test."""
    status = subprocess.call([simulator, "--seeds", str(LONG_SEEDS)])
    return Counter(["PASS" if status == 0 else "FAIL"])


def pytest_outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "FAIL"
    return "SKIP" if "skipped" in tags else "PASS"


def run_pytest(marks: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        status = subprocess.call([sys.executable, "-B", "-m", "pytest", "-m", marks,
                                  f"--junitxml={report}", *PYTEST_FOLDERS])
        if report.exists():
            counts.update(map(pytest_outcome, ElementTree.parse(report).iter("testcase")))
    if status not in (0, PYTEST_NOTHING_SELECTED):
        counts["FAIL"] = max(counts["FAIL"], 1)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help="C test programs")
    parser.add_argument("--jobs", type=int, default=1, help="how many of them run at once")
    parser.add_argument("--long", action="store_true", help="run the pytest tests marked long")
    parser.add_argument("--simulator", help=f"run this simulator on {LONG_SEEDS} seeds")
    arguments = parser.parse_args()

    total = run_programs(arguments.programs, arguments.jobs)
    if arguments.simulator:
        total += run_simulator(arguments.simulator)
    total += run_pytest("long" if arguments.long else "not long")
    print(describe(total))
    return 0 if total["PASS"] and not total["FAIL"] else 1


if __name__ == "__main__":
    sys.exit(main())
