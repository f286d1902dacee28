"""Runs fuzz targets in slices that keep their corpus, and records what each slice did."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

BUILD = Path("build/fuzz")
SAVED = Path("tests/fuzz/corpus")
SLICE_SECONDS = 60
# The time-out is generous because it counts real time, on a machine that may be busy. Hangs are
# caught sooner, by simulated time and by processor time.
LIMITS = ["-max_len=8192", "-malloc_limit_mb=128", "-rss_limit_mb=2048", "-timeout=120"]
# The targets check for leaks themselves. In a live cluster, how often an edge is taken depends more
# on earlier inputs than on this one, and would fill the corpus with noise.
GUIDANCE = ["-detect_leaks=0", "-use_counters=0", "-entropic_scale_per_exec_time=1"]


@dataclass
class Slice:
    cpu_seconds: float
    executions: int
    edges: int
    failed: bool


def last_number(pattern: str, text: str) -> int:
    return int(["0", *re.findall(pattern, text, re.MULTILINE)][-1])


def run_slice(target: str, seconds: int) -> Slice:
    program, work = BUILD / target, BUILD / "work" / target
    corpus, log = work / "corpus", work / "last.log"
    corpus.mkdir(parents=True, exist_ok=True)
    subprocess.run([program, "--seeds", corpus], check=True)

    saved = [SAVED / target] if (SAVED / target).exists() else []
    with log.open("w") as output:
        process = subprocess.Popen(
            [program, *LIMITS, *GUIDANCE, f"-max_total_time={seconds}", "-print_final_stats=1",
             f"-artifact_prefix={work}/", corpus, *saved], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)

    text = log.read_text(errors="replace")
    result = Slice(cpu_seconds=round(usage.ru_utime + usage.ru_stime, 1),
                   executions=last_number(r"^stat::number_of_executed_units: (\d+)", text),
                   edges=last_number(r" cov: (\d+)", text), failed=status != 0)
    with (work / "slices.jsonl").open("a") as record:
        print(json.dumps(asdict(result)), file=record)
    if result.failed:
        report = log.rename(work / f"finding-{int(time.time())}.log")
        print(f"{target} failed: see {report}")
    return result


def run_target(target: str, seconds: int) -> bool:
    """A slice may end early, when its simulator is full, so this goes by the clock."""
    deadline = time.monotonic() + seconds
    while (left := int(deadline - time.monotonic())) > 0:
        if run_slice(target, min(left, SLICE_SECONDS)).failed:
            return False
    return True


def summarize(target: str) -> str:
    record = BUILD / "work" / target / "slices.jsonl"
    lines = record.read_text().splitlines() if record.exists() else []
    slices = [Slice(**json.loads(line)) for line in lines]
    return (f"{target}: {len(slices)} slices so far, {sum(s.failed for s in slices)} failed, "
            f"{sum(s.cpu_seconds for s in slices):.0f} s of CPU, "
            f"{sum(s.executions for s in slices):,} executions, "
            f"{max((s.edges for s in slices), default=0):,} edges")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+")
    parser.add_argument("--seconds", type=int, default=0, help="for each; 0 only prints the totals")
    arguments = parser.parse_args()

    passed = True
    for target in arguments.targets:
        passed &= run_target(target, arguments.seconds)
        print(summarize(target), flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
