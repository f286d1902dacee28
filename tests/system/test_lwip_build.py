"""Each core runs its own lwIP, so no variable of lwIP's may be shared between threads."""

import re
import subprocess
from pathlib import Path

OBJECTS = Path(__file__).resolve().parents[2] / "build" / "objects" / "build" / "lwip"
VARIABLE = re.compile(r" O (?:\.data|\.bss|\*COM\*)\S*\s+\w+ (\S+)")


def test_lwip_has_no_shared_variables():
    objects = sorted(OBJECTS.rglob("*.o"))
    assert objects, "lwIP is not built; run make"
    table = subprocess.check_output(["objdump", "-t", *objects], text=True)
    assert ".tbss.tcp_active_pcbs" in table
    lines = [line for line in table.splitlines() if ".data.rel.ro" not in line]
    # ip4addr_ntoa() formats into this buffer, and only debugging code calls it.
    assert VARIABLE.findall("\n".join(lines)) == ["str.0"]
