"""Runs one row on each contestant in turn, so that drift in the machine hits all alike."""

import tempfile
from pathlib import Path
from typing import Any

from . import inputs
from .answers import Answer, difference
from .results import LABELS, Result, Timing
from .rows import Row
from .worker import Settings, Worker, WorkerDied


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
            answers = {}
            for name in self._contestants:
                if name == "tenrec" or name in row.peers:
                    if answer := self._time(name, request, Path(folder, name), result):
                        answers[name] = answer
            _check(answers, row, result)
        return result

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def _time(
        self, name: str, request: dict[str, Any], path: Path, result: Result
    ) -> Answer | None:
        worker = self._worker(name)
        if worker is None:
            return None
        try:
            reply = worker.ask({**request, "answer": str(path), "seconds": self._settings.seconds})
        except WorkerDied as error:
            reply = {"error": str(error)}
            del self._workers[name]
        if self._isolate:
            self.close()

        if "error" in reply:
            result.errors[name] = reply["error"]
        if "timing" not in reply:
            return None
        result.timings[name] = Timing(**reply["timing"], peak_mb=worker.peak_mb)
        return Answer(reply["dtype"], tuple(reply["shape"]), path)

    def _worker(self, name: str) -> Worker | None:
        if name not in self._workers and name not in self.missing:
            worker = Worker(name, self._settings)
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
