"""`stream`: one pass of FTRL-Proximal over hashed features, in constant memory."""

import math
import os
import time
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

from gramian import parameters
from gramian.errors import NonFiniteError, caller_depth
from gramian.io.hashed_crosses import Batch, Crosses, batches
from gramian.io.hashed_rows import HashedRows
from gramian.losses import Logistic, Squared
from gramian.model.checkpoints import StreamState, cannot_resume
from gramian.model.stream_model import StreamModel
from gramian.model.stream_settings import StreamSettings
from gramian.model.stream_sources import Feed, open_source
from gramian.runtime.pipeline import in_order
from gramian.runtime.progress import Bar, progress
from gramian.solvers.ftrl import FTRLSettings, default_settings

_DEFAULTS = FTRLSettings()
#: Leaves most features that are seen once at zero. A gaussian's would be in the target's units.
_BINOMIAL_L1 = 0.5
_REFRESH_SECONDS = 0.5


def stream(
    data: Any,
    formula: str | None = None,
    bits: int = 22,
    *,
    family: str = "binomial",
    learning_rate: float | None = None,
    beta: float = _DEFAULTS.beta,
    l1: float | None = None,
    l2: float = _DEFAULTS.l2,
    quadratic: Sequence[str] = (),
    cubic: Sequence[str] = (),
    cross_penalty: float = _DEFAULTS.cross_penalty,
    weights: str | None = None,
    keep_rate: float = 1.0,
    like_vw: bool = False,
    skip_bad_lines: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60.0,
    resume: bool = False,
    encoding: str = "utf-8",
    n_jobs: int | None = None,
) -> StreamModel:
    """Learn from each row once, in order, by FTRL-Proximal (McMahan et al., 2013).

    `data` is a path, a glob, a list of paths, "-" for standard input, or a frame. Without a
    formula it is Vowpal Wabbit or svmlight text. Features are hashed into 2**bits weights.
    `l1` and `l2` stand beside the summed loss, and `cross_penalty` multiplies both for crosses.
    `quadratic` and `cubic` cross namespaces by their first letters, as in ["ab"]. `keep_rate` is
    the share of negative rows that the data kept. `like_vw` gives Vowpal Wabbit's exact update.
    With `resume`, the pass carries on from `checkpoint`, and ends as if it had never stopped.
    """
    binary = family == "binomial"
    defaults = default_settings(Logistic() if binary else Squared())
    settings = StreamSettings(
        formula=formula,
        family=family,
        bits=bits,
        learning_rate=defaults.learning_rate if learning_rate is None else learning_rate,
        beta=beta,
        l1=_BINOMIAL_L1 * binary if l1 is None else l1,
        l2=l2,
        cross_penalty=cross_penalty,
        quadratic=quadratic,
        cubic=cubic,
        weights=weights,
        keep_rate=keep_rate,
        like_vw=like_vw,
    )
    parameters.check("n_jobs", n_jobs)
    parameters.check("checkpoint_seconds", checkpoint_seconds, parameters.number(ends="[]"))
    _check_checkpoint(checkpoint, resume)

    source = open_source(data, settings, None, encoding, skip_bad_lines)
    state = StreamState.start(settings, source.intercept, source.paths)
    with closing(source.pieces()) as pieces, progress("Reading") as bar:
        run = _Pass(source, state, bar, skip_bad_lines, checkpoint, checkpoint_seconds)
        if resume and checkpoint is not None and os.path.exists(checkpoint):
            run.resume(checkpoint, pieces, n_jobs)
        in_order(pieces, run.prepare, run.learn, n_jobs)
    if state.scores.sums[0] == 0:
        raise ValueError(
            f"All {state.skipped:,} rows are malformed. Run without skipping to see why."
            if state.skipped and not state.learner.rows
            else "The data has no rows to learn from, or their weights are all zero."
        )
    if None not in state.sizes:  # A pipe also ends when its writer dies, perhaps in mid-line.
        run.save()
    for first in sorted(source.absent):
        warnings.warn(
            f"No namespace starts with {first!r}, so its crosses are empty. Check quadratic and "
            "cubic: they take each namespace's first letter.",
            stacklevel=caller_depth(),
        )
    if state.learner.rows >= 1000 > 100 * state.scores.sums[0]:
        warnings.warn(
            f"The weights sum to only {state.scores.sums[0]:.3g}, so the stream has learned next "
            "to nothing: they count rows. Scale them to a mean of about 1.",
            stacklevel=caller_depth(),
        )
    return _model(state, source)


def _check_checkpoint(path: str | os.PathLike[str] | None, resume: bool) -> None:
    if path is None and resume:
        raise ValueError("To resume, name the checkpoint file too.")
    if path is not None and not resume and os.path.exists(path):
        raise ValueError(
            f"{path} exists, and a new checkpoint would replace it. Resume from it with --resume "
            "or resume=True, or delete it to start afresh."
        )


