"""Fits to X on a CUDA GPU: against a bare X.T @ X there, and against two of the host's threads."""

import importlib.util
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import gramian
from benchmarks.datasets import Maker

ROWS, COLUMNS = 10_000_000, 100
#: The most time for least squares in bare products, and the least speed-up for logistic regression.
MOST_PRODUCTS, LEAST_SPEED_UP = 1.5, 10


def race() -> None:
    print("\ngpu", flush=True)
    if not (libraries := _libraries()):
        print("  skipped: needs CuPy or PyTorch, and a CUDA GPU")
        return
    maker = Maker()
    X = maker.dense(ROWS, COLUMNS)
    amounts, labels = (maker.task(family, X).y for family in ("gaussian", "binomial"))
    on_host = gramian.LogisticRegression(n_jobs=2)
    host = _time("logistic, two host threads", on_host.fit, X, labels)
    for name, there in libraries.items():
        rows, logistic = there(X), gramian.LogisticRegression()
        bare = _time(f"{name} X.T @ X", lambda rows: float((rows.T @ rows)[0, 0]), rows)
        products = _time(f"{name} OLS", gramian.LinearRegression().fit, rows, amounts) / bare
        _judge(f"{products:.1f} bare products; limit {MOST_PRODUCTS}", products <= MOST_PRODUCTS)
        speed_up = host / _time(f"{name} logistic", logistic.fit, rows, labels)
        _judge(f"ratio {speed_up:.1f}; target {LEAST_SPEED_UP}", speed_up >= LEAST_SPEED_UP)
        apart = np.abs(logistic.coef_ - on_host.coef_).max()
        print(f"    its coefficients differ from the host's by up to {apart:.1e}")


def _libraries() -> dict[str, Callable[[Any], Any]]:
    """For each library that sees a GPU, what copies an array to it."""
    found: dict[str, Callable[[Any], Any]] = {}
    for name in filter(importlib.util.find_spec, ("cupy", "torch")):
        library = importlib.import_module(name)
        if library.cuda.is_available():
            found[name] = library.asarray if name == "cupy" else _to_cuda
    return found


def _to_cuda(values: Any) -> Any:
    return importlib.import_module("torch").from_numpy(values).cuda()


def _time(name: str, work: Callable[..., Any], *arguments: Any) -> float:
    """The best of several runs. Each reads its result back, and so waits for the GPU."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - start)
    print(f"  {name:30} {1000 * min(times):11.5g} ms", flush=True)
    return min(times)


def _judge(finding: str, met: bool) -> None:
    print(f"    {finding}: {'met' if met else 'MISSED'}")
