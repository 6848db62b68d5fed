"""Race gramian against its peers, each in its own process, and print the results."""

import argparse
import json
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import beyond_memory, gpu, streaming, whole_process
from benchmarks.datasets import VARIANTS, Maker
from benchmarks.processes import Runners
from benchmarks.runner import OURS, WORKLOADS, save_task

# Races with a method of their own. They take no variants.
SCENARIOS = {
    "start-up": whole_process.start_up,
    "gpu": gpu.race,
    "ftrl-file": partial(streaming.race, None),
    **{f"ftrl-{kind}": partial(streaming.race, kind) for kind in streaming.VARIANTS},
    "parquet-stream": partial(beyond_memory.race, None),
    **{f"parquet-{kind}": partial(beyond_memory.race, kind) for kind in ("dask", "memory")},
}


def race(runners: Runners, variant: str | None, peers: list[str], rounds: int) -> None:
    workload = runners.workload
    print(f"\n{workload}{f' ({variant})' if variant else ''}", flush=True)
    try:
        task = WORKLOADS[workload].make(Maker(variant))
    except FileNotFoundError:
        print("  skipped: set GRAMIAN_DATA to the folder of real data sets")
        return
    slack = WORKLOADS[workload].slack
    results, best, fastest = {}, None, 15.0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_task(task, folder)
        del task
        for contender in (OURS, *peers):
            (folder / "best.json").write_text(json.dumps(None if best is None else best.tolist()))
            result = results[contender] = runners.run(contender, folder, 1.5 * fastest)
            if "objectives" in result:
                values = np.array(result["objectives"])
                if best is None:
                    best = values
                elif np.all(values <= best * (1 + (slack or 0))):
                    best, fastest = np.fmin(best, values), min(fastest, result["seconds"])
        for contender in _leaders(results) * (rounds - 1):
            first = results[contender]
            again = runners.run(contender, folder, 1.5 * first["seconds"])
            if "seconds" in again and again["tol"] == first["tol"]:
                first["seconds"] = min(first["seconds"], again["seconds"])
    _report(results, best, WORKLOADS[workload].target if variant is None else 1, slack)


def _leaders(results: dict[str, dict[str, Any]]) -> list[str]:
    """gramian, and the accurate peers that noise could make the fastest."""
    times = {name: r["seconds"] for name, r in results.items() if r.get("accurate")}
    fastest = min((seconds for name, seconds in times.items() if name != OURS), default=0.0)
    return [name for name, seconds in times.items() if name == OURS or seconds < 1.5 * fastest]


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
    if not (ours and accurate):
        return
    rival = min(accurate, key=lambda name: accurate[name])
    ratio = accurate[rival] / ours
    verdict = "met" if ratio >= target else "MISSED"
    print(f"  ratio {ratio:.1f} to {rival}; target {target:g}: {verdict}", flush=True)


def main() -> None:
    names = [*WORKLOADS, *whole_process.COMMANDS, *SCENARIOS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"all by default: {', '.join(names)}")
    parser.add_argument(
        "--variant", nargs="+", choices=VARIANTS, default=[None], help="vary the data"
    )
    parser.add_argument("--peers", nargs="*", help="only peers whose names contain one of these")
    parser.add_argument("--first", type=int, help="only so many peers, the usually fastest ones")
    parser.add_argument(
        "--rounds",
        type=int,
        default=1,
        help="let the leaders take turns, and keep their best times",
    )
    arguments = parser.parse_args()
    for unknown in set(arguments.workloads) - set(names):
        parser.error(f"no workload is named {unknown}")
    for workload in arguments.workloads or names:
        if workload in SCENARIOS:
            SCENARIOS[workload]()
        elif workload in whole_process.COMMANDS:
            for variant in arguments.variant:
                whole_process.race(workload, variant)
        else:
            wanted = arguments.peers or [""]
            peers = [name for name in WORKLOADS[workload].peers if any(w in name for w in wanted)]
            with closing(Runners(workload)) as runners:
                for variant in arguments.variant:
                    race(runners, variant, peers[: arguments.first], arguments.rounds)


if __name__ == "__main__":
    main()
