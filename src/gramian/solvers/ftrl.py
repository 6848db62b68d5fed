"""FTRL-Proximal (McMahan et al., 2013): one pass, at a cost proportional to a row's entries.

A slot keeps z and √n. Its weight is -shrink(z, l1) / ((beta + √n) / learning_rate + l2), and a
gradient g adds g² to n and g - weight · (the growth of √n) / learning_rate to z.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gramian import arrays
from gramian.arrays import Array, Floats, Indices
from gramian.errors import NonFiniteError
from gramian.losses import Loss, Squared
from gramian.runtime.compiler import inlined, kernel
from gramian.runtime.instructions import prefetch

_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-30)
#: Beyond this many entries of size one, a row's steps may shrink in proportion.
_LONG_ROW = 32
_BOLDNESS_RATE = 0.5
_LANES = 8
_COUNTERS = 64
_SLOT_BYTES = 8
_GOLDEN_RATIO = 2654435769  # Times 2**-32. Its multiples spread evenly over the unit interval.


class FTRLSettings(NamedTuple):
    """`l1` and `l2` stand beside the summed loss; `cross_penalty` multiplies both for crosses.

    `normalize` makes steps independent of the units of values beyond ±1 and, for squared loss, of
    the target, and shortens them in long rows. Without it, and with the constant as an entry, this
    is Vowpal Wabbit's `--ftrl`.
    """

    learning_rate: float = 0.1
    beta: float = 1.0
    l1: float = 0.0
    l2: float = 0.0
    cross_penalty: float = 1.0
    fit_intercept: bool = True
    normalize: bool = True


def default_settings(loss: Loss) -> FTRLSettings:
    """Squared loss counts rows in n, so √n grows faster and the rate starts higher."""
    return FTRLSettings(learning_rate=0.5) if isinstance(loss, Squared) else FTRLSettings()


class Watch(NamedTuple):
    """Asks for the entries whose weight goes from `ceiling` or less to `floor` or more, in size."""

    floor: float
    ceiling: float


class Learned(NamedTuple):
    #: Each row's linear predictor before its step, offset included.
    eta: Floats
    #: The slope of each row's weighted loss there.
    slopes: Floats
    #: The entries that a `Watch` asked for, ascending.
    risen: Indices


@dataclass
class FTRL:
    """A learner. Its arrays and `rows` are its whole state: save them to resume."""

    loss: Loss
    settings: FTRLSettings
    #: z and √n for each slot, in float32. √n is negative while only crosses have used the slot.
    slots: Array
    #: The free intercept's weight and its √n.
    constant: Floats = field(default_factory=lambda: np.zeros(2))
    #: How far long rows take full steps, from 0 to 1, and the √n of that. See `_damping`.
    boldness: Floats = field(default_factory=lambda: np.zeros(2))
    rows: int = 0

    @classmethod
    def start(cls, loss: Loss, settings: FTRLSettings, n_slots: int) -> FTRL:
        return cls(loss, settings, np.zeros((n_slots, 2), np.float32))

    @property
    def intercept(self) -> float:
        return float(self.constant[0])

    def learn(
        self,
        indptr: Array,
        indices: Array,
        values: Array,
        y: Array,
        weights: Array | None = None,
        offset: Array | None = None,
        n_plain: Array | None = None,
        watch: Watch | None = None,
    ) -> Learned:
        """Learn from CSR rows in order. Indices must be below `len(slots)`: nothing checks them.

        A row's entries after its first `n_plain` are crosses. A repeated index takes one step for
        each entry. After a NonFiniteError the state is of no further use.
        """
        count = len(y)
        lengths = np.diff(indptr)
        eta = np.zeros(count) if offset is None else np.array(offset, np.float64)
        slopes = np.empty(count)
        risen = np.empty(len(indices) if watch else 0, np.intp)
        finite, n_risen = self.loss.specialise(_learn)(
            self.loss.fields,
            self._rule(),
            self.slots,
            self.constant,
            self.boldness,
            self.rows,
            np.asarray(indptr, np.int64),
            indices.view(f"u{indices.itemsize}"),
            values,
            np.asarray(lengths if n_plain is None else n_plain, np.int64),
            np.asarray(y, np.float64),
            arrays.ones(count) if weights is None else np.asarray(weights, np.float64),
            eta,
            slopes,
            int(lengths.max(initial=0)),
            np.array(watch or (0, 0), np.float32),
            risen,
        )
        self.rows += count
        if not finite:
            raise NonFiniteError(
                "FTRL's float32 state overflowed. Scale values down to below 1e15."
            )
        return Learned(eta, slopes, risen[:n_risen])

    def weights(self, slots: Array | None = None) -> Array:
        """The float32 weights of some slots, or of all."""
        return _weights(self._rule(), self.slots if slots is None else self.slots.take(slots, 0))

    def nonzero(self) -> tuple[Indices, Array]:
        """The slots whose weight is not zero, ascending, and those weights."""
        weights = self.weights()
        slots = np.flatnonzero(weights != 0)
        return slots, weights[slots]

    def _rule(self) -> _FTRLRule:
        rate, beta, l1, l2, factor, fit_intercept, normalize = self.settings
        numbers: Any = np.array([rate, 1 / rate, beta, l1, l2, factor], np.float32)
        by_count = normalize and isinstance(self.loss, Squared)
        return _FTRLRule._make([*numbers, bool(fit_intercept), bool(normalize), bool(by_count)])


class _FTRLRule(NamedTuple):
    rate: Any
    inverse_rate: Any
    beta: Any
    l1: Any
    l2: Any
    cross_penalty: Any
    fit_intercept: bool
    normalize: bool
    #: Whether n counts rows instead of squared slopes, which would carry the target's units.
    by_count: bool


class _FTRLStep(NamedTuple):
    """What the entries of one row share."""

    slope: Any
    size: Any  # What √n grows by, in quadrature, for a value of one.
    least_root: Any  # The √n below which the entries' steps together would overshoot.
    dither: Any


@inlined
def _weight(rule: _FTRLRule, z: Any, root: Any) -> Any:
    factor = rule.cross_penalty if root < 0 else _ONE
    l1 = factor * rule.l1
    curvature = (rule.beta + abs(root)) * rule.inverse_rate + factor * rule.l2
    return (min(max(z, -l1), l1) - z) / max(curvature, _TINY)


@inlined
def _make_room(rule: _FTRLRule, root: Any, x: Any) -> Any:
    """√n raised to suit a value far larger than those before it, which shrinks the weight too."""
    raised = max(abs(root), x * x - _ONE if rule.normalize else _ZERO)
    return raised if root > 0 else -raised


@inlined
def _add(total: Any, term: Any, dither: Any) -> Any:
    """A float32 sum that is right on average. Plain rounding stalls after some 1e7 terms."""
    power = np.uint32(np.float32(total).view(np.uint32) & np.uint32(0x7F800000)).view(np.float32)
    return total + (term + dither * power)


@inlined
def _advance(
    rule: _FTRLRule, step: _FTRLStep, z: Any, root: Any, weight: Any, x: Any, crossed: bool
) -> tuple[Any, Any]:
    old = abs(root)
    reach = abs(x) * max(abs(x), _ONE) if rule.normalize else abs(x)
    size = step.size * reach
    # hypot(old, size) - old, without cancellation or overflow.
    small, large = min(old, size), max(old, size)
    ratio = small / max(large, _TINY)
    growth = (large - old) + small * ratio / (_ONE + np.sqrt(_ONE + ratio * ratio))
    growth = max(growth, step.least_root * x * x - old)
    z = _add(z, step.slope * x - growth * rule.inverse_rate * weight, step.dither)
    new = _add(old, growth, step.dither)
    return z, -new if crossed & (root <= 0) else new


@inlined
def _damping(boldness: Floats, mass: float, overshoot: float) -> float:
    """How many times shorter a long row's steps are.

    Hundreds of full steps overshoot together if the features are redundant, as crosses are, but
    not if each has news, as a document's words do. So boldness is learned too: it starts at none,
    and descends `overshoot`, the slope of the loss in a factor on all weights.
    """
    boldness[1] = math.sqrt(boldness[1] ** 2 + overshoot**2)
    step = _BOLDNESS_RATE * overshoot / max(boldness[1], _TINY)
    boldness[0] = min(max(boldness[0] - step, 0.0), 1.0)
    return 1 + (1 - boldness[0]) * (mass / _LONG_ROW - 1)


@inlined
def _begin_step(
    rule: _FTRLRule,
    constant: Floats,
    row: int,
    count: int,
    damping: float,
    weight: float,
    slope: float,
) -> _FTRLStep:
    """Move the intercept, and work out what the row's entries need."""
    size = weight if rule.by_count else abs(slope)
    least_root = rule.rate * weight * (count + 1) if rule.by_count else 0.0
    if rule.fit_intercept and size > 0:
        first = constant[1] == 0
        constant[1] = max(math.sqrt(constant[1] ** 2 + size**2), least_root)
        if first and rule.by_count:  # Start at the first target, wherever its origin lies.
            constant[0] -= slope / weight
            slope = 0.0
        constant[0] -= rule.rate * slope / (rule.beta + constant[1])
    dither = np.float32((((row * _GOLDEN_RATIO) & 0xFFFFFFFF) - 2**31) * 2.0**-55)
    return _FTRLStep(np.float32(slope), np.float32(size * damping), np.float32(least_root), dither)


