"""Writes seeded inputs as raw files, so that every contestant reads the same bytes."""

import random
from array import array
from functools import cache
from pathlib import Path

from .rows import Input

CODES = {"u8": "B", "s32": "i", "s64": "q", "f32": "f", "f64": "d"}

# Large inputs repeat a pool of draws. Its length is prime, so that no two rows are alike.
POOL = 1_048_583


def write(spec: Input, position: int, path: Path) -> dict[str, object]:
    """Writes a row's input number `position` and returns its description for a contestant."""
    rng = random.Random(position)
    if spec.distinct:
        path.write_bytes(_distinct(spec, rng))
    else:
        pool = _pool(spec.dtype, spec.bound)
        start = rng.randrange(POOL) * (len(pool) // POOL)
        rotated = memoryview(pool[start:] + pool[:start])
        with path.open("wb") as file:
            for written in range(0, spec.nbytes, len(pool)):
                file.write(rotated[: spec.nbytes - written])
    return {"path": str(path), "dtype": spec.dtype, "shape": spec.shape, "view": spec.view}


@cache
def _pool(dtype: str, bound: int) -> bytes:
    rng = random.Random(0)
    if bound:
        return array(CODES[dtype], rng.choices(range(bound), k=POOL)).tobytes()
    return array(CODES[dtype], (rng.gauss(0, 1) for _ in range(POOL))).tobytes()


def _distinct(spec: Input, rng: random.Random) -> bytes:
    width = spec.shape[-1]
    rows = (rng.sample(range(spec.bound), width) for _ in range(spec.size // width))
    return b"".join(array(CODES[spec.dtype], row).tobytes() for row in rows)
