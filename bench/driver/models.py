"""The `models` suite: pretrained models and training steps."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from .rows import Input, Row, f32, indices

PEERS = ("torch", "torchx")


def _generation(name: str, repo: str) -> Row:
    args = {"repo": repo, "prompt": "The capital of France is Paris, and", "new_tokens": 32}
    return Row(name, "generate", [], args, tolerance=0, peers=PEERS)


def _training(name: str, op: str, images: Input, kernels: list[Input]) -> Row:
    """Kernels are laid out as in Axon. The answer is the logits after a few steps."""
    inputs = [images, indices(32, below=10), *kernels]
    args: dict[str, object] = {"scale": 0.05, "dropout": 0.25, "rate": 1e-3, "check_steps": 3}
    return Row(name, op, inputs, args, tolerance=1e-3, peers=PEERS)


MINILM = Row(
    "MiniLM, 8x64 tokens",
    "encode",
    [indices(8, 64, below=30522)],
    {"repo": "sentence-transformers/all-MiniLM-L6-v2", "onnx_repo": "Xenova/all-MiniLM-L6-v2"},
    peers=("torch", "onnx", "torchx"),
)
SMOLLM = _generation("SmolLM2-135M, 8 + 32 tokens", "HuggingFaceTB/SmolLM2-135M-Instruct")

# Rounding to bf16 can flip a close choice, and the texts then part for good.
SMOLLM_BF16 = replace(
    SMOLLM,
    name="SmolLM2-135M in bf16, 8 + 32 tokens",
    args={**SMOLLM.args, "bf16": True, "check_tokens": 4},
    peers=("torch",),
    baseline=SMOLLM.args,
)

ROWS = [
    MINILM,
    replace(MINILM, name="MiniLM eager, 8x64 tokens", args={**MINILM.args, "eager": True}),
    _generation("distilgpt2, 8 + 32 tokens", "distilbert/distilgpt2"),
    SMOLLM,
    SMOLLM_BF16,
    Row(
        "ResNet-50, one image",
        "classify",
        [f32(1, 224, 224, 3)],
        {"repo": "microsoft/resnet-50"},
        peers=PEERS,
    ),
    Row(
        "whisper-tiny, one forward pass",
        "transcribe",
        [f32(1, 3000, 80), indices(1, 4, below=50000)],
        {"repo": "openai/whisper-tiny"},
        tolerance=1e-3,
        peers=PEERS,
    ),
    _training("MLP training step", "train_mlp", f32(32, 784), [f32(784, 128), f32(128, 10)]),
    _training(
        "CNN training step",
        "train_cnn",
        f32(32, 28, 28, 1),
        [f32(3, 3, 1, 16), f32(3, 3, 16, 32), f32(800, 64), f32(64, 10)],
    ),
]


def with_random_weights(rows: list[Row], folder: Path) -> list[Row]:
    """Writes the rows' models to `folder`, with seeded weights. Prompts become seeded tokens."""
    repos = {str(row.args["repo"]) for row in rows if "repo" in row.args}
    command = [sys.executable, "-B", "-m", "peers.random_weights", str(folder), *repos]
    subprocess.run(command, stdout=sys.stderr, check=True)
    return [_from_folder(row, folder) if "repo" in row.args else row for row in rows]


def _from_folder(row: Row, folder: Path) -> Row:
    directory = {"directory": str(folder / str(row.args["repo"]))}
    return replace(
        row,
        inputs=row.inputs or [indices(1, 8, below=49152)],
        args=row.args | directory,
        baseline=row.baseline and row.baseline | directory,
        peers=tuple(peer for peer in row.peers if peer != "onnx"),
    )
