"""A summary as lines of text. Names may wrap, but a number is never cut short."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from gramian.report.faults import faults
from gramian.report.layout import Layout, lay_out
from gramian.report.wording import printable

if TYPE_CHECKING:
    from gramian.report.summary import Summary

PLAIN_WIDTH = 100
_LEAST_FOR_NAMES = 12


def lines(summary: "Summary", width: int, rule: str) -> Iterator[Text]:
    layout = lay_out(summary)
    yield Text.assemble((layout.title, "bold"))
    for line in textwrap.wrap(layout.formula, width, subsequent_indent="    "):
        yield Text.assemble((line, "cyan"))
    yield Text()
    indent = max(len(name) for name, _ in layout.facts) + 2
    for name, text in layout.facts:
        yield from _labelled(name.ljust(indent), text, width, "dim")
    yield Text()
    yield from _table(layout, width, rule)
    if layout.omitted:
        yield from _labelled("", layout.omitted, width, "")
        yield Text()
    yield from _statistics(layout.statistics, width)
    warnings = [f"{fault.finding} {fault.remedy}" for fault in faults(summary)]
    if warnings or summary.notes:
        yield Text()
    for warning in warnings:
        yield from _labelled("Warning: ", warning, width, "bold red")
    for note in summary.notes:
        yield from _labelled("Note: ", printable(note), width, "yellow")


def _labelled(label: str, text: str, width: int, style: str) -> Iterator[Text]:
    for line in textwrap.wrap(text, max(width - len(label), 20), break_on_hyphens=False):
        yield Text.assemble((label, style), line)
        label = " " * len(label)


def _table(layout: Layout, width: int, rule: str) -> Iterator[Text]:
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
    border = Text.assemble((rule * min(indent + len(heading), width), "dim"))
    yield Text.assemble(("Term".ljust(indent) + heading.rstrip(), "bold"))
    yield border
    for row, length, text in zip(layout.rows, lengths, numbers, strict=True):
        if row.group:
            yield Text.assemble((row.group, "bold cyan"))
        name = row.term + " " * (indent - length)
        if length > indent:
            yield Text(row.term)
            name = " " * indent
        yield Text(name + text.rstrip())
    yield border


def _statistics(statistics: list[tuple[str, str]], width: int) -> Iterator[Text]:
    """A grid that reads downwards, so that related statistics stay together."""
    if not statistics:
        return
    size = max(len(name) + len(value) for name, value in statistics) + 2
    height = -(-len(statistics) // min(max((width + 4) // (size + 4), 1), 3))
    for first in range(height):
        yield Text("    ").join(
            Text.assemble((name, "dim"), value.rjust(size - len(name)))
            for name, value in statistics[first::height]
        )
