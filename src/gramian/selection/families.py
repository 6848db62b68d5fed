"""The loss that each family name stands for."""

from typing import Any, NamedTuple

import numpy as np

from gramian import parameters
from gramian.arrays import Array
from gramian.data import inputs
from gramian.data.labels import encode_labels
from gramian.losses import Gamma, Logistic, Loss, Poisson, Softmax, Squared, tweedie

SMOOTH_FAMILIES = ("gaussian", "binomial", "multinomial", "poisson", "gamma", "tweedie")


class Target(NamedTuple):
    loss: Loss
    #: Numbers, or positions in `classes`.
    y: Array
    classes: Array | None = None


def read_target(family: str | Loss, y: Any, n_rows: int, power: float = 1.5) -> Target:
    """Check y against a family, given by name or as a loss."""
    if not isinstance(family, Loss):
        parameters.check("family", family, parameters.one_of(*SMOOTH_FAMILIES))
    y = np.asarray(inputs.on_host(y))
    if y.shape[1:] == (1,):
        y = y[:, 0]
    if family == "multinomial" or (family == "binomial" and not _holds_proportions(y)):
        classes, codes = encode_labels(y)
        inputs.per_row("y", codes, n_rows)
        if len(classes) < 2 or (family == "binomial" and len(classes) > 2):
            remedy = (
                "Add rows of another class." if len(classes) < 2 else "Use family='multinomial'."
            )
            raise ValueError(
                f"y has {len(classes)} class(es), which a {family} fit cannot take. {remedy}"
            )
        return Target(Logistic() if family == "binomial" else Softmax(len(classes)), codes, classes)
    loss = family if isinstance(family, Loss) else named_loss(family, power)
    y = inputs.per_row("y", y, n_rows)
    loss.check(y)
    return Target(loss, y)


def named_loss(family: str, power: float = 1.5) -> Loss:
    """The loss of a family with one linear predictor."""
    if family == "tweedie":
        parameters.check("power", power)
        return tweedie(power)
    return {"gaussian": Squared, "binomial": Logistic, "poisson": Poisson, "gamma": Gamma}[family]()


def _holds_proportions(y: Array) -> bool:
    return y.dtype.kind == "f" and bool(((y > 0) & (y < 1)).any())
