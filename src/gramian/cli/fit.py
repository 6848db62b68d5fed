"""`gramian fit`."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import gramian
from gramian.cli.output import check_outputs, print_json, show

Data = Annotated[
    list[str],
    Argument(
        metavar="DATA",
        help="CSV, TSV, Parquet, Excel or svmlight files, a glob, or - for standard input.",
    ),
]
Level = Annotated[float, Option(metavar="X", help="The intervals' coverage.")]
Encoding = Annotated[str, Option(metavar="NAME", help="The encoding of text files.")]


def _by_term(what: str) -> Any:
    return Option(metavar="TERM=X", help=f"{what}. Repeat for more terms.")


def fit(
    data: Data,
    formula: Annotated[str, Argument(metavar="FORMULA", help='Such as "y ~ x + C(zone)".')],
    family: Annotated[
        str,
        Option(
            metavar="NAME",
            help="gaussian, binomial, multinomial, poisson, gamma, tweedie, huber or quantile.",
        ),
    ] = "gaussian",
    alpha: Annotated[
        str | None,
        Option(metavar="X|cv|1se", help="The penalty, or how cross-validation chooses it."),
    ] = None,
    l1_ratio: Annotated[float, Option(metavar="X", help="1 is the lasso, 0 is ridge.")] = 1.0,
    cv: Annotated[int, Option(metavar="N", help="Folds of cross-validation.")] = 10,
    seed: Annotated[int, Option(metavar="N", help="Seeds the folds.")] = 0,
    weights: Annotated[str | None, Option(metavar="COLUMN", help="Precision weights.")] = None,
    lower: Annotated[list[str] | None, _by_term("A lower bound; X alone bounds all")] = None,
    upper: Annotated[list[str] | None, _by_term("An upper bound; X alone bounds all")] = None,
    penalty_factor: Annotated[list[str] | None, _by_term("Scales a term's penalty")] = None,
    power: Annotated[float, Option(metavar="X", help="Tweedie's variance power.")] = 1.5,
    quantile: Annotated[float, Option(metavar="X", help="The quantile to fit.")] = 0.5,
    firth: Annotated[bool, Option("--firth", help="Firth's correction, for separation.")] = False,
    keep_rate: Annotated[
        float, Option(metavar="X", help="The share of negatives that down-sampling kept.")
    ] = 1.0,
    missing: Annotated[
        str, Option(metavar="drop|error|impute", help="What to do about missing values.")
    ] = "drop",
    encoding: Encoding = "utf-8",
    n_jobs: Annotated[
        int | None, Option(metavar="N", help="Threads: all, or 3 if streaming.")
    ] = None,
    streaming: Annotated[
        bool | None,
        Option(help="Read the files anew for each pass. By default, only large ones stream."),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Fit on the workers of this Dask scheduler.")
    ] = None,
    se: Annotated[
        str | None,
        Option(metavar="KIND", help="Standard errors: classical, or HC0 to HC3."),
    ] = None,
    cluster: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Cluster the errors. May be repeated.")
    ] = None,
    lags: Annotated[int | None, Option(metavar="N", help="Newey-West errors with N lags.")] = None,
    level: Level = 0.95,
    exponentiate: Annotated[
        bool, Option("--exponentiate", help="Show odds or rate ratios.")
    ] = False,
    save: Annotated[Path | None, Option(metavar="FILE", help="Save the model as JSON.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    json: Annotated[bool, Option("--json", help="Print JSON in place of the summary.")] = False,
) -> None:
    """Fit a formula to a table, and print the summary.

    \b
    Examples:
      gramian fit houses.csv "log(price) ~ area + district" --report out.html
      gramian fit loans.csv "bad ~ ." --family binomial --alpha 1se --lower rate=0
    """
    from gramian.io.locate import expand, is_svmlight
    from gramian.runtime.progress import progress

    if "~" not in formula[1:] and any("~" in name[1:] and not Path(name).exists() for name in data):
        raise ValueError("The formula comes last. Swap the arguments: gramian fit DATA FORMULA.")
    paths = expand(data)
    check_outputs({"--save": save, "--report": report}, paths)
    clusters = cluster[0] if cluster and len(cluster) == 1 else cluster or None
    with _connect(scheduler) as client, progress("Fitting"):
        rows = paths[0] if len(paths) == 1 else paths
        if not (streaming or client or is_svmlight(rows)):
            rows = _opened(rows, formula, weights, family, encoding)
        model = gramian.fit(
            formula,
            rows,
            family,
            alpha=alpha if alpha in (None, "cv", "1se") else _number("--alpha", str(alpha)),
            l1_ratio=l1_ratio,
            cv=cv,
            seed=seed,
            weights=weights,
            lower=_terms("--lower", lower),
            upper=_terms("--upper", upper),
            penalty_factor=_terms("--penalty-factor", penalty_factor),
            power=power,
            quantile=quantile,
            firth=firth,
            keep_rate=keep_rate,
            missing=missing,
            encoding=encoding,
            n_jobs=n_jobs,
            streaming=streaming,
            client=client,
        )
        # Files come first, so that neither a mistyped --se nor a closed pipe loses a long fit.
        if save:
            model.save(save)
        summary = model.summary(se, clusters, lags, level=level, exponentiate=exponentiate)
        if report:
            model.report(report, se, clusters, lags, level=level, exponentiate=exponentiate)
    if json:
        facts = {name: value for name, value in vars(summary).items() if name != "table"}
        table = summary.table.to_dicts()
        print_json(facts | {"alpha": model.alpha, "coefficients": table})
    else:
        show(summary)


def _opened(paths: Any, formula: str, weights: str | None, family: str, encoding: str) -> Any:
    """The table, which Polars starts to parse while Python is still loading the engine."""
    from gramian.formula import parse
    from gramian.model.usable import is_large, open_for

    table, plan = open_for(parse(formula), paths, weights, family, "drop", encoding)
    if not is_large(table, plan):
        table.read_ahead(plan.names)
    from gramian.penalty import no_penalty

    no_penalty(1).value(no_penalty(1).l1)  # The first kernel starts Numba's compiler.
    return table


def _connect(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'gramian[dask]'.") from None
    return Client(address, set_as_default=False)


def _terms(option: str, entries: list[str] | None) -> Any:
    """A number for each named term, or one for all."""
    if not entries:
        return None
    if len(entries) == 1 and "=" not in entries[0]:
        return _number(option, entries[0])
    pairs = [entry.rpartition("=") for entry in entries]
    numbers = {term.strip(): _number(option, number) for term, _, number in pairs}
    if "" in numbers or len(numbers) < len(pairs):
        raise typer.BadParameter("give TERM=X, once for each term.", param_hint=option)
    return numbers


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        allowed = "a number, cv or 1se" if option == "--alpha" else "a number"
        raise typer.BadParameter(f"{text!r} is not {allowed}.", param_hint=option) from None
