"""The rows of a feature index that is too large for memory: in files, and read as needed."""

from __future__ import annotations

import re
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.config import Execution
from rolloutdiff.errors import StoreError
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.inventory import GRACE_SECONDS

_SCRATCH = re.compile(r"(cache/scratch-[0-9a-f]{32})-\w+\.bin")
_MARKER = "held"
_BYTES = np.dtype(np.int32).itemsize


@dataclass(frozen=True)
class Scratch:
    """Files of 32-bit numbers that last as long as the object that `create` gave.

    A copy that is sent to a worker reads and writes them, and deletes nothing.
    """

    folder: Folder
    prefix: str
    #: Who can reach the files, and so work on them.
    execution: Execution

    @classmethod
    def create(cls, folder: Folder, execution: Execution) -> Scratch:
        _sweep(folder)
        scratch = cls(folder, f"cache/scratch-{uuid.uuid4().hex}", execution)
        folder.put(scratch.name(_MARKER), b"")
        held = folder.hold(scratch.name(_MARKER))
        weakref.finalize(scratch, _release, held, folder.remover(scratch.name("*")))
        return scratch

    def name(self, label: str) -> str:
        return f"{self.prefix}-{label}.bin"

    def write(self, label: str, numbers: NDArray[np.int32]) -> None:
        self.folder.put(self.name(label), numbers.view(np.uint8).data)

    def read(self, label: str, start: int, stop: int) -> NDArray[np.int32]:
        content = self.folder.read_range(self.name(label), start * _BYTES, stop * _BYTES)
        if len(content) != (stop - start) * _BYTES:
            raise StoreError(
                f"{self.folder.path(self.name(label))} was removed or cut short while in use. "
                "Run the command again."
            )
        return np.frombuffer(content, np.int32)


def _release(held: IO[bytes] | None, remove: Callable[[], None]) -> None:
    if held:
        held.close()
    remove()


def _sweep(folder: Folder) -> None:
    """Delete what a process that was killed has left."""
    for name, entry in folder.entries(["cache"]).items():
        match = _SCRATCH.fullmatch(name)
        old = entry.modified < time.time() - GRACE_SECONDS
        if match and old and not folder.is_held(f"{match[1]}-{_MARKER}.bin"):
            folder.delete(name)


@dataclass(frozen=True)
class Extent:
    """Some consecutive rows in one file."""

    label: str
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, part: slice) -> Extent:
        start, stop, _ = part.indices(len(self))
        return Extent(self.label, self.start + start, self.start + stop)


Piece = Extent | NDArray[np.int32]


@dataclass(frozen=True)
class StoredRows:
    """Pieces end to end. It stands in for an array, and a slice of it is one."""

    scratch: Scratch
    pieces: tuple[Piece, ...]

    @cached_property
    def _bounds(self) -> NDArray[np.int64]:
        return np.cumsum([0, *map(len, self.pieces)])

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, part: slice) -> NDArray[np.int32]:
        found = [
            self.scratch.read(each.label, each.start, each.stop)
            if isinstance(each, Extent)
            else each
            for each in self._within(part)
        ]
        return np.concatenate([np.zeros(0, np.int32), *found])

    def __array__(self, *_: Any, **__: Any) -> NDArray[np.int32]:
        return self[:]

    def spliced(self, parts: Iterable[slice | NDArray[np.int32]]) -> StoredRows:
        """Slices of these rows and other rows, end to end. Nothing is read."""
        pieces: list[Piece] = []
        for part in parts:
            pieces += self._within(part) if isinstance(part, slice) else [part]
        return replace(self, pieces=tuple(pieces))

    def _within(self, part: slice) -> Iterator[Piece]:
        start, stop, _ = part.indices(len(self))
        at = int(np.searchsorted(self._bounds, start, "right")) - 1
        while start < stop:
            first, last = self._bounds[at : at + 2].tolist()
            yield self.pieces[at][start - first : stop - first]
            start, at = last, at + 1
