"""Hands the rows of newly written files to the next step of the same run, as small files are slow to decode."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS = 2**17


class FreshFrames:
    """Holds only the first frames that it is offered, so that memory does not grow with the job."""

    def __init__(self) -> None:
        self._frames: dict[str, pl.DataFrame] = {}
        self._room = _MOST_ROWS

    def offer(self, frames: Iterable[tuple[str, pl.DataFrame]]) -> None:
        """Each comes with the digest of its file, so that none can be out of date when it is taken."""
        for digest, frame in frames:
            self._room -= frame.height
            if self._room >= 0:
                self._frames[digest] = frame

    def take(self, digests: Sequence[str]) -> list[pl.DataFrame]:
        """The frames of all these files, or none."""
        frames = [self._frames.pop(digest) for digest in digests if digest in self._frames]
        return frames if len(frames) == len(digests) else []
