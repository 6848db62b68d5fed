"""How well predicted probabilities match observed rates."""

from typing import Any, NamedTuple

import numpy as np

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.labels import encode_labels


class Reliability(NamedTuple):
    """One entry for each bin that holds some weight, in ascending order."""

    #: The bin's edges. It includes the upper one.
    low: Floats
    high: Floats
    #: The number of rows, or their total weight.
    weight: Floats
    #: The mean probability given to the event, and how often it happened.
    predicted: Floats
    observed: Floats

    @property
    def error(self) -> float:
        """The expected calibration error: the weighted mean of |predicted - observed|."""
        return float(np.average(abs(self.predicted - self.observed), weights=self.weight))


def calibration_error(
    y: Any,
    probabilities: Any,
    bins: int = 10,
    sample_weight: Any = None,
    *,
    strategy: str = "uniform",
    classes: Any = None,
) -> float:
    """The expected calibration error, over the bins of `reliability`. Zero is perfect."""
    table = reliability(y, probabilities, bins, sample_weight, strategy=strategy, classes=classes)
    return table.error


def reliability(
    y: Any,
    probabilities: Any,
    bins: int = 10,
    sample_weight: Any = None,
    *,
    strategy: str = "uniform",
    classes: Any = None,
) -> Reliability:
    """Predicted against observed rates, in bins of equal width or ("quantile") of equal weight.

    `probabilities` holds the second class's, or a column for each class. With two classes the
    event is the second class; with more, that the most probable class is right. `classes` names
    the columns, where `y` does not show them all.
    """
    parameters.check("bins", bins, parameters.count())
    parameters.check("bins", bins, parameters.number(1, 1e6, "[]"))
    parameters.check("strategy", strategy, parameters.one_of("uniform", "quantile"))
    predicted, happened = _events(y, _read_probabilities(probabilities), classes)
    weights = inputs.as_weights(sample_weight, len(predicted))
    weights = np.ones(len(predicted)) if weights is None else weights
    edges = np.arange(bins + 1) / bins
    if strategy == "quantile":
        edges[1:-1] = np.quantile(predicted, edges[1:-1], weights=weights, method="inverted_cdf")
    places = np.searchsorted(edges[1:-1], predicted)
    totals = np.bincount(places, weights, bins).astype(np.float64)
    used = np.flatnonzero(totals)
    means = [
        np.bincount(places, weights * values, bins)[used] / totals[used]
        for values in (predicted, happened)
    ]
    return Reliability(edges[used], edges[used + 1], totals[used], *means)


def class_columns(y: Any, n_rows: int, n_classes: int, classes: Any = None) -> tuple[Array, Array]:
    """The class of each column of scores, and the column of each row's label."""
    y = np.asarray(y)
    if y.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"y must have one label for each of {n_rows} rows, not shape {y.shape}.")
    found, codes = encode_labels(y.ravel())
    labels = found.tolist()
    if classes is None and len(labels) == n_classes:
        return found, codes
    if classes is None:
        classes = [-1, 1] if labels == [-1] and n_classes == 2 else range(n_classes)
    columns = {label: column for column, label in enumerate(np.asarray(classes).tolist())}
    if not len(columns) == len(classes) == n_classes or not columns.keys() >= set(labels):
        raise ValueError(
            f"The predictions are for {n_classes} classes, which cannot be matched with the labels "
            f"in y, {np.array2string(found, threshold=10)}. Give a column for each class, and "
            "name them in order with classes=."
        )
    return np.asarray(classes), np.array([columns[label] for label in labels])[codes]


def _read_probabilities(values: Any) -> Floats:
    values = inputs.as_numbers("probabilities", values)
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"probabilities must be a vector or a matrix, not shape {values.shape}.")
    table = values.reshape(len(values), -1).astype(np.float64, copy=False)
    valid = ((table >= 0) & (table <= 1)).all(axis=1)
    if table.shape[1] > 1 and valid.all():
        valid = abs(table.sum(axis=1) - 1) < 0.02  # Leaves room for rounded figures.
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(
            "probabilities must lie between 0 and 1 and sum to 1 over the classes, but row "
            f"{row} is {values[row]}. Pass the result of predict_proba, not scores."
        )
    return table


def _events(y: Any, table: Floats, classes: Any) -> tuple[Floats, Array]:
    """The probability that each row gives its event, and whether the event happened."""
    _, columns = class_columns(y, len(table), max(table.shape[1], 2), classes)
    if table.shape[1] <= 2:
        return table[:, -1], columns == 1
    return table.max(axis=1), columns == table.argmax(axis=1)
