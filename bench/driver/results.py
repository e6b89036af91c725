"""What was measured for one row."""

from dataclasses import dataclass, field

LABELS = {
    "tenrec": "Tenrec",
    "torch": "PyTorch",
    "jax": "JAX",
    "numpy": "NumPy",
    "onnx": "ONNX Runtime",
    "torchx": "Torchx",
    "baseline": "Tenrec's baseline",
}
PEERS = [name for name in LABELS if name not in ("tenrec", "baseline")]


@dataclass
class Timing:
    """A median. Models add peak resident memory, and on Nx the time to trace and to compile."""

    ms: float
    first_ms: float
    peak_mb: float | None = None
    trace_ms: float | None = None
    compile_ms: float | None = None


@dataclass
class Result:
    name: str
    tags: tuple[str, ...]
    flops: int
    traffic: int
    timings: dict[str, Timing] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    disagreements: list[str] = field(default_factory=list)
    checked: bool = False
    baseline_ms: float | None = None

    def ms(self, contestant: str) -> float | None:
        timing = self.timings.get(contestant)
        return timing.ms if timing else None

    def speedup(self, peer: str | None) -> float | None:
        """How many times as fast as `peer` Tenrec is."""
        ours, theirs = self.ms("tenrec"), self.ms(peer) if peer else None
        return theirs / ours if ours and theirs else None

    @property
    def fastest_peer(self) -> str | None:
        peers = (name for name in self.timings if name != "tenrec")
        return min(peers, key=lambda name: self.timings[name].ms, default=None)

    @property
    def ratio(self) -> float | None:
        return self.speedup(self.fastest_peer)

    @property
    def failed(self) -> bool:
        return "tenrec" in self.errors or bool(self.disagreements)
