"""Serves the driver's requests as one peer: `python -m peers NAME DEVICE`."""

import importlib
import json
import sys
from types import ModuleType
from typing import Any

from .job import Job, first_run, turn

DTYPES = {
    "u8": "uint8",
    "s32": "int32",
    "s64": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}
NAMES = {numpy_name: name for name, numpy_name in DTYPES.items()}


def reply(message: dict[str, Any]) -> None:
    print("@reply", json.dumps(message), flush=True)


def prepare(
    peer: ModuleType, request: dict[str, Any], device: str
) -> tuple[Job | None, dict[str, Any]]:
    import numpy as np  # Imported late, so that its absence is reported like any other.

    specs = request["inputs"]
    arrays = [np.fromfile(s["path"], DTYPES[s["dtype"]]).reshape(s["shape"]) for s in specs]
    job = peer.prepare(request["op"], arrays, [s["view"] for s in specs], request["args"], device)
    if job is None:
        return None, {}
    first_ms, answer = first_run(job)
    np.ascontiguousarray(answer).tofile(request["answer"])
    timing = {"first_ms": first_ms}
    return job, {"timing": timing, "dtype": NAMES[answer.dtype.name], "shape": answer.shape}


def main() -> None:
    name, device = sys.argv[1:]
    try:
        peer = importlib.import_module(f"peers.{name}_peer")
    except ImportError as error:
        reply({"missing": f"{error} (TENREC_BENCH_PYTHON chooses the Python)"})
        return
    reply({"version": peer.VERSION})
    job = None
    for request in map(json.loads, sys.stdin):
        try:
            if job and "seconds" in request:
                reply({"ms": turn(job, request["seconds"])})
            else:
                job, message = prepare(peer, request, device)
                reply(message)
        except Exception as error:
            reply({"error": f"{type(error).__name__}: {error}"})


if __name__ == "__main__":
    main()
