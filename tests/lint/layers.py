"""Usage: layers.py ROOT

Fails if a source file includes a header from a folder that is not below its own.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top down. Folders on one line may not include each other.
LAYERS = [
    ["tests"],
    ["boot"],
    ["admin"],
    ["images"],
    ["fs/nfs", "fs/smb", "fs/s3", "fs/mount", "fs/csi"],
    ["fs/client"],
    ["fs/shard"],
    ["fs"],  # files directly in fs/, which all of its folders share
    ["ec"],
    ["cluster"],
    ["nvme"],
    ["net"],
    ["config"],
    ["kernel_glue"],
    ["base"],
]
DEPTHS = {folder: depth for depth, folders in enumerate(LAYERS) for folder in folders}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def folder_of(path: Path) -> str:
    """The name that the table has, or would have, for the folder of a file."""
    folders = path.parent.parts
    return "/".join(folders[:2] if folders[:1] == ("fs",) else folders[:1]) or "."


def sources(root: Path) -> Iterator[Path]:
    for top in sorted(root.iterdir()):
        if top.name != "build" and not top.name.startswith("."):
            yield from (path.relative_to(root) for path in sorted(top.rglob("*.[chS]")))


def resolve(root: Path, source: Path, bracket: str, name: str) -> Path | None:
    """Finds a header as the compiler does. None means that it is a library's."""
    for start in [source.parent, Path()] if bracket == '"' else [Path()]:
        if (root / start / name).is_file():
            return Path(os.path.relpath(root / start / name, root))
    return None


def faults(root: Path, source: Path) -> Iterator[str]:
    own = folder_of(source)
    if own not in DEPTHS:
        yield f"{source}: {own}/ is not in the folder table of tests/lint/layers.py"
        return
    lines = (root / source).read_text(encoding="utf-8").split("\n")
    for number, line in enumerate(lines, 1):
        match = INCLUDE.match(line)
        header = resolve(root, source, match[1], match[2]) if match else None
        if header is None:
            continue
        other = folder_of(header)
        if other != own and DEPTHS.get(other, -1) <= DEPTHS[own]:
            yield f"{source}:{number}: includes {header}, but {other}/ is not below {own}/"


def main() -> int:
    root = Path(sys.argv[1])
    found = [fault for source in sources(root) for fault in faults(root, source)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