def _model(state: StreamState, source: Feed) -> StreamModel:
    settings, learner = state.settings, state.learner
    slots, weights = learner.nonzero()
    scores: Any = state.scores.summary(settings.binary)
    return StreamModel(
        settings,
        source.layout,
        learner.intercept + math.log(settings.keep_rate),
        slots,
        weights,
        state.names.of_largest(learner),
        learner.rows,
        state.skipped,
        **scores,
    )


def _extend(checksum: int, part: int) -> int:
    return zlib.crc32(part.to_bytes(4), checksum)


class _Prepared(NamedTuple):
    batches: Iterator[Batch]
    skipped: int
    checksum: int
    bytes_read: int


@dataclass
class _Pass:
    """`prepare` may run on several pieces at once; `learn` takes them in order."""

    source: Feed
    state: StreamState
    bar: Bar
    skip_bad_lines: bool
    checkpoint: str | os.PathLike[str] | None
    checkpoint_seconds: float
    #: The first piece is saved at once, so that a checkpoint that cannot be written shows early.
    saved_at: float = -math.inf
    saved_pieces: int = 0
    shown_at: float = field(default_factory=time.monotonic)
    #: The labels other than 1 that have been seen.
    negatives: set[int] = field(default_factory=set)

    def resume(
        self, path: str | os.PathLike[str], pieces: Iterator[Any], n_jobs: int | None
    ) -> None:
        """Take on a checkpoint, and pass over the pieces that it has learned."""
        state, checksum = self.state, 0
        state.restore(path)
        if state.skipped and not self.skip_bad_lines:
            raise cannot_resume(path, "it skipped bad lines, and this run would not")

        def look(piece: Any) -> tuple[int, int]:
            return self._hash(piece)[0].checksum(), piece.bytes_read

        def pass_over(seen: tuple[int, int]) -> None:
            nonlocal checksum
            checksum = _extend(checksum, seen[0])
            self._advance(seen[1])

        in_order(islice(pieces, state.pieces), look, pass_over, n_jobs)
        if checksum != state.checksum:
            raise cannot_resume(path, "the input has changed")
        self.saved_at, self.saved_pieces = time.monotonic(), state.pieces

    def _hash(self, piece: Any) -> tuple[HashedRows, Crosses]:
        rows, crosses = self.source.hash(piece)
        if binary := self.state.settings.binary:
            self.negatives.update(label for label in (-1, 0) if (rows.y == label).any())
            if len(self.negatives) > 1:
                raise ValueError(
                    "Both -1 and 0 occur as labels, but a binomial stream takes two classes. Use "
                    "0 and 1, or -1 and 1."
                )
        return rows.labelled(binary), crosses

    def prepare(self, piece: Any) -> _Prepared:
        rows, crosses = self._hash(piece)
        if not self.skip_bad_lines:
            rows.require_sound(
                "Correct it, or skip such rows with --skip-bad-lines or skip_bad_lines=True."
            )
        sound = rows.sound()
        # Only the first batch is made ahead: all of a piece's crosses might not fit in memory.
        later = batches(sound, crosses, self.state.settings.bits)
        return _Prepared(
            chain(list(islice(later, 1)), later),
            len(rows) - len(sound),
            0 if self.checkpoint is None else rows.checksum(),
            piece.bytes_read,
        )

    def learn(self, prepared: _Prepared) -> None:
        state = self.state
        for batch in prepared.batches:
            self._learn_batch(batch)
        state.skipped += prepared.skipped
        state.pieces += 1
        state.checksum = _extend(state.checksum, prepared.checksum)
        if time.monotonic() - self.saved_at >= self.checkpoint_seconds:
            self.save()
        self._advance(prepared.bytes_read)

    def _learn_batch(self, batch: Batch) -> None:
        rows, span, learner, names = batch.rows, batch.span, self.state.learner, self.state.names
        y, weights, offset = rows.y[span], rows.weights[span], rows.offset[span]
        try:
            eta, _, risen = learner.learn(
                batch.indptr,
                batch.slots,
                batch.values,
                y,
                weights,
                offset,
                batch.n_plain,
                names.watch,
            )
        except NonFiniteError as error:
            raise ValueError(f"From {rows.locate(rows.numbers[span][0])} on: {error}") from None
        self.state.scores.add(learner.loss, y, eta, weights)
        names.note(batch, risen, learner)

    def save(self) -> None:
        if self.checkpoint is not None and self.saved_pieces != self.state.pieces:
            self.state.write(self.checkpoint)
            self.saved_at, self.saved_pieces = time.monotonic(), self.state.pieces

    def _advance(self, read: int) -> None:
        state, label = self.state, None
        if read and self.bar.total is None and None not in state.sizes:
            self.bar.expect(sum(filter(None, state.sizes)))
        if time.monotonic() - self.shown_at >= _REFRESH_SECONDS:
            scores = state.scores.summary(state.settings.binary).values()
            shown = zip(("loss", "AUC", "predicted/observed"), scores, strict=True)
            parts = (f"{name} {score:.4f}" for name, score in shown if score is not None)
            label = ", ".join([f"{state.learner.rows:,} rows", *parts])
            self.shown_at = time.monotonic()
        self.bar.advance(read, label)
