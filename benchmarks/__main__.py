"""Race gramian against its peers, each in its own process, and print the results."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.datasets import VARIANTS, Maker
from benchmarks.runner import OURS, save_task
from benchmarks.workloads import WORKLOADS

# Races of whole processes on files: (module, function, variant).
SCENARIOS = {
    "start-up": ("whole_process", "start_up"),
    "csv-to-table": ("whole_process", "race", None),
    "ftrl-file": ("streaming", "race", None),
    "ftrl-crosses": ("streaming", "race", "crosses"),
    "ftrl-csv": ("streaming", "race", "csv"),
    "ftrl-memory": ("streaming", "race", "memory"),
    "parquet-stream": ("beyond_memory", "race", None),
    "parquet-dask": ("beyond_memory", "race", "dask"),
    "parquet-memory": ("beyond_memory", "race", "memory"),
}


def _run(folder: Path, workload: str, name: str, budget: float) -> dict[str, Any]:
    # A peer with conflicting requirements can have its own interpreter, such as ADELIE_PYTHON.
    python = os.environ.get(f"{name.split()[0].upper()}_PYTHON", sys.executable)
    command = [python, "-m", "benchmarks.runner", str(folder), workload, name, str(budget)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=30 + 13 * budget)
    except subprocess.TimeoutExpired:
        return {"problem": "timed out"}
    if done.returncode:
        return {"problem": "failed: " + (done.stderr.strip().splitlines() or ["killed"])[-1][:90]}
    return json.loads((folder / "result.json").read_text())


def race(workload: str, variant: str | None, only: list[str] | None) -> None:
    print(f"\n{workload}{f' ({variant})' if variant else ''}", flush=True)
    try:
        task = WORKLOADS[workload].make(Maker(variant))
    except FileNotFoundError:
        print("  skipped: set GRAMIAN_DATA to the folder of real data sets")
        return
    peers = [
        name for name in WORKLOADS[workload].peers if only is None or any(o in name for o in only)
    ]
    slack = WORKLOADS[workload].slack
    results, best, fastest = {}, None, 15.0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_task(task, folder)
        del task
        for contender in (OURS, *peers):
            (folder / "best.json").write_text(json.dumps(None if best is None else best.tolist()))
            result = results[contender] = _run(folder, workload, contender, 1.5 * fastest)
            if "objectives" in result:
                values = np.array(result["objectives"])
                if best is None:
                    best = values
                elif np.all(values <= best * (1 + (slack or 0))):
                    best, fastest = np.fmin(best, values), min(fastest, result["seconds"])
    _report(results, best, WORKLOADS[workload].target if variant is None else 1, slack)


def _report(
    results: dict[str, dict[str, Any]], best: Any, target: float, slack: float | None
) -> None:
    accurate = {}
    for name, result in results.items():
        if "problem" in result:
            print(f"  {name:30} {result['problem']}")
            continue
        gap = np.max(np.array(result["objectives"]) / best - 1)
        good = gap <= (slack or 0) or (slack is None and name != OURS)
        if good:
            accurate[name] = result["seconds"]
        memory = "" if np.isnan(result["memory"]) else f"+{result['memory']:.0f} MB"
        notes = (
            "" if result["tol"] is None else f"tol {result['tol']:.0e}"
        ) + " not accurate" * int(not good)
        milliseconds = 1000 * result["seconds"]
        print(f"  {name:30} {milliseconds:11.5g} ms {memory:>10}   gap {gap:7.1e}  {notes}")
    ours = accurate.pop(OURS, None)
    if ours and accurate:
        rival = min(accurate, key=lambda name: accurate[name])
        ratio = accurate[rival] / ours
        verdict = "met" if ratio >= target else "MISSED"
        print(f"  ratio {ratio:.1f} to {rival}; target {target:g}: {verdict}", flush=True)


def main() -> None:
    names = [*WORKLOADS, *SCENARIOS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"all by default: {', '.join(names)}")
    parser.add_argument(
        "--variant", nargs="+", choices=VARIANTS, default=[None], help="vary the data"
    )
    parser.add_argument("--peers", nargs="*", help="only peers whose names contain one of these")
    arguments = parser.parse_args()
    for unknown in set(arguments.workloads) - set(names):
        parser.error(f"no workload is named {unknown}")
    for workload in arguments.workloads or names:
        if workload in SCENARIOS:
            module, function, *options = SCENARIOS[workload]
            getattr(import_module(f"benchmarks.{module}"), function)(*options)
            continue
        for variant in arguments.variant:
            race(workload, variant, arguments.peers)


if __name__ == "__main__":
    main()
