"""Fixtures for the tests that run real processes."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def weft():
    """The path of the binary under test."""
    binary = ROOT / "build" / "weft"
    if not binary.is_file():
        pytest.fail(f"{binary} is missing; run make")
    return binary
