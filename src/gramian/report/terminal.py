"""A summary as lines of text. Names may wrap, but a number is never cut short."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.cells import cell_len

from gramian.errors import printable
from gramian.report.faults import faults
from gramian.report.layout import Layout, lay_out

if TYPE_CHECKING:
    from gramian.report.summary import Summary

#: Pieces of text, each with its Rich style. Plain printing drops those, and loads little of Rich.
type Line = list[tuple[str, str]]
_LEAST_FOR_NAMES = 12


def lines(summary: Summary, width: int, rule: str) -> Iterator[Line]:
    layout = lay_out(summary)
    yield [(layout.title, "bold")]
    for line in textwrap.wrap(layout.formula, width, subsequent_indent="    "):
        yield [(line, "cyan")]
    yield []
    indent = max(len(name) for name, _ in layout.facts) + 2
    for name, text in layout.facts:
        yield from _labelled(name.ljust(indent), text, width, "dim")
    yield []
    yield from _table(layout, width, rule)
    if layout.omitted:
        yield from _labelled("", layout.omitted, width, "")
        yield []
    yield from _statistics(layout.statistics, width)
    warnings = [f"{fault.finding} {fault.remedy}" for fault in faults(summary)]
    if warnings or summary.notes:
        yield []
    for warning in warnings:
        yield from _labelled("Warning: ", warning, width, "bold red")
    for note in summary.notes:
        yield from _labelled("Note: ", printable(note), width, "yellow")


def _labelled(label: str, text: str, width: int, style: str) -> Iterator[Line]:
    for line in textwrap.wrap(text, max(width - len(label), 20), break_on_hyphens=False):
        yield [(label, style), (line, "")]
        label = " " * len(label)


def _table(layout: Layout, width: int, rule: str) -> Iterator[Line]:
    columns = []
    for j, (heading, tail, inset) in enumerate(layout.columns):
        cells = [heading + " " * inset]
        cells += [row.cells[j][0] + row.cells[j][1].ljust(tail) for row in layout.rows]
        size = max(map(len, cells)) + 2
        columns.append([cell.rjust(size) for cell in cells])
    heading, *numbers = map("".join, zip(*columns, strict=True))
    room = max(width - len(heading), _LEAST_FOR_NAMES)
    lengths = [cell_len(row.term) for row in layout.rows]
    indent = max([len("Term"), *(min(length, room) for length in lengths)])
    border = [(rule * min(indent + len(heading), width), "dim")]
    yield [("Term".ljust(indent) + heading.rstrip(), "bold")]
    yield border
    for row, length, text in zip(layout.rows, lengths, numbers, strict=True):
        if row.group:
            yield [(row.group, "bold cyan")]
        name = row.term + " " * (indent - length)
        if length > indent:
            yield [(row.term, "")]
            name = " " * indent
        yield [(name + text.rstrip(), "")]
    yield border


def _statistics(statistics: list[tuple[str, str]], width: int) -> Iterator[Line]:
    """A grid that reads downwards, so that related statistics stay together."""
    if not statistics:
        return
    size = max(len(name) + len(value) for name, value in statistics) + 2
    height = -(-len(statistics) // min(max((width + 4) // (size + 4), 1), 3))
    for first in range(height):
        line = []
        for name, value in statistics[first::height]:
            line += [("    ", ""), (name, "dim"), (value.rjust(size - len(name)), "")]
        yield line[1:]
