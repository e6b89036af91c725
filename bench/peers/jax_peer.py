"""The op rows in JAX, each jitted."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .formulas import adam
from .job import Job
from .numpy_peer import Array
from .views import through

VERSION = jax.__version__
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)

IN_BOUNDS = "promise_in_bounds"


def along(x: jax.Array, indices: jax.Array, axis: int) -> Any:
    positions = list(jnp.indices(indices.shape, indices.dtype, sparse=True))
    positions[axis] = indices
    return x.at[tuple(positions)]


def layer_norm(x: jax.Array, gamma: jax.Array, beta: jax.Array) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    variance = jnp.square(centred).mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + 1e-5) * gamma + beta


def conv(x: jax.Array, kernel: jax.Array, groups: int = 1) -> jax.Array:
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", feature_group_count=groups)


OPS: dict[str, Callable[..., Any]] = {
    "add": jnp.add,
    "add_one": lambda x: x + 1,
    "add_transpose": lambda x: x + x.T,
    "tanh": jnp.tanh,
    **{name: getattr(jax.lax, name) for name in ("sin", "tan", "atan", "atan2", "cosh", "erfc")},
    "to_f16": lambda x: x.astype(jnp.float16),
    "where": jnp.where,
    "slice_update": lambda x, update, start: jax.lax.dynamic_update_slice(x, update, (start, 0)),
    "take": partial(jnp.take, mode="clip"),
    "take_along_axis": partial(jnp.take_along_axis, mode=IN_BOUNDS),
    "put_along_axis": lambda x, i, v, axis: along(x, i, axis).set(v, mode=IN_BOUNDS),
    "scatter_add_axis": lambda x, i, v, axis: along(x, i, axis).add(v, mode=IN_BOUNDS),
    "sum": jnp.sum,
    "argmax": jnp.argmax,
    "sort": partial(jnp.sort, stable=False),
    "matmul": jnp.matmul,
    "conv": conv,
    "solve": jnp.linalg.solve,
    "gelu": lambda x: x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2,
    "attention": lambda q, k, v: jax.nn.softmax(q @ k.mT / q.shape[-1] ** 0.5) @ v,
    "leaky_relu": jax.nn.leaky_relu,
    "adam": adam,
    "softmax": jax.nn.softmax,
    "layer_norm": layer_norm,
}


def prepare(
    op: str, arrays: list[Array], views: list[str | None], args: dict[str, Any], _device: str
) -> Job:
    function = jax.jit(through(partial(OPS[op], **args), views))
    inputs = [jnp.array(x.view(np.bool_) if x.dtype == np.uint8 else x) for x in arrays]
    compiled = function.lower(*inputs).compile()
    return Job(lambda: compiled(*inputs).block_until_ready(), np.asarray)
