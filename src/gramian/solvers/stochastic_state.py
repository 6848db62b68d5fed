"""What stochastic descent remembers, laid out for its kernels."""

from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats

#: A record of the numbers that kernels carry from call to call.
TALLY = np.dtype(
    [
        ("intercept", float),
        ("clock", float),  # The sum of the steps, each times its rows' weight.
        ("rows", np.int64),
        ("loss", float),
        # The number and the weight of the rows in the columns' moments.
        ("distinct", np.int64),
        ("observed", float),
        # Fading sums of losses and of squared slopes, and the curvature that they imply.
        ("recent_loss", float),
        ("recent_slopes", float),
        ("curvature", float),
        # The unfinished batch: how many rows and columns it has, and its sums.
        ("filled", np.int64),
        ("touched", np.int64),
        ("batch_loss", float),
        ("batch_slope", float),
        ("batch_weight", float),
        # How many updates are averaged, and the sum of their intercepts.
        ("averaged", float),
        ("intercept_total", float),
    ],
    align=True,
)


class Columns(NamedTuple):
    """What is kept for each column. The model is intercept + (x - centre) @ coef."""

    coef: Floats
    centre: Floats
    #: The column's multiplier of the step; 0 until it has varied.
    rate: Floats
    #: The weight of the rows that store it, and weighted sums of x - centre and of its square.
    stored: Floats
    sums: Floats
    squares: Floats
    #: The clock when it last paid its penalty.
    settled: Floats
    #: How far the L1 penalty may still move it down, and up.
    owed_down: Floats
    owed_up: Floats
    #: The unfinished batch's gradient; 1 if the column is in it; and a list of those that are.
    gradient: Floats
    marked: Floats
    touched: Floats
    #: The sum of its coefficient over the updates that are averaged, and how many that covers.
    total: Floats
    averaged: Floats


class Steps(NamedTuple):
    """After t rows the step on a batch's summed gradient is size / (delay + t) ** power."""

    size: float
    delay: float
    power: float
    batch_size: int
    #: Whether to shorten a step that would take its rows' loss past zero and up the other side.
    guarded: bool
    #: Whether to add the rows to the columns' moments.
    observing: bool
    #: The intercept's column, 1 or 0, and its multiplier of the step.
    constant: float
    intercept_rate: float
    #: The row from which updates are averaged, or 0 for never.
    average: int = 0
