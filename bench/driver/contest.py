"""Gives each contestant several short turns at a row, so that drift hits all alike."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

from . import inputs
from .answers import Answer, difference
from .results import LABELS, Result, Timing
from .rows import Row
from .worker import Settings, Worker, WorkerDied

TURNS = 7


class Contest:
    """With `isolate`, each row gets fresh processes, which gives their peak memory a meaning."""

    def __init__(self, contestants: list[str], settings: Settings, isolate: bool) -> None:
        self.versions: dict[str, str] = {}
        self.missing: dict[str, str] = {}
        self._contestants = contestants
        self._settings = settings
        self._isolate = isolate
        self._workers: dict[str, Worker] = {}

    def run(self, row: Row) -> Result:
        result = Result(row.name, row.tags, row.flops, row.bytes_read)
        with tempfile.TemporaryDirectory(prefix="tenrec-bench-") as folder:
            files = [inputs.write(s, i, Path(folder, str(i))) for i, s in enumerate(row.inputs)]
            request = {"op": row.op, "args": row.args, "inputs": files}
            ready = {}
            for name in self._contestants:
                if (name == "tenrec" or name in row.peers) and self._worker(name):
                    reply = self._ask(name, request | {"answer": f"{folder}/{name}"}, result)
                    if "timing" in reply:
                        ready[name] = reply
            answers = {
                name: Answer(reply["dtype"], tuple(reply["shape"]), Path(folder, name))
                for name, reply in ready.items()
            }
            _check(answers, row, result)
            if row.baseline and "tenrec" in ready and self._worker("baseline"):
                other = request | {"args": row.baseline, "answer": f"{folder}/baseline"}
                ready["baseline"] = self._ask("baseline", other, result)
        medians, workers = self._take_turns(list(ready), result), dict(self._workers)
        result.baseline_ms = medians.pop("baseline", None)
        if self._isolate:
            self.close()
        for name, ms in medians.items():
            timing = ready[name]["timing"]
            result.timings[name] = Timing(ms, **timing, peak_mb=workers[name].peak_mb)
        return result

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def _take_turns(self, names: list[str], result: Result) -> dict[str, float]:
        times: dict[str, list[float]] = {name: [] for name in names}
        for name in names * TURNS:
            if name not in result.errors:
                reply = self._ask(name, {"seconds": self._settings.seconds / TURNS}, result)
                times[name].append(reply.get("ms", 0.0))
        return {name: statistics.median(times[name]) for name in names if name not in result.errors}

    def _ask(self, name: str, request: dict[str, Any], result: Result) -> dict[str, Any]:
        try:
            reply = self._workers[name].ask(request)
        except WorkerDied as error:
            reply = {"error": str(error)}
            del self._workers[name]
        if "error" in reply:
            result.errors[name] = reply["error"]
        return reply

    def _worker(self, name: str) -> Worker | None:
        if name not in self._workers and name not in self.missing:
            worker = Worker("tenrec" if name == "baseline" else name, self._settings)
            if "missing" in worker.hello:
                self.missing[name] = worker.hello["missing"]
                worker.close()
            else:
                self.versions[name] = worker.hello["version"]
                self._workers[name] = worker
        return self._workers.get(name)


def _check(answers: dict[str, Answer], row: Row, result: Result) -> None:
    """Holds every answer to the first peer's."""
    if not answers:
        return
    reference = next((name for name in answers if name != "tenrec"), "tenrec")
    expected = answers.pop(reference)
    result.traffic += expected.nbytes
    result.checked = "tenrec" in answers
    for name, answer in answers.items():
        if problem := difference(answer, expected, row.tolerance):
            result.disagreements.append(f"{LABELS[name]} against {LABELS[reference]}: {problem}")
