"""Writes the benchmark's models with seeded weights: `python -m peers.random_weights DIR REPO...`.

They have the shapes of the pretrained ones, so they take as long, and need no network.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .torch_models import library

hf = library()

MODELS: dict[str, Callable[[], Any]] = {
    "sentence-transformers/all-MiniLM-L6-v2": lambda: hf.BertModel(
        hf.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    ),
    "distilbert/distilgpt2": lambda: hf.GPT2LMHeadModel(
        hf.GPT2Config(n_layer=6, pad_token_id=50256)
    ),
    "HuggingFaceTB/SmolLM2-135M-Instruct": lambda: hf.LlamaForCausalLM(
        hf.LlamaConfig(
            vocab_size=49152,
            hidden_size=576,
            intermediate_size=1536,
            num_hidden_layers=30,
            num_attention_heads=9,
            num_key_value_heads=3,
            pad_token_id=2,
            tie_word_embeddings=True,
        )
    ),
    "microsoft/resnet-50": lambda: hf.ResNetForImageClassification(
        hf.ResNetConfig(num_labels=1000)
    ),
    "openai/whisper-tiny": lambda: hf.WhisperForConditionalGeneration(hf.WhisperConfig()),
}


def main() -> None:
    folder, *repos = sys.argv[1:]
    for repo in repos:
        if not Path(folder, repo, "model.safetensors").exists():
            torch.manual_seed(0)
            MODELS[repo]().save_pretrained(Path(folder, repo))


if __name__ == "__main__":
    main()
