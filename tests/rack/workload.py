"""What the client stores, and how it compares that with the originals."""

import random
import tarfile
from dataclasses import dataclass
from pathlib import Path

from client import MOUNT_POINT, Client
from processes import ROOT, RackError

SOURCE_TREE = ROOT / "build/deps/src/musl"
MIB = 1 << 20


@dataclass
class Batch:
    """A source tree as a tar archive, and one large file."""

    name: str
    archive: Path
    file_count: int
    large_file: Path

    @classmethod
    def prepare(cls, folder: Path, name: str, stride: int, large_mib: int) -> "Batch":
        """Takes every `stride`th file of the tree."""
        files = sorted(path for path in SOURCE_TREE.rglob("*") if not path.is_dir())[::stride]
        batch = cls(name, folder / f"{name}.tar", len(files), folder / f"{name}.bin")
        with tarfile.open(batch.archive, "w") as archive:
            for path in files:
                archive.add(path, path.relative_to(SOURCE_TREE))
        generator = random.Random(name)
        with batch.large_file.open("wb") as file:
            for _ in range(large_mib):
                file.write(generator.randbytes(MIB))
            file.write(b"and a tail that fills no block")
        return batch

    def __str__(self) -> str:
        return (f"{self.file_count} source files and a file of "
                f"{self.large_file.stat().st_size // MIB} MiB")

    def store(self, client: Client) -> None:
        client.run("mkdir", self._tree())
        client.run("tar", "--extract", "--file", self.archive, "--directory", self._tree())
        client.run("dd", f"if={self.large_file}", f"of={self._tree()}.bin", "bs=1M", "conv=fsync",
                   "status=none")

    def compare(self, client: Client) -> None:
        """tar compares contents, modes, owners, times and links; the count covers listings."""
        client.drop_caches()
        client.run("tar", "--compare", "--file", self.archive, "--directory", self._tree())
        client.run("cmp", self.large_file, f"{self._tree()}.bin")
        listed = int(client.shell(f"find {self._tree()} ! -type d | wc -l").split()[-1])
        if listed != self.file_count:
            raise RackError(f"{self._tree()} lists {listed} files, not {self.file_count}")

    def _tree(self) -> str:
        return f"{MOUNT_POINT}/{self.name}"
