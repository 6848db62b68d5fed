"""What a fit found, as plain data that knows how to show itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from gramian.report import terminal

_PLAIN_WIDTH = 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary:
    """A fit on one screen: through `print`, Rich or a notebook. It holds no training rows."""

    formula: str
    family: str
    #: `term` and `estimate`; where they exist, `class`, `std_error`, `statistic`, `p_value`,
    #: `conf_low` and `conf_high`. Nulls and NaNs are shown as gaps.
    table: pl.DataFrame
    #: Rows used.
    n_rows: int
    #: Rows left out for missing values, and how many such values each column had.
    n_dropped: int = 0
    dropped: Mapping[str, int] = field(default_factory=dict)
    #: How many values were imputed in each column.
    imputed: Mapping[str, int] = field(default_factory=dict)
    #: A classifier's labels. Of two, the second is the positive class.
    classes: Sequence[Any] = ()
    #: Tweedie's power, or the quantile.
    parameters: Mapping[str, float] = field(default_factory=dict)
    #: In words, such as "lasso, alpha 0.02 (10-fold CV, 1se)".
    penalty: str | None = None
    #: The kind of standard error, such as "classical" or "HC3".
    se: str | None = None
    #: The coverage of the intervals.
    level: float = 0.95
    #: Whether estimates and limits are odds or rate ratios.
    exponentiate: bool = False
    #: The fields of `inference.result.Statistics`, or some of them. None and NaN are not shown.
    statistics: Mapping[str, float | None] = field(default_factory=dict)
    #: As in a `Solution`.
    solver: str = ""
    status: str = "converged"
    iterations: int = 0
    certificate: float = 0.0
    #: The names of coefficients that are linearly dependent, or that grow without limit.
    aliased: Sequence[str] = ()
    diverging: Sequence[str] = ()
    #: Whether Huber's scale fell to zero.
    collapsed: bool = False
    #: Further sentences. Status, aliasing and separation are reported without them.
    notes: Sequence[str] = ()

    @property
    def is_classifier(self) -> bool:
        return self.family in ("binomial", "multinomial")

    @property
    def is_settled(self) -> bool:
        """Short of an optimum, residuals and covariances describe the solver and not the data."""
        return self.status == "converged" and not self.diverging

    def __repr__(self) -> str:
        lines = terminal.lines(self, _PLAIN_WIDTH, "-")
        return "\n".join("".join(text for text, _ in line) for line in lines)

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Any]:
        from rich.text import Text

        for line in terminal.lines(self, options.max_width, "-" if options.ascii_only else "─"):
            yield Text.assemble(*line)

    def _repr_html_(self) -> str:
        from gramian.report.markup import render

        return render("notebook.html", summary=self)
