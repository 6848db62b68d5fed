"""Model files: versioned JSON that holds no training rows and never runs code."""

import json
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gramian.formula import Call, Expression, parse
from gramian.formula.design import Design, IndexedDesign
from gramian.formula.tree import columns_of
from gramian.formula.variables import Category, Numeric, Polynomial, Spline
from gramian.inference.result import Inference
from gramian.io.atomic import atomic_write
from gramian.model.documents import plain, restore
from gramian.model.model import Model
from gramian.model.options import FAMILIES
from gramian.model.record import Record

FORMAT, VERSION = "gramian-model", 1
_LARGEST = 2_000_000_000
_ROLES = {"poly": Polynomial, "spline": Spline, "C": Category, "factor": Category, "offset": None}


def save(model: Model, path: str | os.PathLike[str]) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "fit": plain(model.record),
        "design": plain(model.design),
        "inference": plain(model.portable),
    }
    with atomic_write(path) as file:
        file.write(json.dumps(document, allow_nan=False).encode() + b"\n")


def load(path: str | os.PathLike[str]) -> Any:
    """Read the `Model` or `StreamModel` that `save` wrote."""
    if Path(path).stat().st_size > _LARGEST:
        raise ValueError(f"{path} is over {_LARGEST / 1e9:g} GB, too large for a model file.")
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a model file, or is cut short: {error}.") from None
    kind = document.get("format") if isinstance(document, dict) else None
    if kind == "gramian-stream":
        from gramian.model.stream_model import StreamModel

        return StreamModel.from_document(document)
    if kind != FORMAT:
        raise ValueError(f"{path} is not a model file. Give one that Model.save wrote.")
    if document.get("version") != VERSION:
        raise ValueError(
            f"{path} has format version {document.get('version')!r:.20}, but this gramian "
            f"reads version {VERSION}. Upgrade gramian."
        )
    try:
        return _read(document)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"The model file {path} is damaged: {error}") from None


def _read(document: dict[str, Any]) -> Model:
    record: Record = restore(Record, document.get("fit"), "fit")
    design = restore(Design | IndexedDesign, document.get("design"), "design")
    inference = _read_inference(document.get("inference"))
    parse(record.formula)
    _require(record.family in FAMILIES and 0 < record.keep_rate <= 1, "its family is unknown")
    if record.curve is not None:
        lengths = {len(record.curve.alphas), len(record.curve.mean)}
        _require(lengths == {len(record.curve.standard_error)}, "its curve has uneven lengths")
    if isinstance(design, Design):
        _check_design(design)
    else:
        _require((np.diff([-1, *design.indices]) > 0).all(), "its indices are out of order")
    _require(
        design.width == len(inference.names)
        and design.names == list(inference.names)
        and design.intercept == inference.intercept,
        "its coefficients are not those of its design",
    )
    return Model(record, design, inference)


def _check_design(design: Design) -> None:
    places = range(len(design.variables))
    _require(
        all(term and set(term) <= set(places) for term in design.terms), "a term has no variable"
    )
    expressions: list[Expression] = [variable.expression for variable in design.variables]
    _require(
        set(columns_of(*expressions, *design.offsets)) == {given.name for given in design.inputs},
        "its inputs are not those of its variables",
    )
    for variable, expression in zip(design.variables, expressions, strict=True):
        kinds: list[type | None] = [Numeric, Category]
        if isinstance(expression, Call):
            kinds = [_ROLES.get(expression.function, Numeric)]
        _require(type(variable) in kinds, f"{expression} has the wrong fields")


def _read_inference(state: Any) -> Inference:
    fit: Inference = restore(Inference, state, "inference")
    width, contrasts = len(fit.names), (len(fit.classes) - 1,) if fit.loss.shape else ()
    square = (len(fit.basis) * math.prod(contrasts),) * 2
    fit = replace(fit, upper=fit.upper.reshape(square))  # JSON cannot say that [] is 0 by 0.
    _require(
        fit.coef.shape == fit.centred.shape == (width, *contrasts)
        and fit.loss.shape in ((), (len(fit.classes),)),
        "its coefficients are not those of its names and classes",
    )
    _require(
        (fit.shift.shape, fit.basis.ndim) == ((width - 1,), 1)
        and (fit.sandwich is None or fit.sandwich.shape == square)
        and (fit.relations is None or fit.relations.shape[:-1] == (width,)),
        "its arrays have the wrong shapes",
    )
    marked = {*fit.basis.tolist(), *fit.aliased, *fit.at_bound, *fit.separated}
    _require(marked <= set(range(width)), "it marks unknown columns")
    arrays = (fit.coef, fit.centred, fit.shift, fit.upper, fit.relations)
    finite = all(array is None or np.isfinite(array).all() for array in arrays)
    _require(finite, "its numbers are not all finite")
    _require(fit.agrees(1e-9), "its coef and centred disagree, as after an edit to one of them")
    _require(fit.relations is None or fit.relations.size, "its relations are empty")
    return fit


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(f"{fault}.")
