"""The text encoder in ONNX Runtime."""

import os
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from .job import Job
from .numpy_peer import Array, native

VERSION = onnxruntime.__version__


def prepare(
    _op: str, arrays: list[Array], _views: list[str | None], args: dict[str, Any], _device: str
) -> Job:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["TENREC_NUM_THREADS"])
    path = hf_hub_download(args["onnx_repo"], "onnx/model.onnx")
    model = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    ids = native(arrays[0])
    feed = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    return Job(lambda: model.run(["last_hidden_state"], feed)[0], np.asarray)
