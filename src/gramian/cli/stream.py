"""`gramian stream`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import gramian
from gramian.cli.fit import Encoding
from gramian.cli.output import check_outputs, print_json, show

if TYPE_CHECKING:
    from gramian.model.stream_model import StreamModel


def _number(meaning: str) -> Any:
    return Option(metavar="X", help=meaning)


def stream(
    arguments: Annotated[
        list[str],
        Argument(
            metavar="DATA [FORMULA]",
            help="Vowpal Wabbit or svmlight files, or CSV or Parquet files and a formula. "
            "DATA may be a glob, or - for standard input.",
        ),
    ],
    bits: Annotated[int, Option(metavar="N", help="Hash into 2^N weights.")] = 22,
    family: Annotated[str, Option(metavar="NAME", help="binomial or gaussian.")] = "binomial",
    learning_rate: Annotated[float | None, _number("0.1, or 0.5 for gaussian.")] = None,
    beta: Annotated[float, _number("Damps each feature's first steps.")] = 1.0,
    l1: Annotated[float | None, _number("The L1 penalty: 0.5, or 0 for gaussian.")] = None,
    l2: Annotated[float, _number("The L2 penalty.")] = 0.0,
    quadratic: Annotated[
        list[str] | None,
        Option("--quadratic", "-q", metavar="AB", help="Cross two namespaces. May be repeated."),
    ] = None,
    cubic: Annotated[
        list[str] | None, Option(metavar="ABC", help="Cross three namespaces. May be repeated.")
    ] = None,
    cross_penalty: Annotated[float, _number("Multiplies the penalties of crosses.")] = 1.0,
    weights: Annotated[str | None, Option(metavar="COLUMN", help="Row weights.")] = None,
    keep_rate: Annotated[float, _number("The share of negatives that down-sampling kept.")] = 1.0,
    like_vw: Annotated[bool, Option("--like-vw", help="Vowpal Wabbit's exact update.")] = False,
    skip_bad_lines: Annotated[
        bool, Option("--skip-bad-lines", help="Count malformed rows and go on.")
    ] = False,
    checkpoint: Annotated[Path | None, Option(metavar="FILE", help="Keep a checkpoint.")] = None,
    checkpoint_seconds: Annotated[float, _number("The time between checkpoints.")] = 60.0,
    resume: Annotated[bool, Option("--resume", help="Carry on from the checkpoint.")] = False,
    encoding: Encoding = "utf-8",
    n_jobs: Annotated[int | None, Option(metavar="N", help="Threads, up to 4.")] = None,
    top: Annotated[int, Option(metavar="N", min=0, help="How many weights to print.")] = 10,
    save: Annotated[Path | None, Option(metavar="FILE", help="Save the model as JSON.")] = None,
    json: Annotated[bool, Option("--json", help="Print JSON in place of the summary.")] = False,
) -> None:
    """Learn from hashed features in one pass, by FTRL-Proximal.

    \b
    Examples:
      gramian stream clicks.vw.gz -q ua --checkpoint run.checkpoint --save model.json
      gramian stream "logs/*.csv" "click ~ . + country:ad"
    """
    from gramian.io.locate import expand

    *data, last = arguments
    has_formula = bool(data) and "~" in last.removeprefix("~/") and not os.path.exists(last)
    paths = expand(data if has_formula else arguments)
    check_outputs({"--checkpoint": checkpoint, "--save": save}, paths)
    model = gramian.stream(
        paths,
        last if has_formula else None,
        bits,
        family=family,
        learning_rate=learning_rate,
        beta=beta,
        l1=l1,
        l2=l2,
        quadratic=quadratic or (),
        cubic=cubic or (),
        cross_penalty=cross_penalty,
        weights=weights,
        keep_rate=keep_rate,
        like_vw=like_vw,
        skip_bad_lines=skip_bad_lines,
        checkpoint=checkpoint,
        checkpoint_seconds=checkpoint_seconds,
        resume=resume,
        encoding=encoding,
        n_jobs=n_jobs,
    )
    if save:
        model.save(save)
    if json:
        largest = model.top_weights(top).to_dicts()
        print_json(model.results | {"nonzero_weights": len(model.slots), "top_weights": largest})
    else:
        show(_summary(model, top))


def _summary(model: StreamModel, top: int) -> str:
    from gramian.errors import printable

    loss = "log loss" if model.settings.binary else "squared error"
    facts = [
        ("Rows", model.rows, ","),
        ("Rows skipped", model.skipped or None, ","),
        (f"Progressive {loss}", model.progressive_loss, ".6g"),
        ("Progressive AUC", model.auc, ".4f"),
        ("Predicted over observed", model.predicted_over_observed, ".4f"),
        ("Non-zero weights", len(model.slots), ","),
    ]
    lines = [f"{name:<27}{value:{style}}" for name, value, style in facts if value is not None]
    if largest := model.top_weights(top).rows():
        lines += ["", "Largest weights"]
        lines += [f"{weight:>+#12.4g}  {printable(name)}" for name, weight, _ in largest]
    return "\n".join(lines)
