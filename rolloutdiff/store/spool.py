"""Arrays that may be too large for memory. Both kinds are read by slices, which are arrays."""

from __future__ import annotations

import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.errors import StoreError

#: A spool moves from memory to a file at this size.
MEMORY_BYTES = 16 << 20


class Sliced(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> NDArray[Any]: ...


class Spool:
    """Numbers in an open `file`, or else in a temporary one in `folder`.

    That has no name, so it goes with this object or with the process, however that ends.
    """

    def __init__(self, kind: type[np.integer], folder: str | None = None, file: Any = None) -> None:
        self._kind, self._folder, self._guard = np.dtype(kind), folder, threading.Lock()
        self._file = file or tempfile.SpooledTemporaryFile(MEMORY_BYTES, dir=folder)  # noqa: SIM115
        self._length: int = self._file.seek(0, 2) // self._kind.itemsize
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._length

    def append(self, numbers: NDArray[np.integer]) -> None:
        """A spool is written by one thread, before any reads it."""
        try:
            self._file.write(np.ascontiguousarray(numbers, self._kind).data)
            self._file.flush()
        except OSError as error:
            raise StoreError(
                f"Cannot write a temporary file in {self._folder or tempfile.gettempdir()}: "
                f"{error.strerror}. Free some space, or give --store a folder on another disk."
            ) from error
        self._length += len(numbers)

    def __getitem__(self, part: slice) -> NDArray[Any]:
        start, stop, _ = part.indices(self._length)
        numbers = np.empty(stop - start, self._kind)
        with self._guard:
            self._file.seek(start * self._kind.itemsize)
            if self._file.readinto(numbers.data) != numbers.nbytes:
                raise StoreError("A file of the store was cut short in use. Run the command again.")
        return numbers


class Spliced:
    """Stretches of other arrays of rows, end to end. Nothing is copied until it is read."""

    def __init__(self, stretches: Iterable[tuple[Sliced, int, int]]) -> None:
        self._stretches = list(stretches)
        self._bounds = [0, *accumulate(stop - start for _, start, stop in self._stretches)]

    def __len__(self) -> int:
        return self._bounds[-1]

    def __getitem__(self, part: slice) -> NDArray[Any]:
        start, stop, _ = part.indices(len(self))
        found, at = [], bisect_right(self._bounds, start) - 1
        while start < stop:
            source, first, last = self._stretches[at]
            shift = first - self._bounds[at]
            found.append(source[start + shift : min(stop + shift, last)])
            start, at = self._bounds[at + 1], at + 1
        return found[0] if len(found) == 1 else np.concatenate([np.zeros(0, np.int32), *found])
