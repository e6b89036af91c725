"""The op rows in NumPy, which has no erf and no batched convolution."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .job import Job
from .views import through

VERSION = np.__version__
Array = NDArray[Any]


def slice_update(x: Array, update: Array, start: int) -> Array:
    out = x.copy()
    out[start : start + len(update)] = update
    return out


def put_along_axis(x: Array, indices: Array, values: Array, axis: int) -> Array:
    out = x.copy()
    np.put_along_axis(out, indices, values, axis)
    return out


def scatter_add_axis(x: Array, indices: Array, values: Array, axis: int) -> Array:
    # add.at is only quick on one axis, so the positions are flattened.
    out = x.copy()
    rows, columns = np.indices(indices.shape, sparse=True)
    flat = rows * x.shape[1] + indices if axis else indices * x.shape[1] + columns
    np.add.at(out.ravel(), flat.ravel(), values.ravel())
    return out


def softmax(x: Array) -> Array:
    out: Array = x - x.max(-1, keepdims=True)
    np.exp(out, out=out)
    out /= out.sum(-1, keepdims=True)
    return out


def layer_norm(x: Array, gamma: Array, beta: Array) -> Array:
    out: Array = x - x.mean(-1, keepdims=True)
    out /= np.sqrt(np.vecdot(out, out)[..., None] / x.shape[-1] + 1e-5)
    out *= gamma
    out += beta
    return out


OPS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "add_one": lambda x: x + 1,
    "add_transpose": lambda x: x + x.T,
    "tanh": np.tanh,
    **{name: getattr(np, name) for name in ("sin", "tan", "atan", "atan2", "cosh")},
    "to_f16": lambda x: x.astype(np.float16),
    "where": np.where,
    "slice_update": slice_update,
    "take": np.ndarray.take,
    "take_along_axis": np.take_along_axis,
    "put_along_axis": put_along_axis,
    "scatter_add_axis": scatter_add_axis,
    "sum": np.add.reduce,
    "argmax": np.ndarray.argmax,
    "sort": np.sort,
    "matmul": np.matmul,
    "solve": np.linalg.solve,
    "softmax": softmax,
    "layer_norm": layer_norm,
}


def native(x: Array) -> Array:
    """Gives masks and indices the types that NumPy and PyTorch use without converting."""
    return x.astype({"u": np.bool_, "i": np.int64}.get(x.dtype.kind, x.dtype), copy=False)


def prepare(
    op: str, arrays: list[Array], views: list[str | None], args: dict[str, Any], _device: str
) -> Job | None:
    if op not in OPS:
        return None
    function = through(partial(OPS[op], **args), views)
    return Job(partial(function, *map(native, arrays)), np.asarray)
