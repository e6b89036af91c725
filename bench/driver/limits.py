"""The machine's limits, taken as the best that any contestant reaches."""

from dataclasses import dataclass

from .results import Result
from .rows import Row, f32, matmul

# The arrays are far larger than a cache, so that their speed is the memory's.
PROBES = [
    matmul("limit: matmul 2048 cube", f32(2048, 2048), f32(2048, 2048)),
    Row("limit: sum 256 MiB", "sum", [f32(8192, 8192)], {"axis": 1}),
    Row("limit: add one to 128 MiB", "add_one", [f32(4096, 8192)]),
]
BEYOND_CACHE = 128 * 2**20


@dataclass(frozen=True)
class Limits:
    gflops: float
    gbytes: float

    def share(self, result: Result) -> float | None:
        """The least time that arithmetic or memory allows, over Tenrec's time."""
        ms = result.ms("tenrec")
        floor = max(result.flops / self.gflops, result.traffic / self.gbytes) / 1e6
        return floor / ms if ms and "bf16" not in result.tags else None


def best_seen(results: list[Result]) -> Limits | None:
    fastest = [(r, min(t.ms for t in r.timings.values())) for r in results if r.timings]
    fastest = [(r, ms) for r, ms in fastest if "bf16" not in r.tags]
    # A convolution can be done with fewer operations than its row counts.
    gflops = [r.flops / ms / 1e6 for r, ms in fastest if r.flops and "conv" not in r.name]
    gbytes = [r.traffic / ms / 1e6 for r, ms in fastest if r.traffic >= BEYOND_CACHE]
    return Limits(max(gflops), max(gbytes)) if gflops and gbytes else None
