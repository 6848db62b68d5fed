"""Threads, processes, memory and start-up."""

import inspect
import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import gramian as g
from gramian.runtime import progress, threads
from gramian.solvers import Solution

from support import correlated

X = correlated(np.random.default_rng(0), 200_000, 20)
Y = X[:, 0] + np.sin(np.arange(len(X))) > 0


def fit(n_jobs=None):
    return g.LogisticRegression(n_jobs=n_jobs).fit(X, Y).coef_


def threads_used(n_jobs):
    with threads.use_threads(n_jobs, 1e9):
        return len(
            set(threads.each(lambda _: time.sleep(0.005) or threading.get_ident(), range(20)))
        )


def test_thread_limits_are_respected():
    assert threads_used(1) == 1
    with threadpool_limits(1):
        assert threads_used(None) == threads_used(2) == 1
    if min(library["num_threads"] for library in threadpool_info()) > 1:
        assert threads_used(2) == 2


def test_concurrent_fits_agree_to_the_bit_and_restore_blas():
    expected, before = fit(1), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for coef in pool.map(fit, [None, 1, 2, -1] * 2):
            assert_array_equal(coef, expected)
    assert threadpool_info() == before


def test_a_sparse_path_in_halves_is_optimal_and_the_same_on_one_thread():
    rng = np.random.default_rng(0)
    design = sparse.random_array((3000, 2500), density=0.012, format="csr", rng=rng)
    y = design @ rng.standard_normal(2500) + rng.standard_normal(3000)
    one, two = (g.path(design, y, alphas=40, eps=0.01, standardize=False, n_jobs=n) for n in (1, 2))
    coefs = two.coefs
    assert_array_equal(one.coefs, coefs)
    residuals = y[:, None] - design @ coefs.T - two.intercepts
    pulls = (design.T @ residuals / (3000 * two.alphas)).T
    assert np.abs(pulls).max() < 1 + 1e-5
    assert np.abs(pulls - np.sign(coefs))[coefs != 0].max() < 1e-5


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_after_a_fork():
    expected = fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit).get(60), expected)


def test_ctrl_c_stops_a_fit():
    expected, before = fit(), threadpool_info()
    model = g.LogisticRegressionCV(Cs=5000, cv=10)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert not hasattr(model, "classes_")
    assert threadpool_info() == before
    assert_array_equal(fit(), expected)


@pytest.mark.parametrize("model", [g.LinearRegression(), g.Lasso(0.01), g.LogisticRegression()])
@pytest.mark.parametrize("order", "CF")
def test_a_tall_fit_does_not_copy_x(model, order):
    wide = np.random.default_rng(0).standard_normal((len(Y), 100)).copy(order)
    model.set_params(n_jobs=2).fit(wide, Y)
    tracemalloc.start()
    model.fit(wide, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * wide.nbytes


def test_products_are_right_on_a_processor_with_narrow_registers():
    code = """
import numpy as np
from numpy.testing import assert_allclose
from gramian.data.dense import Dense
from gramian.runtime.instructions import TILE_WIDTH
assert TILE_WIDTH == 12
rng = np.random.default_rng(0)
block, coef, thin = Dense(rng.random((2001, 45))), rng.random((46, 13)), rng.random((2001, 13))
design = block.to_array()
assert_allclose(block.gram(np.ones(2001)), design.T @ design, rtol=1e-12)
assert_allclose(block.matvec(coef), design @ coef, rtol=1e-12)
assert_allclose(block.rmatvec(thin), design.T @ thin, rtol=1e-12)
"""
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", code], env=generic, check=True)


def test_signatures_that_name_unloaded_types_can_be_read():
    assert list(inspect.signature(g.Model.plot).parameters) == ["self", "kind", "ax"]
    assert "factor" in inspect.signature(Solution).parameters


def test_importing_loads_nothing_heavy():
    code = "import gramian, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "sklearn", "polars", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("terminal", [True, False])
def test_the_progress_bar_shows_only_on_a_terminal(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    g.path(X, Y, "binomial", alphas=20)
    assert ("Fitting the path" in stream.getvalue()) == terminal
