"""The processor that the benchmark runs on."""

import os
import platform
import re
from pathlib import Path


def claim_threads() -> int:
    """Returns the thread count, and confines this process and its children to as many cores.

    JAX has no setting for its thread count, but it obeys the affinity mask.
    """
    wanted = int(os.environ.get("TENREC_NUM_THREADS", "0"))
    if not hasattr(os, "sched_setaffinity"):
        return wanted or os.cpu_count() or 1
    cores = sorted(os.sched_getaffinity(0))
    threads = wanted or len(cores)
    os.sched_setaffinity(0, cores[:threads])
    return threads


def describe() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    name = model[1] if model else platform.machine()
    levels = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    return next((f"{name} ({level})" for flag, level in levels.items() if flag in text), name)
