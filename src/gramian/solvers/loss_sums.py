"""What a loss gives over a source's rows: its mean, its derivatives and its intercept alone."""

from functools import partial

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import Rows, Source
from gramian.losses import Loss


def total_gradient(loss: Loss, coef: Floats, rows: Rows) -> tuple[float, Floats]:
    return rows.X.gradient(loss, coef, rows.y, rows.weights, rows.offset)


def mean_loss(data: Source, loss: Loss, coef: Floats) -> float:
    return data.sum(partial(_total_loss, loss, coef), size=1) / data.total_weight


def _total_loss(loss: Loss, coef: Floats, rows: Rows) -> float:
    return loss.evaluate(rows.y, rows.eta(coef), rows.weights)[0]


def curvatures(loss: Loss, coef: Floats, rows: Rows) -> Floats:
    return loss.evaluate(rows.y, rows.eta(coef), rows.weights)[2]


def null_coef(data: Source, loss: Loss) -> Floats:
    """Flat coefficients that predict the mean with the intercept alone."""
    coef = np.zeros((data.width, *loss.shape))
    if data.X.constant:
        targets, offsets = data.sum(partial(target_totals, loss), 2, 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            links = np.array([loss.link(total / data.total_weight) for total in (targets, offsets)])
        wanted, given = np.nan_to_num(links, posinf=20, neginf=-20)
        coef[0] = wanted - given
    return coef.reshape(-1)


def target_totals(loss: Loss, rows: Rows) -> tuple[Floats, Floats]:
    """The weighted sums of the targets, and of what the offset alone predicts."""
    with np.errstate(over="ignore"):
        if rows.offset is None:
            offsets = rows.weights.sum() * loss.mean(np.zeros(loss.shape))
        else:
            offsets = rows.weights @ loss.mean(rows.offset)
    return loss.target_sum(rows.y, rows.weights), offsets


def constant_loss(loss: Loss, intercept: Floats, rows: Rows) -> float:
    eta = np.full((len(rows.y), *loss.shape), intercept)
    return loss.evaluate(rows.y, eta if rows.offset is None else eta + rows.offset, rows.weights)[0]
