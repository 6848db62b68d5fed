"""Class labels of any type, as codes."""

import numpy as np

from gramian.arrays import Array
from gramian.data.inputs import per_row


def encode_labels(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    if y.dtype.kind in "fiubc" and len(y):
        per_row("y", y, len(y))
        # Sorting a million labels would take a good part of the fit.
        low, high = y.min(), y.max()
        positive = y == high
        if low < high and np.count_nonzero(positive) + np.count_nonzero(y == low) == len(y):
            return _discrete(np.array([low, high])), positive.view(np.uint8)
    try:
        classes = np.unique(y)
        missing = any(label is None or label != label for label in classes)
    except TypeError:
        missing = True
    if missing:
        raise ValueError(
            "y has missing labels (NaN) or labels of mixed types. Drop or convert them."
        )
    return _discrete(classes), np.searchsorted(classes, y)


def _discrete(classes: Array) -> Array:
    for label in classes.tolist():
        if isinstance(label, float) and not label.is_integer():
            raise ValueError(
                f"Unknown label type: continuous. y must hold classes, but it has {label}. "
                "For a numeric target, use a regression."
            )
    return classes
