"""Times of whole processes: from a CSV file to a printed summary, and starting up."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from benchmarks.datasets import Maker

ROWS, COLUMNS, TARGET = 1_000_000, 20, 3

_YARDSTICK = """
import sys
import pandas as pd
import statsmodels.api as sm

frame = pd.read_csv(sys.argv[1])
y, weights = frame.pop("y"), frame.pop("w") if "w" in frame else None
X = sm.add_constant(frame)
print((sm.OLS(y, X) if weights is None else sm.WLS(y, X, weights)).fit().summary())
"""


def race(variant: str | None) -> None:
    """The csv-to-table row: the best of three runs each, after one to warm the caches."""
    print(f"\ncsv-to-table{f' ({variant})' if variant else ''}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        ours = _write(path, ROWS, variant)
        contenders = {"gramian": ours, "pandas and statsmodels": ["-c", _YARDSTICK, str(path)]}
        seconds = []
        for name, arguments in contenders.items():
            try:
                seconds.append(_best(arguments))
            except subprocess.CalledProcessError as error:
                reason = (error.stderr.strip().splitlines() or ["killed"])[-1]
                print(f"  {name:30} failed: {reason[:90]}")
                return
            print(f"  {name:30} {1000 * seconds[-1]:11.5g} ms", flush=True)
    ratio, target = seconds[1] / seconds[0], 1 if variant else TARGET
    print(f"  ratio {ratio:.1f} to {name}; target {target}: {_verdict(ratio >= target)}")


def start_up() -> None:
    print("\nstart-up", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        small_fit = _write(Path(folder, "data.csv"), 200, None)
        cache = {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
        for name, seconds, limit in [
            ("import gramian", _best(["-c", "import gramian"]), 0.2),
            ("first fit ever", _seconds(small_fit, cache), 10),
            ("small command-line fit", _best(small_fit), 1.5),
        ]:
            print(
                f"  {name:30} {1000 * seconds:11.5g} ms   "
                f"limit {limit:g} s: {_verdict(seconds < limit)}"
            )


def _write(path: Path, rows: int, variant: str | None) -> list[str]:
    """Write a table, and return the interpreter's arguments that fit it."""
    maker = Maker(None if variant == "frame" else variant)
    task = maker.task("gaussian", maker.dense(rows, COLUMNS))
    columns = {"y": task.y} | {f"x{j}": task.X[:, j] for j in range(COLUMNS)}
    weighted = task.weights is not None
    pl.DataFrame(columns | ({"w": task.weights} if weighted else {})).write_csv(path)
    return ["-m", "gramian", "fit", str(path), "y ~ .", *(["--weights", "w"] if weighted else [])]


def _seconds(arguments: list[str], environment: dict[str, str] | None = None) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments],
        check=True,
        capture_output=True,
        text=True,
        env=os.environ | (environment or {}),
    )
    return time.perf_counter() - start


def _best(arguments: list[str]) -> float:
    _seconds(arguments)
    return min(_seconds(arguments) for _ in range(3))


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"
