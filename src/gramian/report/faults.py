"""What makes a fit's own numbers wrong or arbitrary. Every view of a summary says so."""

from collections.abc import Iterator
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from gramian.errors import listed
from gramian.report.wording import counted

if TYPE_CHECKING:
    from gramian.report.summary import Summary


class Severity(IntEnum):
    #: Do not use the fit as it is.
    SERIOUS = 0
    #: Some of its numbers mislead.
    CAUTION = 1
    #: It depends on what the fit is for.
    NOTE = 2


class Concern(NamedTuple):
    severity: Severity
    title: str
    finding: str
    remedy: str


def faults(summary: Summary) -> Iterator[Concern]:
    if summary.status == "separated" or summary.diverging:
        culprits = f" for {listed(summary.diverging)}" if summary.diverging else ""
        firth = "firth=True or " if summary.family == "binomial" else ""
        yield Concern(
            Severity.SERIOUS,
            "Separation",
            f"Some rows are predicted perfectly, so no finite estimate exists{culprits}.",
            f"Fit with {firth}a penalty (alpha), or drop or merge the terms that separate them.",
        )
    if summary.status not in ("converged", "separated"):
        yield Concern(
            Severity.SERIOUS,
            "No convergence",
            f"The solver stopped short of the optimum ({summary.status}) after "
            f"{counted(summary.iterations, 'iteration')}, so any of the estimates may be off.",
            "Drop nearly dependent terms, or add a ridge penalty (alpha, with l1_ratio=0).",
        )
    if summary.collapsed:
        yield Concern(
            Severity.SERIOUS,
            "No scale",
            "So many rows are fitted exactly that the scale is zero, and there are no errors.",
            "Use fewer terms, or another family.",
        )
    if summary.aliased:
        yield Concern(
            Severity.SERIOUS,
            "Aliased terms",
            f"The data cannot tell {listed(summary.aliased)} apart from other terms, so their "
            "effects cannot be estimated separately, though the fitted values are sound.",
            "Drop or merge the redundant terms.",
        )
