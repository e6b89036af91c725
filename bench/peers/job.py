"""A piece of work ready to be timed, and how it is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# Shorter calls are timed in batches, or the clock would be most of the figure.
SHORT_SECONDS = 1e-4
BATCH_SECONDS = 2e-3
# Longer calls need no warming up.
LONG_SECONDS = 0.4


@dataclass(frozen=True)
class Job:
    """`run` returns once the work is done. `answer` turns its result into a NumPy array."""

    run: Callable[[], Any]
    answer: Callable[[Any], Any]


def first_run(job: Job) -> tuple[float, Any]:
    """Returns the milliseconds that it took, and the answer."""
    start = time.perf_counter()
    result = job.run()
    return (time.perf_counter() - start) * 1e3, job.answer(result)


def turn(job: Job, seconds: float) -> float:
    """The median milliseconds of a call. `nx/timer.exs` follows the same steps."""
    warm = min(_samples(job, 1, seconds / 4))
    if warm > LONG_SECONDS:
        return warm * 1e3
    batch = int(BATCH_SECONDS / warm) if warm < SHORT_SECONDS else 1
    return statistics.median(_samples(job, batch, seconds)) * 1e3


def _samples(job: Job, batch: int, seconds: float) -> list[float]:
    samples: list[float] = []
    start = time.perf_counter()
    while not samples or time.perf_counter() - start < seconds:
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
