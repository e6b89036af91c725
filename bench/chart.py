#!/usr/bin/env python3
"""Draws Tenrec's ratio to the fastest peer of each row, from bench/run's JSON, as an SVG."""

import argparse
import json
import math
import sys
from html import escape
from pathlib import Path

WIDTH, LEFT, RIGHT, TOP, STEP = 900, 320, 150, 76, 22
FASTER, SLOWER = "#2a7f62", "#c8553d"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(content)}</text>'


def draw(rows: list[tuple[str, float, str]], setting: str) -> str:
    """Bars start at 1x on a log scale, so that twice and half as fast look equally far."""
    logs = [math.log2(ratio) for _, ratio, _ in rows]
    low, high = math.floor(min(-1, *logs)), math.ceil(max(1, *logs))
    bottom = TOP + STEP * len(rows)

    def x(log: float) -> float:
        return LEFT + (log - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 22, "Tenrec's speed over the fastest peer's", 'font-size="15" font-weight="bold"'),
        text(12, 40, setting, 'fill="#555"'),
    ]
    for tick in range(low, high + 1):
        colour = "#ddd" if tick else "#333"
        parts.append(f'<path d="M{x(tick):.1f} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x(tick), TOP - 10, f"{2.0**tick:.3g}x", 'text-anchor="middle"'))
    for index, ((name, ratio, peer), log) in enumerate(zip(rows, logs, strict=True)):
        y = TOP + STEP * index
        start, end = sorted((x(0), x(log)))
        parts += [
            text(LEFT - 10, y + 14, name, 'text-anchor="end"'),
            f'<rect x="{start:.1f}" y="{y + 3}" width="{end - start:.1f}" height="{STEP - 7}"'
            f' fill="{FASTER if ratio >= 1 else SLOWER}"/>',
            text(end + 6, y + 14, f"{ratio:.2f}x {peer}"),
        ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="JSON files saved by bench/run")
    runs = [json.loads(path.read_text()) for path in parser.parse_args().results]
    rows = [
        (row["name"], row["ratio"], row["fastest_peer"])
        for run in runs
        for row in run["rows"]
        if row["ratio"]
    ]
    if not rows:
        sys.exit("nothing to draw: no row was timed beside a peer")
    sys.stdout.write(draw(rows, "; ".join(dict.fromkeys(run["setting"] for run in runs))))


if __name__ == "__main__":
    main()
