"""A contestant's OS process, which answers one JSON request per line."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

# Libraries log to standard output too, so replies are marked.
MARK = "@reply "


class WorkerDied(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    device: str
    threads: int
    seconds: float

    def environment(self) -> dict[str, str]:
        pools = ("TENREC", "OMP", "MKL", "OPENBLAS")
        threads = {f"{pool}_NUM_THREADS": str(self.threads) for pool in pools}
        # The test environment is the one that has the model packages.
        defaults = {"MIX_ENV": "test", "TOKENIZERS_PARALLELISM": "false"}
        if not (ROOT / "deps" / "nx").is_dir():
            defaults["TENREC_NO_HEX"] = "1"
        return {**defaults, **os.environ, **threads}


def compile_project(settings: Settings) -> None:
    command = ["mix", "compile"]
    subprocess.run(command, cwd=ROOT, env=settings.environment(), stdout=sys.stderr, check=True)


class Worker:
    """Starts a contestant. `hello` holds its version, or under "missing" why it cannot run.

    The process is suspended between requests, since idle thread pools spin and would take
    cores from the next contestant.
    """

    def __init__(self, name: str, settings: Settings) -> None:
        if name in ("tenrec", "torchx"):
            command = ["mix", "run", "--no-compile", "bench/nx/worker.exs"]
        else:
            command = [sys.executable, "-B", "-m", "peers"]
        self.peak_mb: float | None = None
        self._process = subprocess.Popen(
            [*command, name, settings.device],
            cwd=ROOT,
            env=settings.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            self.hello = self._reply()
        except WorkerDied as error:
            self.hello = {"missing": str(error)}

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        assert self._process.stdin
        self._signal(signal.SIGCONT)
        # If the process has ended, reading its reply says how.
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request) + "\n")
            self._process.stdin.flush()
        return self._reply()

    def close(self) -> None:
        """Ends the process and records its peak resident memory."""
        if self._process.returncode is not None:
            return
        self._signal(signal.SIGKILL)
        _, status, usage = os.wait4(self._process.pid, 0)
        self._process.returncode = os.waitstatus_to_exitcode(status)
        self.peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6

    def _reply(self) -> dict[str, Any]:
        assert self._process.stdout
        for line in self._process.stdout:
            if line.startswith(MARK):
                self._signal(signal.SIGSTOP)
                reply: dict[str, Any] = json.loads(line.removeprefix(MARK))
                return reply
            sys.stderr.write(line)
        self.close()
        raise WorkerDied(f"its process ended with status {self._process.returncode}")

    def _signal(self, number: int) -> None:
        # Popen.send_signal may reap the process, which would lose its resource usage.
        os.kill(self._process.pid, number)
