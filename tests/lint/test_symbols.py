import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize("second, passes", [
    ("int twin(void) { return 2; }", False),
    ("int twin = 2;", False),
    ("static int twin(void) { return 2; }", True),
])
def test_an_archive_may_define_a_global_symbol_only_once(tmp_path, second, passes):
    (tmp_path / "a.c").write_text("int twin(void) { return 1; }")
    (tmp_path / "b.c").write_text(second)
    subprocess.run(["gcc", "-c", "a.c", "b.c"], cwd=tmp_path, check=True)
    subprocess.run(["ar", "rcs", "--thin", "both.a", "a.o", "b.o"], cwd=tmp_path, check=True)
    script = Path(__file__).with_name("symbols.sh")
    result = subprocess.run([script, tmp_path / "both.a"], capture_output=True, text=True)
    assert (result.returncode == 0) == passes
    assert ("twin" in result.stderr) != passes
