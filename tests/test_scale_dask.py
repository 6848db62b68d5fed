"""Fits on a local cluster of worker processes equal those in memory."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scale_support import FITS, agree, make_table, write_parts

import gramian
from gramian.data.batches import Batches

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")


@pytest.fixture(scope="module")
def client():
    # Even without a dashboard, a scheduler serves HTTP: by default, on every interface.
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=http
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def table():
    return make_table()


@pytest.fixture(scope="module")
def files(table, tmp_path_factory):
    return write_parts(table, tmp_path_factory.mktemp("parts"))


@pytest.fixture(autouse=True)
def _small_samples(monkeypatch):
    monkeypatch.setattr("gramian.model.passes.SAMPLE_VALUES", 24_000)
    monkeypatch.setattr("gramian.data.remote.SAMPLE_VALUES", 8000)


@pytest.mark.parametrize(("formula", "options"), [FITS[k] for k in (0, 3, 4, 6, 10, 11)])
def test_files_on_workers(client, table, files, formula, options):
    agree(gramian.fit(formula, files, client=client, **options), formula, table, options)


@pytest.mark.parametrize(("formula", "options"), [FITS[4], FITS[6]])
def test_a_frame_sorted_by_its_target(client, table, formula, options):
    rows = table.sort(formula.split()[0]).to_pandas()
    frame = dd.from_pandas(rows.assign(place=rows.index), npartitions=12)
    frame = frame[frame["place"] >= 2000].astype({"shop": "category"})  # Empties the first.
    agree(gramian.fit(formula, frame, **options), formula, rows[2000:], options)


def test_text_that_the_first_partition_lacks(client, table):
    rows = table.to_pandas()
    rows["shop"] = rows["shop"].mask(rows.index < 7000)
    formula, options = "y ~ a + shop", {"missing": "impute"}
    model = gramian.fit(formula, dd.from_pandas(rows, npartitions=4), **options)
    agree(model, formula, rows, options)


def test_the_cluster_listens_only_on_loopback(client):
    here = pytest.importorskip("psutil").Process()
    sockets = [s for process in (here, *here.children()) for s in process.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


def test_clusters_on_workers(client, table, files):
    frame = dd.from_pandas(table.to_pandas(), npartitions=3)
    found = [
        gramian.fit("y ~ a", data, client=where).table(cluster="firm")["std_error"]
        for data, where in [(table, None), (files, client), (frame, client)]
    ]
    assert_allclose(found[1:], [found[0]] * 2, 1e-9)


def test_a_file_that_a_worker_cannot_read_is_named(client, table, tmp_path):
    files, bad = write_parts(table, tmp_path, "csv"), tmp_path / "3.csv"
    bad.write_bytes(bad.read_bytes()[:-60])
    with pytest.raises(ValueError, match=r"3\.csv, line"):
        gramian.fit("y ~ a", files, client=client)


@pytest.mark.parametrize(
    ("name", "target", "options"),
    [
        ("LinearRegression", "y", {}),
        ("Ridge", "y", {"fit_intercept": False, "standardize": True}),
        ("Lasso", "y", {"alpha": 0.05}),
        ("LassoCV", "y", {"alphas": 10}),
        ("RidgeCV", "y", {"alphas": [1.0, 1e3, 1e5]}),
        ("LogisticRegression", "tier", {"class_weight": "balanced", "tol": 1e-12}),
        ("PoissonRegressor", "visits", {"tol": 1e-12}),
    ],
)
def test_estimators(client, table, name, target, options):
    X, y = table["a", "b", "stamp"].to_numpy(), table[target].to_numpy()
    weights = np.where(np.arange(len(y)) < 7000, 0, table["w"])
    remote = da.from_array(X, ((5000, 0, 9000, 10_000), 2))
    estimator = getattr(gramian, name)
    found = estimator(**options).fit(remote, da.from_array(y, 7000), weights)
    wanted = estimator(**options).fit(X, y, weights)
    assert_allclose(found.coef_, wanted.coef_, 1e-10 if target == "y" else 1e-6, 1e-12)
    predict = "predict_proba" if target == "tier" else "predict"
    assert_allclose(getattr(found, predict)(remote), getattr(wanted, predict)(X), atol=1e-6)


def test_frames_in_estimators_and_paths(client, table):
    rows = table["a", "b", "w", "y", "shop"].to_pandas()
    frame, names = dd.from_pandas(rows, npartitions=3), ["a", "b", "w"]
    model = gramian.LinearRegression().fit(frame[names], frame["y"])
    assert_allclose(
        model.coef_, gramian.LinearRegression().fit(rows[names], rows["y"]).coef_, 1e-10
    )
    assert list(model.feature_names_in_) == names
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[names[::-1]])
    found, wanted = (gramian.path(data[names], data["y"], alphas=8) for data in (frame, rows))
    assert_allclose(found.coefs, wanted.coefs, atol=1e-10)
    assert_allclose(found.predict(frame[names]), wanted.predict(rows[names]), atol=1e-9)
    with pytest.raises(ValueError, match="'shop' has the type"):
        gramian.Ridge().fit(frame[["a", "shop"]], frame["y"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("QuantileRegressor", {}),
        ("SGDRegressor", {}),
        ("FTRLClassifier", {}),
        ("Ridge", {"solver": "cg"}),
        ("LassoCV", {"cv": [(np.arange(100), np.arange(100, 200))]}),
        ("RidgeCV", {"cv": 3, "scoring": "neg_mean_absolute_error"}),
        ("LogisticRegressionCV", {"scoring": "accuracy"}),
    ],
)
def test_what_needs_the_rows_says_so(client, table, name, options):
    X = da.from_array(table["a", "b"].to_numpy(), 12_000)
    with pytest.raises(ValueError, match="in memory"):
        getattr(gramian, name)(**options).fit(X, table["bought"].to_numpy())


def test_validation_of_a_classifier(client, table):
    X, y = table["a", "b"].to_numpy(), table["bought"].to_numpy()
    model = gramian.LogisticRegressionCV(Cs=[1e-3, 1.0], cv=2, tol=1e-12)
    wanted = model.fit(X, y).scores_
    assert_allclose(model.fit(da.from_array(X, 9000), y).scores_, wanted, 1e-8)


def test_nan_is_located(client, table):
    X = table["a", "b"].to_numpy().copy()
    X[20_000, 1] = np.nan
    with pytest.raises(ValueError, match="NaN, first in row 20000, column 1"):
        gramian.Ridge().fit(da.from_array(X, 7000), table["y"].to_numpy())


def test_the_command_line(client, table, files):
    arguments = ["fit", files, "y ~ a", "--json", "--scheduler", client.scheduler.address]
    done = subprocess.run(
        [sys.executable, "-m", "gramian", *arguments], capture_output=True, check=True
    )
    printed = json.loads(done.stdout)
    assert "Streamed" in printed["notes"][0]
    estimates = [row["estimate"] for row in printed["coefficients"]]
    assert_allclose(estimates, gramian.fit("y ~ a", table).table()["estimate"], 1e-10)


def test_killing_a_worker_changes_no_bit(client, files, tmp_path, monkeypatch):
    formula, marker, plain_sum = "bought ~ a + b + shop", tmp_path / "killed", Batches.sum
    wanted = gramian.fit(formula, files, "binomial", client=client).table()

    def die_once(batch):
        if len(batch.rows.y) > 5000 and not marker.exists():
            marker.touch()
            os._exit(1)
        yield batch

    def risky_sum(batches, function):
        return plain_sum(batches.then(die_once) if batches.passes[0] == 1 else batches, function)

    monkeypatch.setattr(Batches, "sum", risky_sum)
    before = set(client.run(os.getpid).values())
    found = gramian.fit(formula, files, "binomial", client=client).table()
    client.wait_for_workers(2)
    assert marker.exists()
    assert set(client.run(os.getpid).values()) != before
    assert found.equals(wanted)
