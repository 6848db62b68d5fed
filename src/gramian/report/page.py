"""One self-contained web page about a fit."""

import os

from gramian.report.results import Results


def write_report(results: Results, path: str | os.PathLike[str], title: str | None = None) -> None:
    raise NotImplementedError
