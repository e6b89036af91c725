"""What a benchmark row is, and shorthands for describing its inputs."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

DType = Literal["u8", "s32", "s64", "f32", "f64"]
View = Literal["transposed", "every_other_row", "every_other_column", "reversed", "upside_down"]

WIDTHS = {"u8": 1, "f16": 2, "s32": 4, "f32": 4, "s64": 8, "f64": 8}


@dataclass(frozen=True)
class Input:
    """A seeded array: normal floats, or integers below `bound`.

    A contestant applies `view` inside the timed call, since JAX has no views to prepare.
    `distinct` integers never repeat within a row, which gives a scatter one right answer.
    """

    dtype: DType
    shape: tuple[int, ...]
    bound: int = 0
    distinct: bool = False
    view: View | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * WIDTHS[self.dtype]


@dataclass(frozen=True)
class Row:
    """One job that every contestant does on the same inputs.

    `op` names its implementation in `nx/` and `peers/`. `read` is the bytes it must read, where
    that is not all of its inputs. `tolerance` is relative to the answer's largest element.
    With `baseline`, a second Tenrec takes turns too, and is given those in place of `args`.
    """

    name: str
    op: str
    inputs: list[Input]
    args: dict[str, object] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    flops: int = 0
    read: int | None = None
    tolerance: float = 1e-4
    peers: tuple[str, ...] = ("torch", "jax", "numpy", "torchx")
    baseline: dict[str, object] | None = None

    @property
    def bytes_read(self) -> int:
        return sum(i.nbytes for i in self.inputs) if self.read is None else self.read


def f32(*shape: int, view: View | None = None) -> Input:
    return Input("f32", shape, view=view)


def f64(*shape: int) -> Input:
    return Input("f64", shape)


def mask(*shape: int) -> Input:
    return Input("u8", shape, bound=2)


def indices(*shape: int, below: int, dtype: DType = "s32", distinct: bool = False) -> Input:
    return Input(dtype, shape, bound=below, distinct=distinct)


def matmul(name: str, a: Input, b: Input, tags: tuple[str, ...] = ()) -> Row:
    columns = b.shape[0] if b.view == "transposed" else b.shape[1]
    return Row(name, "matmul", [a, b], tags=tags, flops=2 * a.size * columns)


def in_bf16(row: Row) -> Row:
    return replace(
        row,
        name=f"{row.name} in bf16",
        args={"bf16": True},
        tags=("bf16",),
        tolerance=1e-2,
        peers=("torch",),
    )
