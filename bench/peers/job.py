"""A piece of work ready to be timed, and how it is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# Shorter calls are timed in batches, or the clock would be most of the figure.
SHORT_SECONDS = 1e-4
BATCH_SECONDS = 2e-3
# The same for queued work, whose wait would be.
SHORT_QUEUED_SECONDS = 5e-3
QUEUED_BATCH_SECONDS = 1e-2
# Longer calls need no warming up.
LONG_SECONDS = 0.4


@dataclass(frozen=True)
class Job:
    """`answer` turns the result of `run` into a NumPy array.

    Where `run` only queues its work, `wait` waits for that.
    """

    run: Callable[[], Any]
    answer: Callable[[Any], Any]
    wait: Callable[[], None] | None = None

    def finish(self, count: int) -> Any:
        for _ in range(count - 1):
            self.run()
        result = self.run()
        if self.wait:
            self.wait()
        return result


def first_run(job: Job) -> tuple[float, Any]:
    """Returns the milliseconds that it took, and the answer."""
    start = time.perf_counter()
    result = job.finish(1)
    return (time.perf_counter() - start) * 1e3, job.answer(result)


def turn(job: Job, seconds: float) -> float:
    """The median milliseconds of a call. `nx/timer.exs` follows the same steps."""
    warm = min(_samples(job, 1, seconds / 4))
    if warm > LONG_SECONDS:
        return warm * 1e3
    short = SHORT_QUEUED_SECONDS if job.wait else SHORT_SECONDS
    length = QUEUED_BATCH_SECONDS if job.wait else BATCH_SECONDS
    batch = int(length / warm) if warm < short else 1
    return statistics.median(_samples(job, batch, seconds)) * 1e3


def _samples(job: Job, batch: int, seconds: float) -> list[float]:
    samples: list[float] = []
    start = time.perf_counter()
    while not samples or time.perf_counter() - start < seconds:
        samples.append(_sample(job, batch))
    return samples


def _sample(job: Job, batch: int) -> float:
    start = time.perf_counter()
    result = job.finish(batch)
    elapsed = time.perf_counter() - start
    del result
    return elapsed / batch
