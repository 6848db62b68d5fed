"""Reading columns by name from one part after another."""

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import polars as pl

from gramian.errors import listed
from gramian.io.locate import naming
from gramian.io.parts import Part, Piece, folded

_MOST_WITNESSES = 100


class NamedParts:
    """Parts with the same columns, in any order. `hints` are names that keep their letter case."""

    def __init__(self, parts: Sequence[Part], hints: Sequence[str]) -> None:
        self.parts, self.first, self.hints = parts, parts[0], hints
        self._headers = [_Header(part, hints) for part in parts]
        for header in self._headers[1:]:
            header.require_same(self._headers[0])

    def position(self, name: str) -> int:
        """In the first part."""
        return self._headers[0].position(name)

    def dtypes(self, name: str) -> dict[pl.DataType, str]:
        """The types in which a column's values are stored, each with the first part that has it."""
        found: dict[pl.DataType, str] = {}
        for header in self._headers:
            found.setdefault(header.part.dtype(header.position(name)), header.part.name)
        found.pop(pl.Null(), None)
        return found

    def sample(self, names: list[str]) -> Piece:
        """The first rows. A text file's other columns come too, as they show its decimal mark."""
        for header in self._headers:
            columns = header.positions(names)
            if not header.part.declares_types:
                others = set(range(len(header.part.header))) - set(columns.values())
                columns |= {f"\0{j}": j for j in sorted(others)[:_MOST_WITNESSES]}
            with naming(header.part.name):
                sample = header.part.sample(columns)
            if sample.rows.height:
                break
        return sample

    def pieces(
        self, names: list[str], floats: Collection[str] = (), whole: bool = False
    ) -> Iterator[Piece]:
        for header in self._headers:
            with naming(header.part.name):
                yield from header.part.pieces(header.positions(names), floats, whole)


class _Header:
    """Finds a part's columns by name, in another letter case if there is no doubt."""

    def __init__(self, part: Part, hints: Collection[str]) -> None:
        self.part, self._hints = part, set(hints)
        self._alike: dict[str, list[int]] = defaultdict(list)
        for j, name in enumerate(part.header):
            self._alike[folded(name)].append(j)
        self._alike.pop("", None)

    def positions(self, names: Iterable[str]) -> dict[str, int]:
        return {name: self.position(name) for name in names}

    def position(self, name: str) -> int:
        header, where = self.part.header, self.part.name
        if name.startswith("^") and name.endswith("$"):
            raise ValueError(f"Polars takes the column name {name!r} for a pattern. Rename it.")
        alike = self._alike.get(folded(name), [])
        found = [j for j in alike if header[j] == name] or [
            j for j in alike if header[j] not in self._hints or name not in self._hints
        ]
        if len(found) == 1:
            return found[0]
        if found:
            copies = " and ".join(f"{header[j]!r} (column {j + 1})" for j in found[:5])
            raise ValueError(f"{name!r} could mean {copies} in {where}. Rename one of them.")
        if close := difflib.get_close_matches(folded(name), self._alike, 1):
            advice = f"Did you mean {header[self._alike[close[0]][0]]!r}?"
        else:
            advice = f"Its columns are {_listed(header)}."
        raise ValueError(f"There is no column {name!r} in {where}. {advice}")

    def require_same(self, first: _Header) -> None:
        for verb, has, lacks in [("lacks", first, self), ("adds", self, first)]:
            if odd := [
                has.part.header[j[0]] for k, j in has._alike.items() if k not in lacks._alike
            ]:
                raise ValueError(
                    f"{self.part.name} has other columns than {first.part.name}: it {verb} "
                    f"{_listed(odd)}. Give files with the same columns."
                )


def _listed(names: list[str]) -> str:
    return listed([repr(name[:40]) for name in names], 10)
