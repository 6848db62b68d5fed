"""Logistic fits from Parquet files: against Spark MLlib, against dask-ml, and in bounded memory.

Each contender has a process of its own, and is timed once its session or cluster is up and it has
fitted a small file. SPARK_PYTHON and DASK_PYTHON name interpreters that have the peers.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

ROWS, COLUMNS, FILE_ROWS = 20_000_000, 20, 1_000_000
#: With 20 columns, 8 GB of values.
MEMORY_ROWS = 50_000_000
SPARK_TARGET, MEMORY_LIMIT = 10, 1e9

# Each script defines fit(files), which returns the intercept and the slopes.
_OURS = """
import gramian

def fit(files):
    model = gramian.fit("y ~ .", files, "binomial", streaming=True, client=client)
    facts["passes"] = model.passes
    return model.table()["estimate"].to_list()
"""
_SPARK = """
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
builder = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false")
builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.driver.memory", "10g")
spark = builder.config("spark.driver.bindAddress", "127.0.0.1").getOrCreate()

def fit(files):
    frame = spark.read.parquet(*files)
    assembler = VectorAssembler(inputCols=frame.columns[1:], outputCol="features")
    model = LogisticRegression(labelCol="y").fit(assembler.transform(frame))
    return [model.intercept, *model.coefficients]
"""
_DASK_ML = """
import dask.dataframe as dd
from dask_ml.linear_model import LogisticRegression

def fit(files):
    frame = dd.read_parquet(files).persist()
    X, y = (part.to_dask_array(lengths=True) for part in (frame.drop(columns="y"), frame["y"]))
    model = LogisticRegression(solver="{}", C=1e12).fit(X, y)
    return [model.intercept_, *model.coef_]
"""
_CLUSTER = """
from distributed import Client, LocalCluster

workers = {"n_workers": os.cpu_count(), "threads_per_worker": 1, "memory_limit": 0}
http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
client = Client(LocalCluster(host="127.0.0.1", scheduler_kwargs=http, **workers))
"""
_MAIN = """
import json, os, sys, time
client, facts = None, {{}}
{}
fit([sys.argv[1]] * 4 * os.cpu_count())  # Enough to reach every worker.
start = time.perf_counter()
facts["coef"] = [float(value) for value in fit(sys.argv[2:])]
facts["seconds"] = time.perf_counter() - start
if os.path.exists("/proc/self/status"):  # Unlike getrusage, this starts afresh in a new program.
    facts["peak"] = 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print(json.dumps(facts), flush=True)
if client is not None:
    client.shutdown()
"""


def race(variant: str | None) -> None:
    """None races Spark, "dask" races dask-ml, and "memory" checks memory and linear time."""
    print(f"\nparquet-{variant or 'stream'}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        warm_up = _write(Path(folder, "small"), 50_000)
        files = _write(Path(folder, "data"), MEMORY_ROWS if variant == "memory" else ROWS)
        os.sync()  # Or writing them out would slow whoever runs first.
        if variant == "memory":
            _scaling(warm_up, files)
        elif variant == "dask":
            python = os.environ.get("DASK_PYTHON")
            peers = {
                f"dask-ml ({solver})": (python, _CLUSTER + _DASK_ML.format(solver))
                for solver in ("newton", "lbfgs")
            }
            _against(_CLUSTER + _OURS, peers, warm_up + files, 1)
        else:
            peers = {"Spark MLlib": (os.environ.get("SPARK_PYTHON"), _SPARK)}
            _against(_OURS, peers, warm_up + files, SPARK_TARGET)


def _against(script: str, peers: dict[str, Any], files: list[str], target: float) -> None:
    ours, times = _run("gramian", None, script, files), {}
    for name, (python, code) in peers.items() if ours else ():
        if theirs := _run(name, python, code, files):
            times[name] = theirs["seconds"]
            apart = np.abs(np.subtract(theirs["coef"], ours["coef"])).max()
            print(f"    its coefficients differ from ours by up to {apart:.1e}")
    if times:
        best = min(times, key=times.__getitem__)
        ratio = times[best] / ours["seconds"]
        print(f"  ratio {ratio:.1f} to {best}; target {target}: {_verdict(ratio >= target)}")


def _scaling(warm_up: list[str], files: list[str]) -> None:
    small, large = (
        _run(f"{count * FILE_ROWS:,} rows", None, _OURS, warm_up + files[:count])
        for count in (len(files) // 10, len(files))
    )
    if small and large:
        growth = large["seconds"] / small["seconds"]
        print(f"  ten times the rows take {growth:.1f} times as long: {_verdict(growth < 13)}")
    if "peak" in large:
        small_enough = _verdict(large["peak"] < MEMORY_LIMIT)
        print(f"  peak memory {large['peak'] / 1e6:,.0f} MB; limit 1 GB: {small_enough}")


def _run(name: str, python: str | None, code: str, files: list[str]) -> dict[str, Any]:
    done = subprocess.run(
        [python or sys.executable, "-c", _MAIN.format(code), *files], capture_output=True, text=True
    )
    lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
    if not lines:
        print(f"  {name:30} failed: {(done.stderr.strip().splitlines() or ['killed'])[-1][:90]}")
        return {}
    facts = json.loads(lines[-1])
    passes = f"   {facts['passes']} passes" if "passes" in facts else ""
    print(f"  {name:30} {1000 * facts['seconds']:11.6g} ms{passes}", flush=True)
    return facts


def _write(folder: Path, rows: int) -> list[str]:
    folder.mkdir()
    random, paths = np.random.default_rng(0), []
    slopes = random.standard_normal(COLUMNS) / np.sqrt(COLUMNS)
    for start in range(0, rows, FILE_ROWS):
        X = random.standard_normal((COLUMNS, min(FILE_ROWS, rows - start)))
        y = slopes @ X + random.logistic(size=X.shape[1]) > 0.5
        paths.append(str(folder / f"{start:010}.parquet"))
        columns = {"y": y.astype(float)} | {f"x{j}": x for j, x in enumerate(X)}
        pl.DataFrame(columns).write_parquet(paths[-1], compression="snappy")
    return paths


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"
