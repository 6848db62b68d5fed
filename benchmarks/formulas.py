"""Races from a pandas frame and a formula to a table of estimates, or to predictions."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from scipy import special

from benchmarks.contenders import TOLERANCES, load
from benchmarks.datasets import Maker
from benchmarks.task import Answer, Contender, Task, Workload

FORMULA = "y ~ x0 * group + x1 + x2 + x3 + x4 + x5 + x6 + x7 + zone"
_LINKS = {"binomial": special.logit, "poisson": np.log, "multinomial": np.log}


def _task(family: str, rows: int = 100_000) -> Callable[[Maker], Task]:
    def make(maker: Maker) -> Task:
        task = maker.task(family, maker.dense(rows, 8))
        frame = load("pandas.DataFrame")(np.asarray(task.X)).add_prefix("x").assign(y=task.y)
        for name, count in {"group": 4, "zone": 20, "firm": 50}.items():
            frame[name] = np.char.add(
                name, maker.random.integers(count, size=len(frame)).astype(str)
            )
        task.X, task.extra["quantile"] = frame, 0.5
        return task

    return make


def _ours(**errors: Any) -> Contender:
    def solve(task: Task, _: Any) -> Answer:
        model = load("gramian.fit")(FORMULA, task.X, task.family, weights=task.weights)
        model.table(**errors)
        return _answer(task, model)

    return Contender(solve)


def _answer(task: Task, model: Any, seconds: float | None = None) -> Answer:
    link = _LINKS.get(task.family, np.asarray)
    return Answer([0], [0], seconds=seconds, eta=lambda: link(np.asarray(model.predict(task.X))))


def _fit(name: str, task: Task, **options: Any) -> Any:
    more = {}
    if name == "glm":
        family = load(f"statsmodels.genmod.families.{task.family.title()}")()
        more = {"family": family, "var_weights": task.weights}
    elif name == "ols" and task.weights is not None:
        name, more = "wls", {"weights": task.weights}
    return load(f"statsmodels.formula.api.{name}")(FORMULA, task.X, **more).fit(**options)


def _statsmodels(name: str, tol: str | None = None, **options: Any) -> Contender:
    def solve(task: Task, tolerance: Any) -> Answer:
        chosen = options | ({tol: tolerance} if tol else {})
        if options.get("cov_type") == "cluster":
            chosen["cov_kwds"] = {"groups": task.X["firm"].factorize()[0]}
        fit = _fit(name, task, **chosen)
        np.column_stack([np.ravel(fit.params), np.ravel(fit.bse), np.ravel(fit.pvalues)])
        return _answer(task, fit)

    return Contender(solve, TOLERANCES if tol else (None,))


def _glum(task: Task, tol: float) -> Answer:
    model = load("glum.GeneralizedLinearRegressor")(
        family=task.family, formula=FORMULA, drop_first=True, alpha=0, gradient_tol=tol
    )
    model.fit(task.X, sample_weight=task.weights)
    model.coef_table(task.X, task.y, sample_weight=task.weights, robust=False)
    return _answer(task, model)


def _afterwards(fit: Callable[[Task], Any], use: Callable[[Any, Task], Any]) -> Contender:
    """Times only what is done with a fitted model."""

    def solve(task: Task, _: Any) -> Answer:
        model, start = fit(task), time.perf_counter()
        use(model, task)
        return _answer(task, model, time.perf_counter() - start)

    return Contender(solve)


def _influence(fit: Any, task: Task) -> Any:
    """What `Model.diagnostics` gives, less the variance inflation factors."""
    influence, tests = fit.get_influence(), import_module("statsmodels.stats.api")
    tests.het_breuschpagan(fit.resid, fit.model.exog), tests.durbin_watson(fit.resid)
    return influence.cooks_distance, influence.resid_studentized_internal, fit.condition_number


def _after_least_squares(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Workload:
    def fit(task: Task) -> Any:
        return load("gramian.fit")(FORMULA, task.X, weights=task.weights)

    rivals = {"statsmodels": _afterwards(lambda task: _fit("ols", task), theirs)}
    return Workload(_task("gaussian"), 1, _afterwards(fit, ours), rivals)


def _predict(model: Any, task: Task) -> Any:
    return model.predict(task.X)


def _race(family: str, peer: Contender, rows: int = 100_000, **errors: Any) -> Workload:
    peers = {"statsmodels": peer}
    if family in ("gaussian", "binomial", "poisson") and not errors:
        peers["glum"] = Contender(_glum, TOLERANCES)
    return Workload(_task(family, rows), 1, _ours(**errors), peers)


WORKLOADS = {
    "formula-ols": _race("gaussian", _statsmodels("ols")),
    "formula-tiny": _race("gaussian", _statsmodels("ols"), 300),
    "formula-cluster": _race("gaussian", _statsmodels("ols", cov_type="cluster"), cluster="firm"),
    "formula-lags": _race(
        "gaussian", _statsmodels("ols", cov_type="HAC", cov_kwds={"maxlags": 8}), lags=8
    ),
    "formula-logistic": _race("binomial", _statsmodels("glm", "tol")),
    "formula-poisson": _race("poisson", _statsmodels("glm", "tol")),
    "formula-softmax": _race("multinomial", _statsmodels("mnlogit", disp=0), 20_000),
    "formula-quantile": _race("quantile", _statsmodels("quantreg", "p_tol"), 20_000),
    "formula-predict": _after_least_squares(_predict, _predict),
    "formula-diagnostics": _after_least_squares(lambda model, _: model.diagnostics(), _influence),
}
