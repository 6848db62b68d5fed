"""Times of whole processes: from a CSV file to a summary or predictions, and starting up."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.datasets import Maker

ROWS, COLUMNS = 1_000_000, 20

_FIT = """
import sys
import pandas as pd
import statsmodels.api as sm

frame = pd.read_csv(sys.argv[1])
y, weights = frame.pop("y"), frame.pop("w") if "w" in frame else None
X = sm.add_constant(frame)
print({}.fit().summary())
"""
_PREDICT = """
import sys
import numpy as np
import pandas as pd

X = pd.read_csv(sys.argv[1]).filter(like="x")
(X @ np.full(X.shape[1], 0.1)).to_csv(sys.argv[1] + ".out", index=False)
"""


class Command(NamedTuple):
    family: str
    #: The same job with pandas and statsmodels.
    yardstick: str
    target: float = 1


COMMANDS = {
    "csv-to-table": Command(
        "gaussian", _FIT.format("(sm.OLS(y, X) if weights is None else sm.WLS(y, X, weights))"), 3
    ),
    "csv-logistic": Command(
        "binomial", _FIT.format("sm.GLM(y, X, sm.families.Binomial(), var_weights=weights)")
    ),
    "csv-predict": Command("gaussian", _PREDICT),
}


def race(name: str, variant: str | None) -> None:
    """The best of three runs each, after one to warm the caches."""
    print(f"\n{name}{f' ({variant})' if variant else ''}", flush=True)
    family, yardstick, target = COMMANDS[name]
    with tempfile.TemporaryDirectory() as folder:
        path, model = f"{folder}/data.csv", f"{folder}/model.json"
        ours = _write(path, ROWS, family, variant)
        if yardstick == _PREDICT:
            _seconds([*ours, "--save", model])
            ours = ["-m", "gramian", "predict", model, path, "--output", f"{folder}/out.csv"]
        seconds = []
        for title, arguments in {"gramian": ours, "yardstick": ["-c", yardstick, path]}.items():
            try:
                seconds.append(_best(arguments))
            except subprocess.CalledProcessError as error:
                reason = (error.stderr.strip().splitlines() or ["killed"])[-1]
                print(f"  {title:30} failed: {reason[:90]}")
                return
            print(f"  {title:30} {1000 * seconds[-1]:11.5g} ms", flush=True)
    ratio, target = seconds[1] / seconds[0], 1 if variant else target
    print(f"  ratio {ratio:.1f} to the yardstick; target {target}: {_verdict(ratio >= target)}")


def start_up() -> None:
    print("\nstart-up", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        small_fit = _write(f"{folder}/data.csv", 200, "gaussian", None)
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


def _write(path: str, rows: int, family: str, variant: str | None) -> list[str]:
    """Write a table, and return the interpreter's arguments that fit it."""
    maker = Maker(None if variant == "frame" else variant)
    task = maker.task(family, maker.dense(rows, COLUMNS))
    columns = {"y": task.y} | {f"x{j}": task.X[:, j] for j in range(COLUMNS)}
    weighted = task.weights is not None
    pl.DataFrame(columns | ({"w": task.weights} if weighted else {})).write_csv(path)
    options = ["--family", family, *(["--weights", "w"] if weighted else [])]
    return ["-m", "gramian", "fit", path, "y ~ .", *options]


def _seconds(arguments: list[str], environment: dict[str, str] | None = None) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments],
        check=True,
        capture_output=True,
        text=True,
        # An installed package has its bytecode, so the first run must be able to write ours.
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | (environment or {}),
    )
    return time.perf_counter() - start


def _best(arguments: list[str]) -> float:
    repeats = 3 if _seconds(arguments) < 5 else 1
    return min(_seconds(arguments) for _ in range(repeats))


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"
