"""How each library solves a task. A contender takes the task and a tolerance.

Libraries are imported inside the functions: each contender runs in a process of its own.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.task import Answer, Contender, Task, fitted

TOLERANCES = tuple(10.0**-k for k in (1, 2, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 12))


@cache
def load(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def estimator(
    name: str,
    options: Callable[[Task], dict[str, Any]] = lambda task: {},
    tol: str | None = "tol",
    **fixed: Any,
) -> Contender:
    """A class with scikit-learn's interface. `tol` names its tolerance, if it should be tuned."""
    tuned = tol is not None and not name.startswith("gramian")

    def solve(task: Task, tolerance: Any) -> Answer:
        model = load(name)(**options(task), **fixed, **({tol: tolerance} if tuned else {}))
        model.fit(
            task.X, task.y, **({} if task.weights is None else {"sample_weight": task.weights})
        )
        chosen = getattr(model, "alpha_", None) if name.endswith("CV") else None
        return fitted(model, chosen and chosen / (task.total_weight if "Ridge" in name else 1))

    return Contender(solve, TOLERANCES if tuned else (None,))


def one_row(name: str) -> Contender:
    def solve(task: Task, _: Any) -> Answer:
        model, row = load(name)().fit(task.X, task.y), task.X[:1]
        start = time.perf_counter()
        for _ in range(1000):
            model.predict(row)
        return fitted(model)._replace(seconds=(time.perf_counter() - start) / 1000)

    return Contender(solve)


def predicting(name: str, method: str) -> Contender:
    def solve(task: Task, _: Any) -> Answer:
        if "model" not in task.extra:
            task.extra["model"] = load(name)().fit(task.X[:5000], task.y[:5000])
        getattr(task.extra["model"], method)(task.X)
        return fitted(task.extra["model"])

    return Contender(solve)


def _with_constant(task: Task) -> Any:
    if "constant" not in task.extra:
        task.extra["constant"] = load("statsmodels.api.add_constant")(task.X)
    return task.extra["constant"]


def _least_squares(task: Task) -> Any:
    options = {} if task.weights is None else {"weights": task.weights}
    model = load("statsmodels.api.WLS" if options else "statsmodels.api.OLS")
    return model(task.y, _with_constant(task), **options)


def statsmodels_ols(task: Task, _: Any) -> Answer:
    params = np.asarray(_least_squares(task).fit().params)
    return Answer([params[0]], [params[1:]])


def statsmodels_summary(task: Task, _: Any) -> Answer:
    fit = _least_squares(task).fit(cov_type="HC3")
    table = np.column_stack([fit.params, fit.bse, fit.pvalues, fit.conf_int()])
    return Answer([table[0, 0]], [table[1:, 0]])


def gramian_summary(task: Task, _: Any) -> Answer:
    if "frame" not in task.extra:
        frame = load("polars.DataFrame")(np.asarray(task.X))
        task.extra["frame"] = frame.with_columns(y=task.y)
    model = load("gramian.fit")("y ~ .", task.extra["frame"], weights=task.weights)
    estimates = model.table(se="HC3")["estimate"]
    return Answer([estimates[0]], [estimates[1:].to_numpy()])


def statsmodels_quantile(task: Task, tol: float) -> Answer:
    model = load("statsmodels.api.QuantReg")(task.y, _with_constant(task))
    params = np.asarray(model.fit(task.extra["quantile"], p_tol=tol).params)
    return Answer([params[0]], [params[1:]])


def gramian_path(task: Task, _: Any) -> Answer:
    fits = load("gramian.path")(task.X, task.y, task.family, 1.0, task.alphas, False, task.weights)
    return Answer(fits.intercepts, fits.coefs)


def centred_path(name: str, *arguments: Any, **options: Any) -> Contender:
    """A path function that leaves the intercept to its caller."""

    def solve(task: Task, tol: float) -> Answer:
        X, means, y_mean, extra = task.X, np.ravel(task.X.mean(axis=0)), task.y.mean(), {}
        if sparse.issparse(X):
            X, extra = X.tocsc(), {"X_offset": means, "X_scale": np.ones(len(means))}
        else:
            X = np.subtract(np.asarray(X), means, order="F")
        coefs = load(name)(
            X, task.y - y_mean, *arguments, alphas=task.alphas, tol=tol, **options, **extra
        )[1].T
        return Answer(y_mean - coefs @ means, coefs)

    return Contender(solve, TOLERANCES)


def _warm_path(task: Task, model: Any, scale: float = 1.0) -> Answer:
    """Refit an estimator at each of the task's alphas, times `scale`."""
    X = task.X.tocsc() if sparse.issparse(task.X) else np.asfortranarray(task.X)
    weights = {} if task.weights is None else {"sample_weight": task.weights}
    intercepts, coefs = [], []
    for alpha in task.alphas:
        model.set_params(alpha=alpha * scale, warm_start=True).fit(X, task.y, **weights)
        intercepts.append(np.ravel(model.intercept_)[0])
        coefs.append(model.coef_.flatten())
    return Answer(intercepts, coefs)


