"""The ftrl-file row: one pass over a click log, against Vowpal Wabbit at the same settings."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

ROWS, TARGET = 1_000_000, 4
VARIANTS = ("crosses", "csv", "memory")

_NAMESPACES = {
    space: [f"c{j:02}" for j in columns]
    for space, columns in {"u": range(4), "a": range(4, 8), "r": range(8, 26)}.items()
}
_COLUMNS = [name for names in _NAMESPACES.values() for name in names]
_BLOCK = 250_000
# gramian's defaults.
_VW = "--ftrl --ftrl_alpha 0.1 --ftrl_beta 1 --l1 0.5 --loss_function logistic -b 22 --quiet"


def race(variant: str | None) -> None:
    """With "csv", gramian reads a table and Vowpal Wabbit the same rows in its own format."""
    if variant is not None and variant not in VARIANTS:
        raise ValueError(f"The variants of ftrl-file are {', '.join(VARIANTS)}.")
    print(f"\nftrl-file{f' ({variant})' if variant else ''}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        text, table = Path(folder, "clicks.vw"), Path(folder, "clicks.csv")
        _write(text, ROWS)
        if variant == "memory":
            small = _run(f"gramian, {ROWS:,} rows", "gramian", text)
            _write(text, 10 * ROWS)
            large = _run(f"gramian, {10 * ROWS:,} rows", "gramian", text)
            if small and large:
                print(f"  peak memory grows {large['memory'] / small['memory']:.2f} times")
            return
        if variant == "csv":
            _write(table, ROWS)
        crosses = ["ua"] if variant == "crosses" else []
        ours = _run("gramian", "gramian", table if variant == "csv" else text, *crosses)
        theirs = _run("Vowpal Wabbit", "vw", text, *crosses)
    if ours and theirs:
        ratio, target = theirs["seconds"] / ours["seconds"], 1 if variant else TARGET
        met = ratio >= target and ours["loss"] <= theirs["loss"] * (1 + 1e-3)
        print(
            f"  ratio {ratio:.1f} to Vowpal Wabbit; target {target}: {'met' if met else 'MISSED'}"
        )


def _write(path: Path, rows: int) -> None:
    """26 categories with 10 to 1e7 levels each, Zipf-distributed, in lines of about 380 bytes."""
    rng = np.random.default_rng(0)
    levels = np.geomspace(10, 1e7, len(_COLUMNS))[rng.permutation(len(_COLUMNS))]
    effects = rng.normal(0, 0.3, 2**20)
    with path.open("wb") as file:
        for start in range(0, rows, _BLOCK):
            count = min(_BLOCK, rows - start)
            ranks = (levels ** rng.random((count, len(levels)))).astype(np.int64)
            codes = (ranks * len(levels) + np.arange(len(levels))) * 2654435761 % 2**31
            eta = effects[codes % len(effects)].sum(axis=1) - 1.5
            frame = pl.DataFrame(codes, _COLUMNS, orient="row").select(
                click=np.where(rng.logistic(size=count) < eta, 1, -1),
                **{name: "x" + pl.col(name).cast(pl.String) for name in _COLUMNS},
            )
            if path.suffix == ".csv":
                frame.write_csv(file, include_header=start == 0)
                continue
            parts = [pl.col("click")]
            for space, names in _NAMESPACES.items():
                parts += [pl.lit(f"|{space}"), *(name + pl.col(name) for name in names)]
            frame.select(pl.concat_str(parts, separator=" ")).write_csv(file, include_header=False)


def _run(title: str, contender: str, path: Path, *crosses: str) -> dict[str, float] | None:
    command = [sys.executable, "-m", "benchmarks.streaming", contender, str(path), *crosses]
    run = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    if run.returncode:
        reason = (run.stderr.strip().splitlines() or ["killed"])[-1]
        print(f"  {title:30} {'missing' if 'No module' in reason else 'failed: ' + reason[:90]}")
        return None
    result = json.loads(run.stdout)
    print(
        f"  {title:30} {1000 * result['seconds']:11.5g} ms   peak {result['memory']:5.0f} MB   "
        f"progressive loss {result['loss']:.5f}",
        flush=True,
    )
    return result


def _gramian(path: str, crosses: list[str]) -> float:
    import gramian

    formula = "click ~ ." if path.endswith(".csv") else None
    return gramian.stream(path, formula, quadratic=crosses).progressive_loss


def _vw(path: str, crosses: list[str]) -> float:
    from vowpalwabbit import Workspace

    pairs = [word for cross in crosses for word in ("-q", cross)]
    workspace = Workspace(arg_list=[*_VW.split(), *pairs, "-d", path])  # Makes the whole pass.
    loss = workspace.get_sum_loss() / workspace.get_weighted_examples()
    workspace.finish()
    return loss


def _measure(contender: str, path: str, *crosses: str) -> None:
    """In a process of its own: one pass to warm up and find the peak, then the best of three."""
    learn, times = {"gramian": _gramian, "vw": _vw}[contender], []
    loss = learn(path, list(crosses))
    # Unlike getrusage, this does not count the parent's memory from before exec.
    status = Path("/proc/self/status")
    peak = status.read_text().partition("VmHWM:")[2].split()[0] if status.exists() else "nan"
    for _ in range(3):
        start = time.perf_counter()
        learn(path, list(crosses))
        times.append(time.perf_counter() - start)
    print(json.dumps({"seconds": min(times), "memory": float(peak) / 1024, "loss": loss}))


if __name__ == "__main__":
    _measure(*sys.argv[1:])
