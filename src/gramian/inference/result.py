"""What is known about a fit once its rows are gone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import scipy

from gramian import losses
from gramian.arrays import Floats, Indices
from gramian.solvers.problem import LARGEST_MATRIX

INTERCEPT = "(Intercept)"
#: "sampling" has tests and intervals, "posterior" (ridge) only intervals, "penalised" neither.
#: "too wide" has no penalty, but too many coefficients for a covariance.
Kind = Literal["sampling", "posterior", "penalised", "too wide"]


class Term(NamedTuple):
    name: str
    #: Columns of X, counted from 0 and without the intercept.
    columns: tuple[int, ...]
    #: What an interaction multiplies. A term is marginal to those with all its variables and more.
    variables: tuple[str, ...] = ()


@dataclass(frozen=True)
class Statistics:
    """Measures of a whole fit, as R defines them. None where one does not apply."""

    n_rows: int
    #: Estimated coefficients, the intercept included; the effective number after a penalty.
    rank: float
    df_residual: float
    #: For least squares, the residual sum of squares.
    deviance: float
    null_deviance: float | None = None
    dispersion: float | None = None
    sigma: float | None = None
    #: The share of the null deviance explained.
    r_squared: float | None = None
    adjusted_r_squared: float | None = None
    #: Against the null model: F where the dispersion is estimated, otherwise the likelihood ratio.
    f_statistic: float | None = None
    chi_squared: float | None = None
    df_model: float | None = None
    p_value: float | None = None
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None


class Covariance(NamedTuple):
    """Of the coordinates `upper @ coefficients`, in which the information is the identity."""

    name: str
    matrix: Floats
    #: Of Student's t; infinite for the normal distribution.
    df: float
    #: Rows that span the directions in which the variance is unknown.
    unknown: Floats | None = None
    #: A smaller variance of a coordinate is only rounding.
    least: float = 0.0

    def variances(self, loadings: Floats) -> Floats:
        """The variance of each row's combination of the coordinates, or NaN."""
        variances = np.einsum("ij,ij->i", loadings @ self.matrix, loadings)
        if self.unknown is not None:
            reach = np.linalg.norm(loadings @ self.unknown.T, axis=1)
            variances[reach > 1e-7 * np.linalg.norm(loadings, axis=1)] = np.nan
        least = self.least * np.einsum("ij,ij->i", loadings, loadings) if self.least else 0.0
        return np.where(variances >= least, variances, np.nan)


@dataclass(frozen=True, eq=False)
class Inference:
    """Columns are those of the design: 0 is the intercept's, even in a model without one.

    A multinomial fit has a coefficient for each column and each class but the first.
    """

    loss: losses.Loss
    kind: Kind
    names: tuple[str, ...]
    terms: tuple[Term, ...]
    classes: tuple[str, ...]
    intercept: bool
    #: In the caller's units, and zero for aliased columns.
    coef: Floats
    #: The same for the columns less `shift`, to which `upper` also refers.
    centred: Floats
    shift: Floats
    #: The columns that have a variance. upper.T @ upper is their information, at dispersion 1.
    basis: Indices
    upper: Floats
    statistics: Statistics
    aliased: tuple[int, ...] = ()
    at_bound: tuple[int, ...] = ()
    separated: tuple[int, ...] = ()
    firth: bool = False
    #: The default covariance of a Huber or quantile fit.
    sandwich: Floats | None = None
    #: A column for each linear relation among the shifted columns. Its product with a row that
    #: the fit can estimate is under 1 in size.
    relations: Floats | None = None

    @property
    def is_least_squares(self) -> bool:
        return type(self.loss) is losses.Squared

    @property
    def is_collapsed(self) -> bool:
        """Whether this is a Huber fit whose residuals leave no scale to give errors by."""
        return isinstance(self.loss, losses.Huber) and len(self.basis) > 0 and self.sandwich is None

    @property
    def df(self) -> float:
        """Of the coefficients' t statistics; infinite where the dispersion is known."""
        return np.inf if has_unit_dispersion(self.loss) else self.statistics.df_residual

    @cached_property
    def root(self) -> Floats:
        """inv(upper), with the shape of `centred` and then an axis for the coordinates."""
        size = len(self.upper)
        root = np.zeros((*self.centred.shape, size))
        if size:
            inverse = scipy.linalg.lapack.dtrtri(self.upper)[0]
            root[self.basis] = inverse.reshape(len(self.basis), *root.shape[1:])
        return root

    @property
    def loadings(self) -> Floats:
        """`root` for the coefficients of the columns as given, with a row for each."""
        root = self.root.copy()
        root[0] -= np.tensordot(self.shift, root[1:], 1)
        return root.reshape(self.coef.size, len(self.upper))

    @property
    def covariance(self) -> Covariance:
        """The one that needs no rows."""
        if self.sandwich is not None:
            return Covariance("sandwich", self.sandwich, self.df)
        dispersion = self.statistics.dispersion
        matrix = np.eye(len(self.upper)) * (np.nan if dispersion is None else dispersion)
        return Covariance("posterior" if self.kind == "posterior" else "classical", matrix, self.df)

    def about(self, shift: Floats) -> Self:
        """The same fit, in the same coordinates, for columns less another shift."""
        if not self.intercept:
            return self
        move, upper = np.append(0, shift - self.shift), self.upper.copy()
        if len(upper):
            size = self.coef[0].size
            upper[:size] -= np.kron(move[self.basis], upper[:size, :size])
        relations = None if self.relations is None else self.restate(self.relations, shift)
        centred = self.restate(self.centred, shift)
        moved = replace(self, centred=centred, shift=shift, upper=upper, relations=relations)
        if not moved.agrees(1e-12):  # Rounding at the old shift shows when all else is near zero.
            centred[0] = self.coef[0] + shift @ self.coef[1:]
        return moved

    def restate(self, centred: Floats, shift: Floats) -> Floats:
        """Coefficients like `centred`, for columns less another shift."""
        moved = centred.copy()
        moved[0] = self.intercept * centred[0] + (shift - self.shift) @ centred[1:]
        return moved

    def agrees(self, tolerance: float) -> bool:
        """Whether `coef` and `centred` are one fit."""
        slopes, ours, theirs = self.coef[1:], self.coef[0], self.centred[0]
        size = np.abs(ours) + np.abs(theirs) + np.abs(self.shift) @ np.abs(slopes)
        gap = np.abs(ours + self.shift @ slopes - theirs) if self.intercept else 0.0
        return np.array_equal(slopes, self.centred[1:]) and bool(np.all(gap <= tolerance * size))

    def require(self, what: str, *kinds: Kind) -> None:
        """Raise ValueError unless the fit is of one of the kinds that offer this."""
        if self.kind == "too wide":
            raise ValueError(f"{what} need at most {LARGEST_MATRIX} coefficients. Use fewer terms.")
        if self.kind not in kinds:
            raise ValueError(f"{what} are not valid after this penalty. Fit without it.")

    def coordinates(self, term: Term) -> Indices:
        """The rows and columns of `upper` that belong to a term."""
        inside = np.isin(self.basis - 1, term.columns)
        return np.flatnonzero(inside.repeat(self.coef[0].size))


def has_unit_dispersion(loss: losses.Loss) -> bool:
    return isinstance(loss, losses.Logistic | losses.Poisson | losses.Softmax)


def is_robust(loss: losses.Loss) -> bool:
    """Whether the loss is no likelihood, so that only a sandwich gives its errors."""
    is_users = not type(loss).__module__.startswith("gramian.")
    return is_users or isinstance(loss, losses.Huber | losses.Pinball)
