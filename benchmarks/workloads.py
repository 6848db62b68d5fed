"""The races with targets. Each has a way to make its task, a target ratio, and its contenders.

Peers are listed with the usually faster ones first.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import contenders as peers
from benchmarks.contenders import TOLERANCES, Contender, estimator
from benchmarks.datasets import Maker, real, with_c, with_path
from benchmarks.task import Task, Workload

SKLEARN, INTELEX = "sklearn.linear_model.", "sklearnex.linear_model."
GLUM = "glum.GeneralizedLinearRegressor"


def _logistic(task: Task) -> dict[str, Any]:
    return {"C": task.C, "l1_ratio": task.l1_ratio}


def glum_options(task: Task) -> dict[str, Any]:
    family = "tweedie (1.5)" if task.family == "tweedie" else task.family
    link = {"link": "log"} if task.family in ("gamma", "tweedie") else {}
    return {"family": family, "alpha": task.alphas[0], "l1_ratio": task.l1_ratio, **link}


def sklearn_logistic(*solvers: str) -> dict[str, Contender]:
    name = SKLEARN + "LogisticRegression"
    return {
        f"scikit-learn {s}": estimator(name, _logistic, solver=s, max_iter=1000) for s in solvers
    }


def _ridge_alphas(task: Task) -> dict[str, Any]:
    return {"alphas": np.geomspace(1e-2, 1e4, 100)}


def _folds(task: Task) -> dict[str, Any]:
    return {"alphas": task.alphas, "cv": 10}


OLS = estimator("gramian.LinearRegression")
OLS_PEERS = {
    "intelex": estimator(INTELEX + "LinearRegression", tol=None),
    "scikit-learn Ridge": estimator(SKLEARN + "Ridge", tol=None, alpha=0),
    "scikit-learn": estimator(SKLEARN + "LinearRegression", tol=None),
    "glum": estimator(GLUM, glum_options, "gradient_tol"),
}
LOGISTIC = estimator("gramian.LogisticRegression", _logistic)
TALL_LOGISTIC_PEERS = {
    "intelex": estimator(INTELEX + "LogisticRegression", _logistic, max_iter=1000),
    **sklearn_logistic("newton-cholesky", "lbfgs", "newton-cg"),
    "glum": estimator(GLUM, glum_options, "gradient_tol"),
}
PATH = Contender(peers.gramian_path)
ANY_PATH_PEERS = {
    "adelie": Contender(peers.adelie, TOLERANCES[4:]),
    "glmnet": peers.GLMNET,
    "skglm": Contender(peers.skglm_path, TOLERANCES),
}
PATH_PEERS = ANY_PATH_PEERS | {
    "scikit-learn": peers.centred_path(SKLEARN + "lasso_path", max_iter=100_000),
    "celer": peers.centred_path("celer.celer_path", "lasso"),
}


def _lasso(make: Callable[[Maker], Task], eps: float, target: float, first: str) -> Workload:
    rivals = {first: PATH_PEERS[first]} | PATH_PEERS
    return Workload(lambda m: with_path(make(m), eps), target, PATH, rivals)


def _logistic_path(make: Callable[[Maker], Task], target: float) -> Workload:
    rivals = ANY_PATH_PEERS | {"scikit-learn": Contender(peers.warm_logistic, TOLERANCES)}
    return Workload(lambda m: with_path(make(m), 1e-2), target, PATH, rivals)


WORKLOADS = {
    "ols-tall": Workload(
        lambda m: m.task("gaussian", m.dense(10**6, 100), raw=True), 2, OLS, OLS_PEERS
    ),
    "ols-small": Workload(
        lambda m: m.task("gaussian", m.dense(200, 10)),
        2,
        OLS,
        {"statsmodels": Contender(peers.statsmodels_ols), **OLS_PEERS},
    ),
    "predict-one": Workload(
        lambda m: m.task("gaussian", m.dense(200, 10)),
        20,
        peers.one_row("gramian.LinearRegression"),
        {"scikit-learn": peers.one_row(SKLEARN + "LinearRegression")},
    ),
    "logistic-tall": Workload(
        lambda m: with_c(m.task("binomial", m.dense(10**6, 100)), 1),
        10,
        LOGISTIC,
        TALL_LOGISTIC_PEERS,
    ),
    "logistic-raw": Workload(
        lambda m: with_c(m.task("binomial", m.dense(10**6, 100), raw=True), 1),
        20,
        LOGISTIC,
        TALL_LOGISTIC_PEERS,
    ),
    "ridge-loo": Workload(
        lambda m: m.task("gaussian", m.dense(10**5, 200)),
        40,
        estimator("gramian.RidgeCV", _ridge_alphas),
        {"scikit-learn": estimator(SKLEARN + "RidgeCV", _ridge_alphas, None)},
    ),
    "lasso-tall": _lasso(
        lambda m: m.task("gaussian", m.dense(10**5, 300), 40), 1e-3, 2.5, "scikit-learn"
    ),
    "lasso-cv": Workload(
        lambda m: with_path(m.task("gaussian", m.dense(10**5, 300), 40), 1e-3),
        30,
        estimator("gramian.LassoCV", _folds),
        {"scikit-learn": estimator(SKLEARN + "LassoCV", _folds, n_jobs=-1)},
    ),
    "lasso-wide": _lasso(lambda m: m.task("gaussian", m.dense(500, 20_000), 40), 1e-2, 4, "adelie"),
    "lasso-sparse": _lasso(
        lambda m: m.task("gaussian", m.text(20_000, 100_000), 40), 1e-2, 2, "glmnet"
    ),
    "logistic-wide": _logistic_path(lambda m: m.task("binomial", m.dense(500, 20_000), 40), 2),
    "logistic-sparse": Workload(
        lambda m: with_c(m.task("binomial", m.text(200_000, 500_000)), 10),
        4,
        LOGISTIC,
        {
            **sklearn_logistic("newton-cg"),
            "liblinear": peers.liblinear(0),
            "liblinear dual": peers.liblinear(7),
            **sklearn_logistic("lbfgs"),
        },
    ),
    "logistic-sparse-l1": Workload(
        lambda m: with_c(m.task("binomial", m.text(200_000, 500_000)), 1, 1.0),
        3,
        LOGISTIC,
        {
            "skglm": Contender(peers.skglm_path, TOLERANCES),
            "liblinear": peers.liblinear(6),
            **sklearn_logistic("newton-cd"),
        },
    ),
    "softmax": Workload(
        lambda m: with_c(m.task("multinomial", m.dense(10**5, 100)), 1),
        3,
        LOGISTIC,
        {"intelex": TALL_LOGISTIC_PEERS["intelex"]} | sklearn_logistic("newton-cg", "lbfgs"),
    ),
    "riboflavin": _lasso(lambda m: real("gaussian", "wide/riboflavin.csv.gz"), 1e-2, 1, "glmnet"),
    "leukemia": _logistic_path(lambda m: real("binomial", "wide/leukemia.csv.gz"), 1),
    "a9a": _logistic_path(lambda m: real("binomial", "sparse/a9a.train.svm.gz"), 1),
    "imdb5k": _logistic_path(lambda m: real("binomial", "sparse/imdb5k.svm.gz"), 1),
    "poisson-levels": Workload(
        lambda m: m.levels(10**6),
        3,
        estimator("gramian.PoissonRegressor", lambda task: {"alpha": task.alphas[0]}),
        {"glum": estimator(GLUM, glum_options, "gradient_tol")},
    ),
    "huber": Workload(
        lambda m: m.task("huber", m.dense(200_000, 20)),
        5,
        estimator("gramian.HuberRegressor"),
        {
            "scikit-learn": estimator(
                SKLEARN + "HuberRegressor", lambda task: {}, max_iter=1000
            )._replace(tolerances=(1e3, 1e2, 1e1, 1.0, *TOLERANCES))
        },
    ),
    "quantile": Workload(
        lambda m: replace(m.task("quantile", m.dense(200_000, 20)), extra={"quantile": 0.9}),
        2,
        estimator("gramian.QuantileRegressor", quantile=0.9, alpha=0),
        {
            **{
                f"quantreg {method}": peers.r_script(
                    "quantreg",
                    f'rq.wfit(cbind(1, X), y, {{quantile}}, weights, "{method}")',
                    "fit$coefficients",
                )
                for method in ("pfn", "fn")
            },
            "statsmodels": Contender(peers.statsmodels_quantile, TOLERANCES),
        },
    ),
    "ols-summary": Workload(
        lambda m: m.task("gaussian", m.dense(200_000, 20)),
        5,
        Contender(peers.gramian_summary),
        {"statsmodels": Contender(peers.statsmodels_summary)},
    ),
}
