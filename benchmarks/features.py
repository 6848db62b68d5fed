"""Races for the estimators and shapes that have no target but to beat their fastest peer."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import contenders as peers
from benchmarks import workloads as base
from benchmarks.contenders import TOLERANCES, Contender, estimator, load
from benchmarks.datasets import Maker, with_c, with_path
from benchmarks.task import Answer, Task, Workload, fitted
from benchmarks.workloads import GLUM, INTELEX, SKLEARN


def _penalised(task: Task, alpha: float, l1_ratio: float = 0.0) -> Task:
    return replace(task, alphas=[alpha], l1_ratio=l1_ratio)


def _ridge(make: Callable[[Maker], Any], *solvers: str) -> Workload:
    def options(task: Task) -> dict[str, Any]:
        return {"alpha": task.alphas[0] * task.total_weight}

    rivals = {f"scikit-learn {s}": estimator(SKLEARN + "Ridge", options, solver=s) for s in solvers}
    if solvers[0] == "cholesky":  # intelex takes a minute on wide data.
        rivals = {"intelex": estimator(INTELEX + "Ridge", options, None)} | rivals
    ours = estimator("gramian.Ridge", options)
    return Workload(lambda m: with_c(m.task("gaussian", make(m)), 1), 1, ours, rivals)


def _elastic_net(make: Callable[[Maker], Any], l1_ratio: float) -> Workload:
    def task(maker: Maker) -> Task:
        path = with_path(maker.task("gaussian", make(maker), 20), 1e-2)
        return _penalised(path, path.alphas[0] / 20 / l1_ratio, l1_ratio)

    def options(task: Task) -> dict[str, Any]:
        return {"alpha": task.alphas[0], "l1_ratio": task.l1_ratio}

    rivals = {
        "scikit-learn": estimator(SKLEARN + "ElasticNet", options, max_iter=100_000),
        "celer": estimator("celer.ElasticNet", options),
        "skglm": estimator("skglm.ElasticNet", options),
    }
    return Workload(task, 1, estimator("gramian.ElasticNet", options), rivals)


def _glm(family: str, name: str, **fixed: Any) -> Workload:
    def options(task: Task) -> dict[str, Any]:
        return {"alpha": task.alphas[0], **fixed}

    rivals = {
        f"scikit-learn {solver}": estimator(SKLEARN + name, options, solver=solver)
        for solver in ("lbfgs", "newton-cholesky", "newton-cg")
    } | {"glum": estimator(GLUM, base.glum_options, "gradient_tol")}
    ours = estimator(f"gramian.{name}", options)
    return Workload(
        lambda m: _penalised(m.task(family, m.dense(200_000, 50)), 1e-4), 1, ours, rivals
    )


def _resized(row: str, n: int, d: int, family: str, C: float | None = None) -> Workload:
    def task(maker: Maker) -> Task:
        made = maker.task(family, maker.dense(n, d))
        return made if C is None else with_c(made, C)

    return base.WORKLOADS[row]._replace(make=task, target=1)


def _logistic_cv(name: str, **options: Any) -> Contender:
    def solve(task: Task, tol: Any) -> Answer:
        tuned = {} if tol is None else {"tol": tol}
        model = load(name)(Cs=10, cv=5, scoring="neg_log_loss", n_jobs=-1, **options, **tuned)
        model.fit(task.X, task.y, sample_weight=task.weights)
        return fitted(model, 1 / (float(np.ravel(model.C_)[0]) * task.total_weight))

    return Contender(solve, TOLERANCES if options else (None,))


def _passes(name: str, **options: Any) -> Contender:
    def solve(task: Task, _: None) -> Answer:
        model = load(name)(alpha=task.alphas[0], max_iter=5, tol=None, random_state=0, **options)
        return fitted(model.fit(task.X, task.y, sample_weight=task.weights))

    return Contender(solve)


def _descent(make: Callable[[Maker], Task], target: float, name: str, **options: Any) -> Workload:
    """The same number of passes, to no worse an objective."""
    rivals = {"scikit-learn": _passes(SKLEARN + name, **options)}
    ours = _passes(f"gramian.{name}", **options)
    return Workload(lambda m: _penalised(make(m), 1e-4), target, ours, rivals, slack=None)


def _predict(make: Callable[[Maker], Task], name: str, method: str) -> Workload:
    rivals = {"scikit-learn": peers.predicting(SKLEARN + name, method)}
    return Workload(make, 1, peers.predicting(f"gramian.{name}", method), rivals, slack=np.inf)


WORKLOADS = {
    # The robust races' data, whose noise has heavy tails, under squared loss.
    "sgd": _descent(
        lambda m: replace(m.task("huber", m.dense(200_000, 20)), family="gaussian"),
        2,
        "SGDRegressor",
    ),
    "sgd-sparse": _descent(
        lambda m: m.task("binomial", m.text(50_000, 100_000)), 1, "SGDClassifier", loss="log_loss"
    ),
    "ridge-tall": _ridge(lambda m: m.dense(200_000, 100), "cholesky", "sparse_cg"),
    "ridge-wide": _ridge(lambda m: m.dense(500, 20_000), "sparse_cg", "cholesky"),
    "ridge-square": _ridge(lambda m: m.dense(3000, 2000), "cholesky", "sparse_cg"),
    "ridge-sparse": _ridge(lambda m: m.text(20_000, 100_000), "sparse_cg", "lsqr"),
    "ols-sparse": Workload(
        lambda m: m.task("gaussian", m.text(50_000, 3000)),
        1,
        base.OLS,
        {"scikit-learn": estimator(SKLEARN + "LinearRegression")},
    ),
    "ols-positive": Workload(
        lambda m: m.task("gaussian", m.dense(20_000, 200)),
        1,
        estimator("gramian.LinearRegression", positive=True),
        {"scikit-learn": estimator(SKLEARN + "LinearRegression", tol=None, positive=True)},
    ),
    "lasso-one-small": _elastic_net(lambda m: m.dense(400, 30), 1.0),
    "lasso-one-tall": _elastic_net(lambda m: m.dense(100_000, 300), 1.0),
    "enet-one-wide": _elastic_net(lambda m: m.dense(500, 20_000), 0.5),
    "enet-one-sparse": _elastic_net(lambda m: m.text(20_000, 100_000), 0.5),
    "lasso-sparse-many": base.WORKLOADS["lasso-sparse"]._replace(
        make=lambda m: with_path(m.task("gaussian", m.text(5000, 20_000)), 1e-2), target=1
    ),
    "logistic-small": _resized("logistic-tall", 500, 20, "binomial", 1),
    "logistic-square": _resized("logistic-tall", 5000, 1000, "binomial", 0.01),
    "softmax-small": _resized("softmax", 1000, 20, "multinomial", 1),
    "softmax-sparse": base.WORKLOADS["softmax"]._replace(
        make=lambda m: with_c(m.task("multinomial", m.text(20_000, 50_000)), 10),
        target=1,
        peers=base.sklearn_logistic("newton-cg", "lbfgs"),
    ),
    "logistic-l1": base.WORKLOADS["logistic-sparse-l1"]._replace(
        make=lambda m: with_c(m.task("binomial", m.dense(50_000, 200), 20), 0.01, 1.0),
        target=1,
        peers={"skglm": base.WORKLOADS["logistic-sparse-l1"].peers["skglm"]}
        | base.sklearn_logistic("newton-cd-gram")
        | base.WORKLOADS["logistic-sparse-l1"].peers,
    ),
    "logistic-cv": Workload(
        lambda m: m.task("binomial", m.dense(20_000, 100)),
        1,
        _logistic_cv("gramian.LogisticRegressionCV"),
        {
            f"scikit-learn {solver}": _logistic_cv(SKLEARN + "LogisticRegressionCV", solver=solver)
            for solver in ("lbfgs", "newton-cholesky")
        },
    ),
    "poisson": _glm("poisson", "PoissonRegressor"),
    "gamma": _glm("gamma", "GammaRegressor"),
    "tweedie": _glm("tweedie", "TweedieRegressor", power=1.5),
    "huber-small": _resized("huber", 100, 5, "huber"),
    "huber-square": _resized("huber", 20_000, 1000, "huber"),
    "quantile-small": base.WORKLOADS["quantile"]._replace(
        make=lambda m: replace(m.task("quantile", m.dense(2000, 10)), extra={"quantile": 0.9}),
        target=1,
    ),
    "predict-many": _predict(
        lambda m: m.task("gaussian", m.dense(200_000, 100)), "Ridge", "predict"
    ),
    "predict-classes": _predict(
        lambda m: m.task("multinomial", m.dense(100_000, 50)), "LogisticRegression", "predict_proba"
    ),
}
