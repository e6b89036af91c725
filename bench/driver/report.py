"""Prints results as Markdown. A ratio above 1 means that Tenrec is faster."""

from statistics import geometric_mean

from .limits import Limits
from .results import LABELS, Result

GROUPS = {
    "large": "Large rows",
    "core": "Indexing ops, add, tanh, sums and matmul",
    "indexing": "The seven indexing ops",
}


def ops(results: list[Result], limits: Limits | None) -> None:
    names = _contestants(results)
    _table(
        ["Op, median ms", *(LABELS[n] for n in names), "vs fastest peer", "Share of limit"],
        [
            [
                r.name,
                *(_time(r, n) for n in names),
                _ratio(r.ratio),
                f"{share:.0%}" if limits and (share := limits.share(r)) else "",
            ]
            for r in results
        ],
    )
    groups = {label: [r for r in results if tag in r.tags] for tag, label in GROUPS.items()}
    _summary({"All rows": results, **groups})
    for r in results:
        if "tiny" in r.tags and (speedup := r.speedup("torchx")):
            print(f"- {r.name}: Tenrec takes {1 / speedup:.2f} of Torchx's time.")
    if limits:
        print(
            f"- Limits: {limits.gflops:.0f} GFLOP/s in f32 and {limits.gbytes:.1f} GB/s streaming."
            " A row that fits in cache can pass 100%."
        )


def models(results: list[Result]) -> None:
    names = _contestants(results)
    labels = [LABELS[n] for n in names]
    peers = [n for n in names if n != "tenrec"]
    _table(
        ["Model, median ms", *labels, *(f"vs {LABELS[n]}" for n in peers)],
        [
            [r.name, *(_time(r, n) for n in names), *(_ratio(r.speedup(n)) for n in peers)]
            for r in results
        ],
    )
    _table(
        ["Peak resident MB", *labels, "Tenrec / PyTorch"],
        [_memory(r, names) for r in results if any(t.peak_mb for t in r.timings.values())],
    )
    _table(
        ["Start-up, ms", "Nx tracing", "Tracing and compiling", "Ratio", "First run"],
        [
            [r.name, _ms(t.trace_ms), _ms(t.compile_ms), _ratio(t.compile_ms / t.trace_ms)]
            + [_ms(t.first_ms)]
            for r in results
            if (t := r.timings.get("tenrec")) and t.trace_ms and t.compile_ms
        ],
    )
    _summary({"All rows": results})
    for r in results:
        if r.baseline_ms and (ms := r.ms("tenrec")):
            print(f"- {r.name}: {r.baseline_ms / ms:.2f}x the speed of Tenrec's own f32, in turns.")


def checks(results: list[Result], missing: dict[str, str]) -> None:
    compared = [r for r in results if r.checked]
    agreeing = sum(not r.disagreements for r in compared)
    if compared:
        print(f"- Answers agree on {agreeing} of the {len(compared)} rows that could be compared.")
    else:
        print("- No answer of Tenrec's was compared with a peer's.")
    for r in results:
        for problem in r.disagreements:
            print(f"- **Answers differ** on {r.name}. {problem}")
        for name, error in r.errors.items():
            print(f"- {LABELS[name]} failed on {r.name}: {error.strip().splitlines()[0]}")
    for name, reason in missing.items():
        print(f"- {LABELS[name]} was skipped: {reason}")


def _summary(groups: dict[str, list[Result]]) -> None:
    lines = []
    for label, results in groups.items():
        if ratios := [(r.ratio, r.name) for r in results if r.ratio]:
            mean = geometric_mean(ratio for ratio, _ in ratios)
            lowest, name = min(ratios)
            count = f"{len(ratios)} of {len(results)}"
            lines.append([label, count, _ratio(mean), f"{_ratio(lowest)} ({name})"])
    _table(["Against the fastest peer", "Rows timed", "Geometric mean", "Lowest"], lines)


def _memory(result: Result, names: list[str]) -> list[str]:
    peaks = {name: t.peak_mb for name, t in result.timings.items() if t.peak_mb}
    ratio = peaks["tenrec"] / peaks["torch"] if {"tenrec", "torch"} <= peaks.keys() else None
    return [result.name, *(f"{peaks[n]:.0f}" if n in peaks else "" for n in names), _ratio(ratio)]


def _contestants(results: list[Result]) -> list[str]:
    return [n for n in LABELS if any(n in r.timings or n in r.errors for r in results)]


def _time(result: Result, name: str) -> str:
    return "failed" if name in result.errors else _ms(result.ms(name))


def _ms(ms: float | None) -> str:
    if ms is None:
        return ""
    return f"{ms:.0f}" if ms >= 100 else f"{ms:.3g}"


def _ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def _table(header: list[str], lines: list[list[str]]) -> None:
    """Prints the columns that hold anything, padded so that they also read well as text."""
    if not lines:
        return
    columns = [c for c in zip(header, *lines, strict=True) if any(c[1:])]
    padded = []
    for index, (title, *cells) in enumerate(columns):
        width = max(4, len(title), *map(len, cells))
        pad, rule = (str.rjust, "-" * (width - 1) + ":") if index else (str.ljust, "-" * width)
        padded.append([pad(cell, width) for cell in (title, rule, *cells)])
    for line in zip(*padded, strict=True):
        print(f"| {' | '.join(line)} |")
    print()
