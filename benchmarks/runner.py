"""Runs one contender, in a process of its own: `runner WORKLOAD CONTENDER`.

Each line of its input names the folder of a task, and a budget in seconds.
"""

import ctypes
import gc
import json
import re
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import features, formulas, workloads
from benchmarks.task import Answer, Contender, Task, objectives

OURS, DONE = "gramian", "The result is written."
WORKLOADS = workloads.WORKLOADS | features.WORKLOADS | formulas.WORKLOADS


def save_task(task: Task, folder: Path) -> None:
    """Arrays go in formats that any version of NumPy reads."""
    fields = vars(task) | task.extra
    del fields["extra"]
    plain = {}
    for name, value in fields.items():
        if sparse.issparse(value):
            sparse.save_npz(folder / f"{name}.npz", value, compressed=False)
        elif hasattr(value, "to_pickle"):
            value.to_pickle(folder / f"{name}.frame")
        elif isinstance(value, np.ndarray):
            np.save(folder / f"{name}.npy", value)
        else:
            plain[name] = value
    (folder / "task.json").write_text(json.dumps(plain))


def _load_task(folder: Path) -> Task:
    fields = json.loads((folder / "task.json").read_text())
    fields |= {file.stem: np.load(file) for file in folder.glob("*.npy")}
    fields |= {file.stem: sparse.load_npz(file) for file in folder.glob("*.npz")}
    for file in folder.glob("*.frame"):
        import pandas as pd

        fields[file.stem] = pd.read_pickle(file)
    own = {name: fields.pop(name) for name in Task.__dataclass_fields__ if name in fields}
    return Task(**own, extra=fields)


def _memory(field: str) -> float:
    """In MB, on Linux."""
    with suppress(OSError):
        return (
            int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
        )
    return np.nan


def _timed(contender: Contender, task: Task, tol: Any) -> tuple[float, Answer]:
    start = time.perf_counter()
    answer = contender.solve(task, tol)
    return answer.seconds or time.perf_counter() - start, answer


def measure(contender: Contender, task: Task, limit: Any, budget: float) -> dict[str, Any]:
    """Time the loosest tolerance that is accurate. Give up on one that is slow and still is not."""
    for attempt, tol in enumerate(contender.tolerances):
        seconds, answer = _timed(contender, task, tol)
        values = objectives(task, answer)
        accurate = limit is None or bool(np.all(values <= limit))
        if accurate or (seconds > budget and attempt > 0):
            break
    memory = np.nan
    # A long run needs no repeat, unless it was the first and may have included compilation.
    if accurate and (seconds < 2 or (attempt == 0 and seconds < 30)):
        time.sleep(0.2)  # Let idle BLAS threads, woken by the judging, stop spinning.
        with suppress(OSError, AttributeError):
            ctypes.CDLL("libc.so.6").malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
        before, deadline = _memory("VmRSS"), time.perf_counter() + 0.7
        times = [_timed(contender, task, tol)[0]]
        memory = _memory("VmHWM") - before if answer.seconds is None else np.nan
        while time.perf_counter() < deadline or (len(times) < 3 and times[0] < 1):
            times.append(_timed(contender, task, tol)[0])
        seconds = min(times)
    found = {"seconds": seconds, "memory": memory, "tol": tol, "accurate": accurate}
    return found | {"objectives": values.tolist()}


def run(folder: Path, workload: str, name: str, budget: float) -> None:
    warnings.simplefilter("ignore")
    race, best = WORKLOADS[workload], json.loads((folder / "best.json").read_text())
    try:
        limit = None if best is None or race.slack is None else np.array(best) * (1 + race.slack)
        contender = race.ours if name == OURS else race.peers[name]
        result = measure(contender, _load_task(folder), limit, budget)
    except (ImportError, FileNotFoundError):
        result = {"problem": "missing"}
    (folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    for folder, budget in map(json.loads, sys.stdin):
        run(Path(folder), sys.argv[1], sys.argv[2], budget)
        gc.collect()  # The next contender may need the memory.
        print(DONE, flush=True)