@inlined
def _rises(before: Any, after: Any, floor: Any, ceiling: Any) -> bool:
    return (abs(before) <= ceiling) & (abs(after) >= floor)


@kernel
def _learn(
    loss: Any,
    rule: _FTRLRule,
    slots: Array,
    constant: Floats,
    boldness: Floats,
    rows_before: int,
    indptr: Array,
    indices: Array,
    values: Array,
    n_plain: Array,
    y: Floats,
    weights: Floats,
    eta: Floats,
    slopes: Floats,
    longest: int,
    watch: Array,
    risen: Indices,
) -> tuple[bool, int]:
    # A row is gathered into buffers, padded with zeros, so that its arithmetic vectorises.
    room = longest + _LANES
    x, w = np.zeros(room, np.float32), np.zeros(room, np.float32)
    z, root = np.zeros(room, np.float32), np.zeros(room, np.float32)
    new_z, new_root = np.zeros(room, np.float32), np.zeros(room, np.float32)
    repeats = np.zeros(_COUNTERS, np.float32)
    finite, n_risen, floor, ceiling = True, 0, watch[0], watch[1]
    for i in range(len(y)):
        start, length = np.uint64(indptr[i]), np.uint64(indptr[i + 1] - indptr[i])
        padded = (indptr[i + 1] - indptr[i] + _LANES - 1) & -_LANES
        if i + 2 < len(y):
            for entry in range(np.uint64(indptr[i + 2]), np.uint64(indptr[i + 3])):
                prefetch(slots, np.intp(indices[entry]) * _SLOT_BYTES)
        for k in range(_LANES):
            x[length + np.uint64(k)] = 0
        for j in range(length):
            slot = indices[start + j]
            x[j], z[j], root[j] = values[start + j], slots[slot, 0], slots[slot, 1]

        total, count, mass, cramped = _ZERO, _ZERO, _ZERO, False
        for k in range(padded):
            w[k] = _weight(rule, z[k], root[k])
            total += w[k] * x[k]
            count += _ONE if x[k] != 0 else _ZERO
            mass += min(x[k] * x[k], _ONE)
            cramped |= x[k] * x[k] - _ONE > abs(root[k])
        base = eta[i] + constant[0]
        eta[i] = base + total
        slope = slopes[i] = weights[i] * loss.pointwise(y[i], eta[i])[1]
        finite &= math.isfinite(eta[i])
        if weights[i] == 0:
            continue

        # Making room needs no label, but `predict` would not do it: so it follows the score.
        if cramped and rule.normalize:
            total = _ZERO
            for k in range(padded):
                w[k] = _weight(rule, z[k], _make_room(rule, root[k], x[k]))
                total += w[k] * x[k]
            slope = weights[i] * loss.pointwise(y[i], base + total)[1]

        damping = 1.0
        if mass > _LONG_ROW and rule.normalize and not rule.by_count:
            damping = _damping(boldness, float(mass), slope * total)
        step = _begin_step(rule, constant, rows_before + i, int(count), damping, weights[i], slope)
        plain = n_plain[i]
        for k in range(padded):
            roomy = _make_room(rule, root[k], x[k])
            new_z[k], new_root[k] = _advance(rule, step, z[k], roomy, w[k], x[k], k >= plain)
            finite &= abs(new_z[k]) + abs(new_root[k]) < np.float32(np.inf)
        if rule.by_count:
            repeats[:] = 1
        for j in range(length):
            slot = indices[start + j]
            if slots[slot, 0] != z[j] or slots[slot, 1] != root[j]:  # A repeat within this row.
                # Repeats move the prediction that many times as far. Counting too many is safe.
                counter = slot % np.uint64(_COUNTERS)
                repeats[counter] += 1
                again = _FTRLStep(
                    step.slope, step.size, step.least_root * repeats[counter], step.dither
                )
                now, roomy = slots[slot, 0], _make_room(rule, slots[slot, 1], x[j])
                new_z[j], new_root[j] = _advance(
                    rule, again, now, roomy, _weight(rule, now, roomy), x[j], int(j) >= plain
                )
            slots[slot, 0], slots[slot, 1] = new_z[j], new_root[j]

        if len(risen):
            any_risen = False
            for k in range(padded):
                any_risen |= _rises(w[k], _weight(rule, new_z[k], new_root[k]), floor, ceiling)
            for k in range(int(length) if any_risen else 0):
                risen[n_risen] = indptr[i] + k
                n_risen += _rises(w[k], _weight(rule, new_z[k], new_root[k]), floor, ceiling)
    return finite, n_risen


@kernel
def _weights(rule: _FTRLRule, slots: Array) -> Array:
    weights = np.empty(len(slots), np.float32)
    for slot in range(len(slots)):
        weights[slot] = _weight(rule, slots[slot, 0], slots[slot, 1])
    return weights
