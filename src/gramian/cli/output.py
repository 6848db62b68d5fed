"""What commands print, and where they may write."""

import json
import math
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def complain(level: str, message: object) -> None:
    """One line on standard error."""
    from gramian.errors import printable

    print(f"{level}: {printable(' '.join(str(message).splitlines()))}", file=sys.stderr)


def show(result: Any) -> None:
    """Print something that Rich can render: in colour on a terminal, else as plain text."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if sys.stdout.isatty():
        from rich.console import Console

        Console(markup=False, highlight=False).print(result)
    else:
        print(result, flush=True)


def print_json(record: Mapping[str, Any]) -> None:
    """Strict JSON: a number that is not finite becomes null."""
    print(json.dumps(_finite(record), indent=2, allow_nan=False), flush=True)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work is done, a file that cannot or must not be written."""
    taken = {Path(path).resolve(): "an input" for path in inputs if path != "-"}
    for option, path in outputs.items():
        if path is None:
            continue
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(f"{option} {path} must name a file in a folder that exists.")
        for other, role in taken.items():
            exist = path.exists() and other.exists()
            if path.resolve() == other or (exist and os.path.samefile(path, other)):
                raise ValueError(f"{option} {path} would overwrite {role}. Choose another name.")
        taken[path.resolve()] = f"the file of {option}"
