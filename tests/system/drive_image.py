"""Finds the parts of a drive file, by docs/format/drive.md alone."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

BLOCK = 4096
MIB = 1 << 20
MIRROR_HEADER = 16
SLOTS_PER_BLOCK = 255
JOURNAL_CLASS = 3
PARTS = ["raft", "identity", "spare 2", "spare 3", "fences", "slots"]


class Chunk(NamedTuple):
    segment: int
    shard: int
    kind: int
    place: range


class DriveImage:
    """Reads zone 0, which must be whole. Places are ranges of bytes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        label = self.read(MIB, BLOCK)
        assert label.startswith(b"WEFTDISK"), f"{path} has no label"
        self.size, self.chunk_bytes, _, self.early_slots, zone_bytes = struct.unpack_from(
            "<Q4I", label, 56)
        starts = struct.unpack_from("<3Q", label, 80)
        self.zones = [range(start, start + zone_bytes) for start in starts]
        self.parts = dict(zip(PARTS, struct.iter_unpack("<2I", label[104:152])))
        self.partition_tables = [range(MIB), range(self.zones[2].stop, self.size)]
        self.slot_areas = [range(self.zones[0].stop, starts[1]),
                           range(self.zones[1].stop, starts[2])]

    def read(self, offset: int, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def copies(self, part: str) -> list[range]:
        offset, size = self.parts[part]
        return [zone[offset:offset + size] for zone in self.zones]

    def chunks(self) -> Iterator[Chunk]:
        root = self.copies("slots")[0].start + MIRROR_HEADER
        for block in range(int.from_bytes(self.read(root, 4), "little")):
            entries = self.read(root + (block + 1) * BLOCK, BLOCK - MIRROR_HEADER)
            for slot, (segment, shard, kind) in enumerate(
                    struct.iter_unpack("<QIxBxx", entries), block * SLOTS_PER_BLOCK):
                if segment != 0:
                    yield Chunk(segment, shard, kind, self._slot(slot))

    def _slot(self, slot: int) -> range:
        is_late = slot >= self.early_slots
        offset = (slot - is_late * self.early_slots) * self.chunk_bytes
        start = self.slot_areas[is_late].start + offset
        return range(start, start + self.chunk_bytes)
