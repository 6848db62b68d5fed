"""A block over a CuPy, PyTorch or other Array API matrix, which stays on its device.

Only X lives there. Targets, losses and solvers stay on the host, so vectors cross in each pass.
"""

from typing import Any, Self

import array_api_compat as compat
import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.data.block import Block
from gramian.data.dense import Dense
from gramian.losses import Loss

_PROBES = 64
# A shift costs a copy of each block. Within this many spreads of zero, it gains under two digits.
_NEAR = 10


def on_device(values: Any) -> bool:
    """Whether this is an array of some library other than NumPy or Dask."""
    plain = isinstance(values, np.ndarray | np.generic)
    return not plain and compat.is_array_api_obj(values) and not compat.is_dask_array(values)


def can_stay(values: Any) -> bool:
    """Whether these are real numbers, on a device that can sum them in float64."""
    xp = compat.array_namespace(values)
    types = xp.__array_namespace_info__().dtypes(device=compat.device(values))
    return "float64" in types and not xp.isdtype(values.dtype, "complex floating")


def to_host(values: Any) -> Array:
    if "bfloat16" in str(values.dtype):  # NumPy has no such type.
        xp = compat.array_namespace(values)
        values = xp.astype(values, xp.float32)
    if compat.is_torch_array(values):
        return values.detach().cpu().numpy()
    return values.get() if compat.is_cupy_array(values) else np.from_dlpack(values, device="cpu")


def to_device(values: Array, like: Any) -> Any:
    """`values` in the library, and on the device, of the array `like`."""
    xp = compat.array_namespace(like)
    return xp.asarray(np.require(values, requirements=["C", "W"]), device=compat.device(like))


class Device(Block):
    most_rows = 1_000_000

    def __init__(self, values: Any, shift: Floats | None = None, constant: float = 1.0) -> None:
        self.values = values.detach() if compat.is_torch_array(values) else values
        self.n_rows, self.row_size = values.shape
        self.width, self.constant = values.shape[1] + 1, constant
        self.shift = np.zeros(values.shape[1]) if shift is None else shift

    def entries(self) -> Any:
        """A copy on the host, for the few steps that read single values."""
        return self._on_host().entries()

    def rows(self, selection: slice | Indices) -> Self:
        if isinstance(selection, slice):
            values = self.values[slice(*selection.indices(self.n_rows)), :]
        else:
            values = self._select(selection, 0)
        return type(self)(values, self.shift, self.constant)

    def take(self, columns: Indices) -> Self:
        chosen = columns[1:] - 1
        return type(self)(self._select(chosen, 1), self.shift[chosen], self.constant)

    def centred(self) -> Self:
        spaced = np.linspace(0, self.n_rows - 1, min(_PROBES, self.n_rows)).astype(np.intp)
        probes = self.rows(spaced)._on_host().centred()
        with np.errstate(invalid="ignore", over="ignore"):
            spreads = np.median(np.abs(probes.to_array()[:, 1:]), axis=0)
        return type(self)(
            self.values, np.where(abs(probes.shift) > _NEAR * spreads, probes.shift, 0.0)
        )

    def unshifted(self, constant: float) -> Self:
        return type(self)(self.values, None, constant)

    @property
    def pass_cost(self) -> float:
        return 0.5 + self.row_size / 200

    @property
    def gram_cost(self) -> float:
        return self.pass_cost + self.row_size**2 / 20_000

    def matvec(self, coef: Floats) -> Floats:
        return to_host(self._shifted() @ self._here(coef[1:])) + self.constant * coef[0]

    def rmatvec(self, vector: Floats) -> Floats:
        return self._sums(self._shifted(), vector)

    def column_sums(self, weights: Floats) -> tuple[Floats, Floats]:
        values = self._shifted()
        return self._sums(values, weights), self._sums(values**2, weights)

    def gram(self, weights: Floats, beside: Floats | None = None) -> Floats:
        values, weighted = self._shifted(), bool((weights != 1).any())
        others = np.full((self.n_rows, 1), self.constant)
        others = others if beside is None else np.hstack([others, beside])
        left = values * self._here(weights[:, None]) if weighted else values
        crossed = to_host(left.T @ self._here(others))
        products = np.block(
            [[to_host(left.T @ values), crossed], [crossed.T, others.T * weights @ others]]
        )
        d = self.width - 1
        order = np.r_[d, 0:d, d + 1 : len(products)]
        return products[np.ix_(order, order)]

    def gradient(
        self, loss: Loss, coef: Floats, y: Floats, weights: Floats, offset: Floats | None
    ) -> tuple[float, Floats]:
        shifted = type(self)(self._shifted(), None, self.constant)
        return shifted._gradient_in_two_steps(loss, coef, y, weights, offset)

    def _sums(self, values: Any, vector: Floats) -> Floats:
        return np.concatenate(
            [[self.constant * vector.sum(axis=0)], to_host(values.T @ self._here(vector))]
        )

    def _shifted(self) -> Any:
        xp = compat.array_namespace(self.values)
        values = xp.astype(self.values, xp.float64, copy=False)
        return values - self._here(self.shift) if self.shift.any() else values

    def _select(self, chosen: Indices, axis: int) -> Any:
        return compat.array_namespace(self.values).take(self.values, self._here(chosen), axis=axis)

    def _here(self, values: Array) -> Any:
        return to_device(values, self.values)

    def _on_host(self) -> Dense:
        return Dense(to_host(self.values), self.shift, self.constant, far=True)
