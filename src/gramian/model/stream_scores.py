"""Progressive validation: each row is scored before it is learned from, in constant memory."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gramian.arrays import Floats
from gramian.losses import Loss
from gramian.runtime.compiler import exact_kernel

# For the AUC, logits fall into bins that are narrowest near zero: 0.0001 wide there.
_BINS = 2**15
_HALF_WAY = 2.0


@dataclass
class Scores:
    #: Weighted sums of 1, the loss, the prediction and the label.
    sums: Floats = field(default_factory=lambda: np.zeros(4))
    #: The weight of negative and of positive rows in each bin.
    bins: Floats = field(default_factory=lambda: np.zeros((_BINS, 2)))

    def add(self, loss: Loss, y: Floats, eta: Floats, weights: Floats) -> None:
        _add(loss.fields, y, eta, weights, self.sums, self.bins)

    def summary(self, binary: bool) -> dict[str, float | None]:
        """None stands for what is undefined, as the AUC is until both classes have come."""
        weight, loss, predicted, observed = self.sums.tolist()
        negatives, positives = self.bins.T
        pairs = float(negatives.sum() * positives.sum()) if binary else 0.0
        ordered = float((positives * (negatives.cumsum() - negatives / 2)).sum())
        return {
            "progressive_loss": (loss if binary else 2 * loss) / weight if weight else None,
            "auc": ordered / pairs if pairs else None,
            "predicted_over_observed": predicted / observed if observed else None,
        }


@exact_kernel
def _add(loss: Any, y: Floats, eta: Floats, weights: Floats, sums: Floats, bins: Floats) -> None:
    # Row by row, so that the sums do not depend on where a batch ends.
    losses, slopes = np.empty(len(y)), np.empty(len(y))
    for i in range(len(y)):
        losses[i], slopes[i], _ = loss.pointwise(y[i], eta[i])
    weight, total, predicted, observed = sums[0], sums[1], sums[2], sums[3]
    for i in range(len(y)):
        weight += weights[i]
        total += weights[i] * losses[i]
        predicted += weights[i] * (y[i] + slopes[i])
        observed += weights[i] * y[i]
        place = (1 + eta[i] / (_HALF_WAY + abs(eta[i]))) * (_BINS / 2)
        bins[min(int(place), _BINS - 1), int(y[i] > 0)] += weights[i]
    sums[0], sums[1], sums[2], sums[3] = weight, total, predicted, observed
