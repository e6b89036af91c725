"""Compares two contestants' answers."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path

from .rows import WIDTHS

FORMATS = {"f16": "e", "f32": "f", "f64": "d", "s32": "i", "s64": "q"}
SAMPLES = 20_000


@dataclass(frozen=True)
class Answer:
    dtype: str
    shape: tuple[int, ...]
    path: Path

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * WIDTHS[self.dtype]


def difference(actual: Answer, expected: Answer, tolerance: float) -> str | None:
    """Says how the answers differ, or returns None if they agree.

    Integers must be equal, whatever their width. Large answers that are not identical are
    compared at evenly spread positions.
    """
    integers = expected.dtype.startswith("s") and actual.dtype.startswith("s")
    if actual.shape != expected.shape or not (integers or actual.dtype == expected.dtype):
        return f"{actual.dtype}{actual.shape} against {expected.dtype}{expected.shape}"

    actual_bytes, expected_bytes = actual.path.read_bytes(), expected.path.read_bytes()
    if actual_bytes == expected_bytes:
        return None

    # An odd step visits every column of the usual power-of-two widths.
    positions = [*range(0, actual.size, actual.size // SAMPLES | 1), actual.size - 1]
    got = _read(actual_bytes, actual.dtype, positions)
    wanted = _read(expected_bytes, expected.dtype, positions)
    allowed = 0 if integers else tolerance * max(map(abs, wanted))
    for position, a, b in zip(positions, got, wanted, strict=True):
        if not abs(a - b) <= allowed:
            return f"element {position} is {a} against {b}"
    return None


def _read(data: bytes, dtype: str, positions: list[int]) -> list[float]:
    element = struct.Struct(FORMATS[dtype])
    return [element.unpack_from(data, p * element.size)[0] for p in positions]
