"""`fit`: from a formula and a table to a `Model`."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gramian import errors
from gramian.data.batches import is_dask
from gramian.errors import listed
from gramian.formula import Formula, parse
from gramian.formula.design import Design
from gramian.inference.analyse import analyse
from gramian.inference.likelihood import anticipate
from gramian.inference.result import Inference, Term
from gramian.io.locate import is_svmlight
from gramian.io.partitions import first_rows
from gramian.losses import Huber, Loss
from gramian.model import passes
from gramian.model.estimation import HUBER_EPSILON, Estimate, Estimation
from gramian.model.model import Model
from gramian.model.options import Options
from gramian.model.record import Curve, Record
from gramian.model.training import Training, from_svmlight, from_table
from gramian.model.usable import is_large, open_for
from gramian.runtime.progress import progress
from gramian.runtime.threads import use_threads

# Each thread holds a partition, so by default their number is bounded as memory is.
_MOST_READERS = 3


def fit(
    formula: str,
    data: Any,
    family: str | Loss = "gaussian",
    *,
    alpha: float | str | None = None,
    l1_ratio: float = 1.0,
    cv: int = 10,
    seed: int = 0,
    weights: Any = None,
    lower: Mapping[str, float] | float | None = None,
    upper: Mapping[str, float] | float | None = None,
    penalty_factor: Mapping[str, float] | float | None = None,
    power: float = 1.5,
    quantile: float = 0.5,
    firth: bool = False,
    keep_rate: float = 1.0,
    missing: str = "drop",
    encoding: str = "utf-8",
    n_jobs: int | None = None,
    streaming: bool | None = None,
    client: Any = None,
) -> Model:
    """Fit `formula` to a data frame, a dict of columns, a file or a glob.

    Minimises mean loss + alpha·(r·‖w‖₁ + (1 - r)/2·‖w‖²), r = `l1_ratio`, with the penalty on
    columns of unit variance. Coefficients are reported in the data's own units.

    Args:
        formula: Such as "log(price) ~ area + district".
        data: A pandas, Polars, Arrow or Dask frame, a dict of columns, a path or a glob.
        family: "gaussian", "binomial", "multinomial", "poisson", "gamma", "tweedie" (with
            `power`), "huber" or "quantile" (with `quantile`). Or a `Loss` of your own.
        alpha: None for no penalty, a number, or "cv" or "1se" to choose it on `cv` random folds.
        weights: Precision weights: a column's name, or a value for each row.
        lower: The least value of coefficients: one for all, or by term or coefficient name.
        upper: Their greatest value, given in the same way.
        penalty_factor: What multiplies their penalty, given in the same way.
        firth: Use Firth's correction, which keeps a separated logistic fit finite.
        keep_rate: The share of negative rows that sampling kept. The intercept is corrected.
        missing: What happens to a row that lacks a value: "drop", "error" or "impute".
        streaming: Whether to read the rows anew for each pass, in bounded memory. By default,
            large files stream, and so does a Dask frame.
        client: A Dask client, whose workers then read the files and return only sums.
    """
    options = Options(
        family=family,
        alpha=alpha,
        l1_ratio=l1_ratio,
        cv=cv,
        seed=seed,
        lower=lower,
        upper=upper,
        penalty_factor=penalty_factor,
        power=power,
        quantile=quantile,
        firth=firth,
        keep_rate=keep_rate,
        missing=missing,
        n_jobs=n_jobs,
        streaming=streaming,
    )
    parsed = parse(formula)
    with progress("Fitting"):
        training, options = _read(parsed, data, weights, options, encoding, client)
        if keep_rate != 1 and not training.design.intercept:
            raise ValueError("keep_rate corrects the intercept, so the formula must have one.")
        estimation = Estimation(training, options)
        with estimation.threads():
            try:
                if not estimation.is_robust:
                    anticipate(training.data, estimation.loss)
                estimate = estimation.run()
                inference = _analyse(training, estimate)
            except errors.NonFiniteError:
                training.explain_non_finite()
    _warn(training, estimate, inference)
    record = _record(formula, weights, options, training, estimate)
    return Model(record, training.design, inference, estimation)


def _read(
    formula: Formula, data: Any, weights: Any, options: Options, encoding: str, client: Any
) -> tuple[Training, Options]:
    """The training rows, and the options that suit them."""
    if client is not None and not hasattr(client, "scheduler_info"):
        raise ValueError(f"client must be a dask.distributed.Client, not {client!r:.60}.")
    if (client is not None or is_dask(data)) and options.streaming is False:
        raise ValueError("A fit on Dask always streams. Leave out streaming=False, or Dask.")
    streams = options.streaming or client is not None or is_dask(data)
    if is_svmlight(data):
        if streams:
            raise ValueError("An svmlight file is fitted in memory. For one pass, use stream.")
        return from_svmlight(formula, data, weights, options), options
    given = first_rows(data) if is_dask(data) else data
    table, plan = open_for(formula, given, weights, options.family, options.missing, encoding)
    if not (streams or (options.streaming is None and is_large(table, plan))):
        return from_table(table, plan, weights, options), options
    passes.refuse_if_unable(options, weights)
    options = replace(options, n_jobs=options.n_jobs or _MOST_READERS)
    with use_threads(options.n_jobs, math.inf):
        return passes.from_partitions(data, table, plan, options, client), options


def _analyse(training: Training, estimate: Estimate) -> Inference:
    design = training.design
    terms = None
    if isinstance(design, Design):
        labels = [str(variable.expression) for variable in design.variables]
        terms = [
            Term(name, tuple((columns - 1).tolist()), tuple(labels[k] for k in variables))
            for (name, columns), variables in zip(
                design.term_columns.items(), design.terms, strict=True
            )
        ]
    names, classes = design.names[1:], training.response.labels
    return analyse(estimate.problem, estimate.solution, names, terms, classes)


def _warn(training: Training, estimate: Estimate, inference: Inference) -> None:
    training.tally.warn()
    solution, names = estimate.solution, training.design.names
    if inference.aliased:
        solution = solution._replace(dependent=())
        warnings.warn(
            "Aliased, that is, linearly dependent on earlier columns: "
            f"{listed([repr(names[j]) for j in inference.aliased], 10)}. Such a coefficient has no "
            "estimate and counts as 0; the fitted values are unaffected. Drop or merge terms.",
            errors.RankWarning,
            stacklevel=errors.caller_depth(),
        )
    solution.warn(names[1:])


def _record(
    formula: str, weights: Any, options: Options, training: Training, estimate: Estimate
) -> Record:
    loss, solution, validation = estimate.problem.loss, estimate.solution, estimate.validation
    parameters = {
        "tweedie": {"power": float(options.power)},
        "quantile": {"quantile": float(options.quantile)},
        "huber": {"scale": loss.threshold / HUBER_EPSILON if isinstance(loss, Huber) else 0.0},
    }
    curve = None
    if validation is not None:
        mean, error = (tuple(map(_finite, v)) for v in (validation.mean, validation.standard_error))
        curve = Curve(str(options.alpha), int(options.cv), estimate.alphas, mean, error)
    return Record(
        formula=formula,
        family=options.family_name,
        parameters=parameters.get(options.family_name, {}),
        alpha=estimate.alpha,
        l1_ratio=float(options.l1_ratio),
        curve=curve,
        keep_rate=float(options.keep_rate),
        weighted=weights is not None,
        weights=weights if isinstance(weights, str) else None,
        n_dropped=training.tally.n_dropped,
        dropped=dict(training.tally.dropped),
        imputed=dict(training.tally.imputed),
        solver=solution.solver,
        status=str(solution.status),
        iterations=int(solution.iterations),
        certificate=_finite(solution.certificate),
    )


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
