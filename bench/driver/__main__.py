"""Times Tenrec beside its peers on the same inputs and threads, and checks that they agree."""

import argparse
import json
import re
import subprocess
import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from . import cliffs, huge, limits, machine, models, ops, report
from .contest import Contest
from .results import LABELS, PEERS, Result
from .rows import Row
from .worker import ROOT, Settings, compile_project

SUITES = {"ops": ops.ROWS, "huge": huge.ROWS, "cliffs": cliffs.ROWS, "models": models.ROWS}
SECONDS = {"ops": 0.3, "huge": 0.3, "cliffs": 0.1, "models": 3.0}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, default="ops")
    parser.add_argument("--only", metavar="PATTERN", help="rows whose name this regex matches")
    parser.add_argument("--peers", type=parse_peers, help=f"none, or some of {','.join(PEERS)}")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, help="time to spend on each measurement")
    parser.add_argument("--random-weights", action="store_true", help="download no models")
    parser.add_argument("--json", type=Path, help="results file (default: _build/bench/SUITE.json)")
    options = parser.parse_args()

    if options.peers is None:
        options.peers = PEERS if options.device == "cpu" else ["torch"]
    if options.device == "cuda" and set(options.peers) - {"torch"}:
        parser.error("the only peer on cuda is torch")
    try:
        pattern = re.compile(options.only or "", re.IGNORECASE)
    except re.error as error:
        parser.error(f"--only: {error}")
    options.rows = [row for row in SUITES[options.suite] if pattern.search(row.name)]
    if not options.rows:
        parser.error(f"no row of {options.suite} matches {options.only!r}")
    return options


def parse_peers(text: str) -> list[str]:
    names = set() if text == "none" else set(text.split(","))
    if unknown := names - set(PEERS):
        raise argparse.ArgumentTypeError(f"unknown peer: {', '.join(sorted(unknown))}")
    return [name for name in PEERS if name in names]


def run(contest: Contest, rows: list[Row]) -> list[Result]:
    results = []
    for row in rows:
        results.append(contest.run(row))
        times = ", ".join(f"{name} {t.ms:.4g}" for name, t in results[-1].timings.items())
        print(f"{row.name}: {times}", file=sys.stderr)
    return results


def main() -> int:
    options = parse_options()
    seconds = options.seconds or SECONDS[options.suite]
    settings = Settings(options.device, machine.claim_threads(), seconds)
    try:
        compile_project(settings)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"could not compile Tenrec: {error}")

    is_models = options.suite == "models"
    if options.random_weights:
        options.rows = models.with_random_weights(options.rows, ROOT / "_build/bench/models")
    wants_limits = options.suite in ("ops", "huge") and not options.only
    isolate = is_models and options.device == "cpu"
    with closing(Contest(["tenrec", *options.peers], settings, isolate)) as contest:
        results = run(contest, options.rows)
        probes = run(contest, limits.PROBES) if wants_limits else []
    best = limits.best_seen(results + probes) if probes else None

    contest.versions.pop("baseline", None)
    versions = ", ".join(f"{LABELS[name]} {v}" for name, v in contest.versions.items())
    setting = f"{machine.describe()}, {settings.threads} threads, device {settings.device}"
    print(f"\n{setting}. {versions}.\n")
    if is_models:
        report.models(results)
    else:
        report.ops(results, best)
    report.checks(results + probes, contest.missing)

    saved = {
        "suite": options.suite,
        "setting": setting,
        "versions": contest.versions,
        "missing": contest.missing,
        "limits": asdict(best) if best else None,
        "rows": [
            asdict(r)
            | {"ratio": r.ratio, "fastest_peer": LABELS.get(r.fastest_peer or "")}
            | {"share": best.share(r) if best else None}
            for r in results
        ],
    }
    path = options.json or ROOT / "_build" / "bench" / f"{options.suite}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(saved, indent=1) + "\n")
    print(f"\nSaved to {path}", file=sys.stderr)
    return int("tenrec" in contest.missing or any(r.failed for r in results + probes))


if __name__ == "__main__":
    sys.exit(main())
