"""One Adam step of a small MLP or CNN in PyTorch, starting from the kernels that Axon gets."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .job import Job


class ChannelsLastFlatten(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def dense(kernel: Tensor) -> nn.Module:
    layer = nn.Linear(kernel.shape[0], kernel.shape[1])
    layer.load_state_dict({"weight": kernel.T, "bias": torch.zeros(kernel.shape[1])})
    return layer


def conv_block(kernel: Tensor) -> nn.Module:
    size, _, inputs, outputs = kernel.shape
    layer = nn.Conv2d(inputs, outputs, size)
    layer.load_state_dict({"weight": kernel.permute(3, 2, 0, 1), "bias": torch.zeros(outputs)})
    return nn.Sequential(layer, nn.ReLU(), nn.MaxPool2d(2)).to(memory_format=torch.channels_last)


def mlp(kernels: list[Tensor], dropout: float) -> nn.Module:
    return nn.Sequential(dense(kernels[0]), nn.ReLU(), nn.Dropout(dropout), dense(kernels[1]))


def cnn(kernels: list[Tensor], dropout: float) -> nn.Module:
    blocks = map(conv_block, kernels[:2])
    return nn.Sequential(*blocks, ChannelsLastFlatten(), mlp(kernels[2:], dropout))


def train(
    build: Callable[[list[Tensor], float], nn.Module],
    inputs: list[Tensor],
    args: dict[str, Any],
    device: str,
) -> Job:
    images, labels, *kernels = inputs
    if images.dim() == 4:
        images = images.permute(0, 3, 1, 2)

    def stepper(dropout: float) -> Callable[[], Tensor]:
        model = build([kernel * args["scale"] for kernel in kernels], dropout).to(device)
        optimizer = torch.optim.Adam(model.parameters(), lr=args["rate"], fused=True)

        def step() -> Tensor:
            optimizer.zero_grad()
            logits: Tensor = model(images)
            F.cross_entropy(logits, labels).backward()
            optimizer.step()
            return logits

        return step

    def answer(_logits: Tensor) -> Tensor:
        # The libraries draw different dropout masks, so the check runs without.
        step = stepper(0.0)
        return [step() for _ in range(args["check_steps"])][-1]

    return Job(stepper(args["dropout"]), answer)


JOBS = {"train_mlp": partial(train, mlp), "train_cnn": partial(train, cnn)}
