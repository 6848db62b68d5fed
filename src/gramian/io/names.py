"""Finding columns by name."""

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterable

from gramian.io.parts import Part, folded


class Names:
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

    def require_same(self, first: "Names") -> None:
        for verb, has, lacks in [("lacks", first, self), ("adds", self, first)]:
            if odd := [
                has.part.header[j[0]] for k, j in has._alike.items() if k not in lacks._alike
            ]:
                raise ValueError(
                    f"{self.part.name} has other columns than {first.part.name}: it {verb} "
                    f"{_listed(odd)}. Give files with the same columns."
                )


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:10]) + ", ..." * (len(names) > 10)
