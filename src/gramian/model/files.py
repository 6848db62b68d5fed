"""Model files."""

import os
from typing import Any


def load(path: str | os.PathLike[str]) -> Any:
    raise NotImplementedError
