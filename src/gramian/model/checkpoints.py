"""The whole state of a stream, and the file that lets another process carry on from it."""

import json
import os
import zipfile
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from gramian.io.atomic import atomic_write
from gramian.model.stream_names import Names
from gramian.model.stream_scores import Scores
from gramian.model.stream_settings import StreamSettings
from gramian.solvers.ftrl import FTRL, Watch

_FORMAT, _VERSION = "gramian-checkpoint", 2
_AFRESH = "Resume with what the first run had, or delete the checkpoint to start afresh."


@dataclass
class StreamState:
    settings: StreamSettings
    learner: FTRL
    #: The size of each input file, or None for a pipe.
    sizes: list[int | None]
    names: Names
    scores: Scores = field(default_factory=Scores)
    skipped: int = 0
    #: The position in the input: how many pieces have been learned, and their checksum.
    pieces: int = 0
    checksum: int = 0

    @classmethod
    def start(cls, settings: StreamSettings, intercept: bool, paths: list[str]) -> StreamState:
        learner = FTRL.start(settings.loss, settings.for_learner(intercept), 2**settings.bits)
        sizes = [os.path.getsize(path) if os.path.isfile(path) else None for path in paths]
        return cls(settings, learner, sizes, Names(np.zeros(len(learner.slots), bool)))

    def write(self, path: str | os.PathLike[str]) -> None:
        names = self.names
        header = {
            "format": _FORMAT,
            "version": _VERSION,
            "settings": asdict(self.settings),
            "sizes": self.sizes,
            "counts": [self.learner.rows, self.skipped, self.pieces, self.checksum],
            "names": [sorted(names.by_slot.items()), names.watch, names.entries_since_ranking],
        }
        encoded = np.frombuffer(json.dumps(header).encode(), np.uint8)
        with atomic_write(path) as file:
            np.savez(file, header=encoded, **self._arrays())

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Take on a checkpoint's state, if it has these settings and files of these sizes."""
        try:
            with zipfile.ZipFile(path) as archive:
                header = json.loads(_read(archive, "header").tobytes())
                if (header["format"], header["version"]) != (_FORMAT, _VERSION):
                    raise ValueError
                refusal = self._difference(StreamSettings(**header["settings"]), header["sizes"])
                if refusal is None:
                    for name, array in self._arrays().items():
                        array[:] = _read(archive, name)
                    self.learner.rows, self.skipped, self.pieces, self.checksum = header["counts"]
                    names, watch, entries = header["names"]
                    self.names = Names(self.names.named, dict(names), Watch(*watch), entries)
                    self.names.named[list(self.names.by_slot)] = True
        except zipfile.BadZipFile, EOFError, LookupError, TypeError, ValueError:
            raise ValueError(
                f"{path} is damaged, or is not a checkpoint of this version of gramian. "
                "Name another file to start afresh."
            ) from None
        if refusal is not None:
            raise cannot_resume(path, refusal)

    def _difference(self, settings: StreamSettings, sizes: list[int | None]) -> str | None:
        for name, before in asdict(settings).items():
            if (now := getattr(self.settings, name)) != before:
                return f"{name} was {before!r}, and is now {now!r}"
        return None if sizes == self.sizes else "the input has changed in size"

    def _arrays(self) -> dict[str, Any]:
        return {
            "slots": self.learner.slots,
            "constant": self.learner.constant,
            "boldness": self.learner.boldness,
            "sums": self.scores.sums,
            "bins": self.scores.bins,
        }


def cannot_resume(path: str | os.PathLike[str], reason: str) -> ValueError:
    return ValueError(f"Cannot resume from {path}: {reason}. {_AFRESH}")


def _read(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(f"{name}.npy") as file:
        return np.lib.format.read_array(file, allow_pickle=False)