def skglm_path(task: Task, tol: float) -> Answer:
    name = "skglm.Lasso" if task.family == "gaussian" else "skglm.SparseLogisticRegression"
    return _warm_path(task, load(name)(tol=tol * task.alphas[0]))


def warm_logistic(task: Task, tol: float) -> Answer:
    model = load("sklearn.linear_model.LogisticRegression")(l1_ratio=1, tol=tol)
    return _warm_path(task, model, task.total_weight)


def adelie(task: Task, tol: float) -> Answer:
    y = task.y.astype(task.X.dtype)
    family = load(f"adelie.glm.{task.family}")(y, weights=task.weights)
    if "by_column" not in task.extra:  # Its own layout is given to it for free.
        task.extra["by_column"] = (
            task.X.tocsc() if sparse.issparse(task.X) else np.asfortranarray(task.X)
        )
    X = task.extra["by_column"]
    X = load("adelie.matrix.sparse")(X) if sparse.issparse(X) else X
    state = load("adelie.grpnet")(
        X,
        family,
        lmda_path=task.alphas,
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        progress_bar=False,
    )
    return Answer(state.intercepts, state.betas)


def liblinear(solver: int, bias: float = 1.0) -> Contender:
    """Solvers 0 and 6 can leave the intercept unpenalised. Solver 7, the dual, cannot."""

    def solve(task: Task, tol: float) -> Answer:
        if "problem" not in task.extra:
            task.extra["problem"] = load("liblinear.liblinear.problem")(
                2.0 * task.y - 1, task.X, bias
            )
        flags = f"-s {solver} -c {task.C} -e {tol} -B {bias} -q {'-R' * (solver != 7)}"
        start = time.perf_counter()
        model = load("liblinear.liblinearutil.train")(task.extra["problem"], flags)
        seconds = time.perf_counter() - start
        coef, intercept = model.get_decfun()
        coef = np.pad(coef, (0, task.X.shape[1] - len(coef)))
        return Answer(
            [model.get_labels()[0] * intercept], [model.get_labels()[0] * coef], seconds=seconds
        )

    return Contender(solve, TOLERANCES)


_READ = """
suppressMessages(library(Matrix))
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
y <- numbers("y"); alphas <- numbers("alphas"); weights <- numbers("weights")
X <- if (file.exists("starts")) {
  sparseMatrix(i = numbers("rows") + 1, p = numbers("starts"),
               x = numbers("X"), dims = numbers("shape"))
} else matrix(numbers("X"), length(y))
"""


def r_script(
    package: str, call: str, coefs: str, tolerances: tuple[Any, ...] = (None,)
) -> Contender:
    """`call` fits X and y in R, and `coefs` reads (intercept, slopes) columns from its `fit`."""

    def solve(task: Task, tol: Any) -> Answer:
        weights = np.ones(len(task.y)) if task.weights is None else task.weights
        arrays = {"y": task.y, "alphas": task.alphas, "weights": weights, "shape": task.X.shape}
        if sparse.issparse(task.X):
            X = task.X.tocsc()
            arrays |= {"X": X.data, "rows": X.indices, "starts": X.indptr}
        else:
            arrays["X"] = np.asarray(task.X).T
        fit = call.format(tol=tol, family=task.family, **task.extra)
        script = f"""{_READ}
            if (!suppressMessages(require({package}))) quit(status = 3)
            seconds <- function() {{
              start <- Sys.time(); fit <<- {fit}
              as.double(Sys.time() - start, units = "secs")
            }}
            best <- seconds(); if (best < 2) best <- min(seconds(), seconds())
            writeBin(c(best, as.vector(as.matrix({coefs}))), "answer")"""
        with tempfile.TemporaryDirectory() as folder:
            for name, values in arrays.items():
                np.ascontiguousarray(values, float).tofile(Path(folder, name))
            done = subprocess.run(
                ["Rscript", "-"], input=script, text=True, cwd=folder, capture_output=True
            )
            if done.returncode:
                raise ImportError(package) if done.returncode == 3 else RuntimeError(done.stderr)
            answer = np.fromfile(Path(folder, "answer"))
        rows = answer[1:].reshape(-1, task.X.shape[1] + 1)
        return Answer(rows[:, 0], rows[:, 1:], seconds=answer[0])

    return Contender(solve, tolerances)


GLMNET = r_script(
    "glmnet",
    '{{ glmnet.control(fdev = 0, devmax = 1); glmnet(X, y, "{family}", weights, lambda = alphas, '
    "standardize = FALSE, thresh = {tol}, maxit = 1e7) }}",
    "coef(fit)",
    TOLERANCES[4:],
)
