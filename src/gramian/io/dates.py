"""The spellings of dates and times that are understood."""

import polars as pl

_DAY, _YEAR, _MONTH = r"\d\d?", r"\d{4}", "[A-Za-z]{3,9}"
_SHORT = r"\d\d?/\d\d?/\d\d|\d\d-\d\d-\d\d|\d\d\.\d\d\.\d\d"

# Each layout is that of the matching text once its separators have become hyphens.
LAYOUTS = {
    "%Y-%m-%d": rf"{_YEAR}[-/.]{_DAY}[-/.]{_DAY}",
    "%d-%m-%Y": rf"{_DAY}[-/.] ?{_DAY}[-/.] ?{_YEAR}",
    "%m-%d-%Y": rf"{_DAY}[-/]{_DAY}[-/]{_YEAR}",
    "%d-%B-%Y": rf"{_DAY}[-/ ]{_MONTH}[-/., ]+{_YEAR}",
    "%B-%d-%Y": rf"{_MONTH}[-/. ]+{_DAY}[-/, ]+{_YEAR}",
    "%d-%m-%y": _SHORT,
    "%m-%d-%y": _SHORT,
    "%y-%m-%d": r"\d\d-\d\d-\d\d",
    "%d-%B-%y": rf"{_DAY}[-/ ]{_MONTH}[-/ ]\d\d",
    "%Y-%m": rf"{_YEAR}[-/]\d\d",
    "%B-%Y": rf"{_MONTH}[- ]{_YEAR}",
}
# What a reader would take for a date, whether or not a layout fits.
RESEMBLANCE = (
    r"(?i)^(\d{1,4}[-/]\d\d?[-/]\d{2,4}|\d\d\.\d\d\.\d{2,4})($|[T ]\d\d?:)"
    r"|^([a-z]{3,9},? )?(\d\d?[a-z]{0,2}[-/. ]+)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"[a-z]{0,6}[-/., ]+(\d\d?[a-z]{0,2}[-/, ]+)?\d{4}\b|^\d\d?-[a-z]{3}-\d\d$"
)
_TIME = (
    r"(?:[T ,]+(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?<half>[AaPp][Mm])? ?(?:Z|UTC|GMT|(?<sign>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?"
)


def pattern(layout: str) -> str:
    return f"^(?<day>{LAYOUTS[layout]}){_TIME}$"


def parse_dates(layout: str, cells: pl.Series) -> pl.Series:
    """Dates, and null for cells that are spelt otherwise or have a time of day."""
    matches = cells.str.contains(f"^(?:{LAYOUTS[layout]})$")
    return _days(layout, cells.set(~matches.fill_null(False), None))


def parse_times(layout: str, cells: pl.Series) -> pl.Series:
    """Moments, in UTC where they state a zone. A bare date is midnight."""
    fields = cells.str.extract_groups(pattern(layout)).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.coalesce(number("hour") % 12 + 12 * (half == "pm"), number("hour"))
    zone = (60 * number("hours") + number("minutes")) * pl.when(sign="-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + number("minute") - zone) + number("second")
    since_midnight = (1e6 * seconds).round().cast(pl.Int64).cast(pl.Duration("us"))
    midnight = _days(layout, fields["day"]).cast(pl.Datetime("us"))
    return midnight + fields.select(since_midnight).to_series()


def _days(layout: str, cells: pl.Series) -> pl.Series:
    days = cells.str.replace_all("[-/., ]+", "-").str.to_date(layout, strict=False)
    # Spreadsheets take the years 30 to 69 for the 1900s, and POSIX for the 2000s.
    return days.set((days.dt.year() >= 2030).fill_null(False), None) if "%y" in layout else days
