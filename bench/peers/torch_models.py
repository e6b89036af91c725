"""The pretrained models in PyTorch, through Transformers."""

from collections.abc import Callable
from typing import Any

import torch

from .job import Job

Args = dict[str, Any]


def library() -> Any:
    """Transformers is slow to import and large, so only the rows that need it pay for it."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def load(loader: Any, args: Args, device: str) -> Any:
    dtype = torch.bfloat16 if args.get("bf16") else torch.float32
    return (
        loader.from_pretrained(args.get("directory", args["repo"]), dtype=dtype).to(device).eval()
    )


def inference(run: Callable[[], torch.Tensor]) -> Job:
    return Job(torch.inference_mode()(run), lambda result: result)


def encode(inputs: list[torch.Tensor], args: Args, device: str) -> Job:
    model = load(library().AutoModel, args, device)
    (ids,) = inputs
    mask = torch.ones_like(ids)
    return inference(lambda: model(ids, attention_mask=mask).last_hidden_state)


def classify(inputs: list[torch.Tensor], args: Args, device: str) -> Job:
    model = load(library().AutoModelForImageClassification, args, device)
    model = model.to(memory_format=torch.channels_last)
    pixels = inputs[0].permute(0, 3, 1, 2)
    return inference(lambda: model(pixels).logits)


def transcribe(inputs: list[torch.Tensor], args: Args, device: str) -> Job:
    model = load(library().WhisperForConditionalGeneration, args, device)
    features, ids = inputs[0].transpose(1, 2).contiguous(), inputs[1]
    return inference(lambda: model(features, decoder_input_ids=ids, use_cache=False).logits)


def generate(inputs: list[torch.Tensor], args: Args, device: str) -> Job:
    model = load(library().AutoModelForCausalLM, args, device)
    if inputs:
        prompt = {"input_ids": inputs[0], "attention_mask": torch.ones_like(inputs[0])}
    else:
        tokenizer = library().AutoTokenizer.from_pretrained(args["repo"])
        prompt = tokenizer(args["prompt"], return_tensors="pt").to(device)
    count = args["new_tokens"]

    @torch.inference_mode()
    def run() -> Any:
        return model.generate(**prompt, do_sample=False, max_new_tokens=count)

    start = prompt["input_ids"].shape[1]
    return Job(run, lambda tokens: tokens[0, start : start + args.get("check_tokens", count)])


JOBS = {"encode": encode, "classify": classify, "transcribe": transcribe, "generate": generate}
