"""Losses. Each sees only the target `y` and the linear predictor `eta`."""

from gramian.losses.base import Loss
from gramian.losses.logistic import Logistic
from gramian.losses.robust import Huber, Pinball
from gramian.losses.softmax import Softmax
from gramian.losses.squared import Squared
from gramian.losses.tweedie import Gamma, Poisson, Tweedie, tweedie

__all__ = [
    "Gamma",
    "Huber",
    "Logistic",
    "Loss",
    "Pinball",
    "Poisson",
    "Softmax",
    "Squared",
    "Tweedie",
    "tweedie",
]
