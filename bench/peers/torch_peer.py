"""PyTorch: the op rows, and the way in to its models and training steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from . import torch_models, torch_training
from .formulas import adam
from .job import Job
from .numpy_peer import Array, native
from .views import VIEWS, through

VERSION = torch.__version__

# Tenrec computes in full f32, and cuDNN would otherwise use TF32.
torch.backends.cudnn.allow_tf32 = False


def gradient(x: torch.Tensor, function: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x).square().sum(), x)[0]


def conv_gradient(
    x: torch.Tensor, kernel: torch.Tensor, of: int, stride: int, groups: int = 1
) -> torch.Tensor:
    conv = partial(F.conv2d, stride=stride, groups=groups)
    if of == 0:
        return gradient(x, lambda x: conv(x, kernel))
    return gradient(kernel, lambda kernel: conv(x, kernel))


def attention(*heads: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(*(x[None] for x in heads))[0]


def group_norm(x: torch.Tensor, groups: int) -> torch.Tensor:
    """Four axes let PyTorch keep the channels last."""
    return F.group_norm(x[:, None].permute(0, 3, 1, 2), groups)[:, :, 0].mT


OPS: dict[str, Callable[..., Any]] = {
    "add": torch.add,
    "add_one": lambda x: x + 1,
    "add_transpose": lambda x: x + x.T,
    "tanh": torch.tanh,
    **{name: getattr(torch, name) for name in ("sin", "tan", "atan", "atan2", "cosh", "erfc")},
    "to_f16": torch.Tensor.half,
    "where": torch.where,
    "slice_update": lambda x, update, start: x.slice_scatter(update, 0, start, start + len(update)),
    "take": lambda x, indices, axis: x.index_select(axis, indices),
    "take_along_axis": lambda x, indices, axis: x.gather(axis, indices),
    "put_along_axis": lambda x, indices, values, axis: x.scatter(axis, indices, values),
    "scatter_add_axis": lambda x, indices, values, axis: x.scatter_add(axis, indices, values),
    "sum": lambda x, axis: x.sum(axis),
    "max": lambda x, axis: x.amax(axis),
    "remainder": lambda x, divisor: x.fmod(divisor),
    "tanh_of_columns": lambda x, count: x[:, :count].tanh(),
    "argmax": lambda x, axis: x.argmax(axis),
    "sort": torch.msort,
    "matmul": torch.matmul,
    "conv": partial(F.conv2d, padding=1),
    "solve": torch.linalg.solve,
    "batched_matmul": torch.bmm,
    "cumsum": lambda x, axis: x.cumsum(axis),
    "spectrum": lambda x: torch.fft.rfft(x).real,
    "determinant": torch.linalg.det,
    "qr": lambda x: torch.linalg.qr(x).R.abs(),
    "svd": lambda x: torch.linalg.svd(x, full_matrices=False).S,
    "eigh": lambda x: torch.linalg.eigh(x + x.T).eigenvalues,
    "conv_gradient": conv_gradient,
    "pool_gradient": lambda x, size: gradient(x, lambda x: F.avg_pool2d(x, size)),
    "take_gradient": lambda x, indices, axis: gradient(x, lambda x: x.gather(axis, indices)),
    "attention": attention,
    "cached_attention": lambda *cache: attention(*(x.transpose(0, 1) for x in cache)),
    "group_norm": group_norm,
    "distances": torch.cdist,
    "gelu": F.gelu,
    "leaky_relu": F.leaky_relu,
    "adam": adam,
    "softmax": lambda x: x.softmax(-1),
    "layer_norm": lambda x, gamma, beta: F.layer_norm(x, gamma.shape, gamma, beta),
}

# PyTorch has no negative strides.
TORCH_VIEWS = {**VIEWS, "reversed": lambda x: x.flip(1), "upside_down": lambda x: x.flip(0)}
MODELS = torch_models.JOBS | torch_training.JOBS


def prepare(
    op: str, arrays: list[Array], views: list[str | None], args: dict[str, Any], device: str
) -> Job:
    inputs = [torch.tensor(native(x), device=device) for x in arrays]
    if op in MODELS:
        job = MODELS[op](inputs, args, device)
    else:
        in_bf16 = args.pop("bf16", False)
        inputs = [x.bfloat16() for x in inputs] if in_bf16 else inputs
        function = through(partial(OPS[op], **args), views, TORCH_VIEWS)
        job = Job(partial(function, *inputs), lambda result: result.float() if in_bf16 else result)
    wait = torch.cuda.synchronize if device == "cuda" else None
    return Job(job.run, lambda result: job.answer(result).numpy(force=True), wait)
