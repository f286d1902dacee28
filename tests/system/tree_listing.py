"""Describes all that an NFS client can see of a tree, in a form that JSON keeps."""

import hashlib
from typing import Any

from nfs_client import MIB, Client, Type

# Of a larger file only the two ends are read.
WHOLE_BYTES_MAX = 16 * MIB


def digest(nfs: Client, file: bytes, size: int) -> str:
    if size <= WHOLE_BYTES_MAX:
        return hashlib.sha256(nfs.read_all(file)).hexdigest()
    return hashlib.sha256(nfs.read(file)[0] + nfs.read(file, size - MIB)[0]).hexdigest()


def list_tree(nfs: Client, file: bytes, path: str = "/") -> dict[str, dict[str, Any]]:
    """By path. Handles and cookies are included, since clients keep them across an upgrade."""
    attributes = nfs.getattr(file)
    facts: dict[str, Any] = {name: list(value) if isinstance(value, tuple) else value
                             for name, value in attributes._asdict().items()}
    facts["handle"] = file.hex()
    listing = {path: facts}
    if attributes.type == Type.REG:
        facts["sha256"] = digest(nfs, file, attributes.size)
    elif attributes.type == Type.LNK:
        facts["target"] = nfs.readlink(file)
    elif attributes.type == Type.DIR:
        for entry in nfs.entries(file):
            if entry.name not in (".", ".."):
                child = nfs.lookup(file, entry.name.encode(errors="surrogateescape")).handle
                child_path = f"{path.rstrip('/')}/{entry.name}"
                listing |= list_tree(nfs, child, child_path)
                listing[child_path]["cookie"] = entry.cookie
    return listing
