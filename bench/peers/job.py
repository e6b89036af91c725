"""A piece of work ready to be timed, and how it is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# Shorter calls are timed in batches, or the clock would be most of the figure.
SHORT_SECONDS = 1e-4
BATCH_SECONDS = 2e-3


@dataclass(frozen=True)
class Job:
    """`run` returns once the work is done. `answer` turns its result into a NumPy array."""

    run: Callable[[], Any]
    answer: Callable[[Any], Any]


def measure(job: Job, seconds: float) -> tuple[dict[str, float], Any]:
    """Returns the timing and the answer. `nx/timer.exs` follows the same steps."""
    start = time.perf_counter()
    result = job.run()
    first = time.perf_counter() - start
    answer = job.answer(result)
    del result

    warm = first if first > seconds / 5 else min(_samples(job, 1, seconds / 5))
    batch = int(BATCH_SECONDS / warm) if warm < SHORT_SECONDS else 1
    samples = _samples(job, batch, seconds)
    median = statistics.median(samples)
    return {"ms": median * 1e3, "samples": len(samples), "first_ms": first * 1e3}, answer


def _samples(job: Job, batch: int, seconds: float) -> list[float]:
    """Samples for `seconds`, or for twice as long if it takes that to get three."""
    samples: list[float] = []
    start = time.perf_counter()
    while not samples or time.perf_counter() - start < seconds * (2 if len(samples) < 3 else 1):
        samples.append(_sample(job.run, batch))
    return samples


def _sample(run: Callable[[], Any], batch: int) -> float:
    start = time.perf_counter()
    for _ in range(batch - 1):
        run()
    result = run()
    elapsed = time.perf_counter() - start
    del result
    return elapsed / batch
