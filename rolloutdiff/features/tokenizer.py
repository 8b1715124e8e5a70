"""Split text into tokens with array operations, without making a string for each.

A token is a word (with any inner apostrophe), a tag, a LaTeX command, a run of one ASCII symbol,
any other symbol or emoji, or one character of a script that is written without spaces.
"""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.int64]
Hashes = NDArray[np.uint64]

#: Longer words and runs are cut into pieces, so that names stay short and loops show as repeats.
LONGEST_WORD = 48
LONGEST_RUN = 4
#: Texts up to this size keep their arrays in the processor's cache.
CHUNK_CHARACTERS = 1 << 17

_SPACE, _WORD, _SYMBOL, _SINGLE = range(1, 5)
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u2e80-\u31ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U0003ffff]"
)
#: First character -> the tags or commands that begin with it.
_MARKUP = {
    "<": re.compile(r"<(?:/?[A-Za-z][\w:-]{0,40}/?|[|｜][\w▁]{1,40}[|｜])>"),
    "\\": re.compile(r"\\[A-Za-z]{2,40}"),
}
_BASE = 0x9E3779B97F4A7C15


class CharacterTable:
    """A number other than 0 for each code point, worked out when the character is first met."""

    def __init__(self, number_of: Callable[[str], int], dtype: type = np.uint8) -> None:
        self._number_of = number_of
        self._numbers: NDArray[Any] = np.zeros(sys.maxunicode + 1, dtype)

    def __call__(self, points: NDArray[np.uint32]) -> NDArray[Any]:
        numbers = self._numbers.take(points)
        if numbers.all():
            return numbers
        for point in np.unique(points[numbers == 0]).tolist():
            self._numbers[point] = self._number_of(chr(point))
        return self._numbers.take(points)


@dataclass(frozen=True)
class Tokens:
    #: The code points of the whole text.
    points: NDArray[np.uint32]
    starts: Positions
    ends: Positions
    #: Equal for equal tokens, with letter case counted.
    hashes: Hashes
    #: Where each line feed or carriage return is.
    line_ends: Positions


def split_tokens(text: str, cuts: Positions | None = None) -> Tokens:
    """The tokens of `text`. None of them spans one of the positions in `cuts`."""
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    classes = _classify(points)
    joined = _joins(text, points, classes)
    if cuts is not None:
        joined[cuts] = False
    visible = classes != _SPACE
    starts = np.flatnonzero(visible & ~joined[:-1])
    ends = np.flatnonzero(visible & ~joined[1:]) + 1
    starts, ends = _cut_long(starts, ends, points, classes)
    line_ends = np.flatnonzero((points == 10) | (points == 13))
    return Tokens(points, starts, ends, _hash(points, starts, ends), line_ends)


def expand(firsts: Positions, counts: Positions) -> Positions:
    """`firsts[i], firsts[i] + 1, ...`, `counts[i]` of them, for each i in turn."""
    before = np.cumsum(counts) - counts
    positions: Positions = np.repeat(firsts - before, counts)
    positions += np.arange(len(positions))
    return positions


def _class_of(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "Z" or category in ("Cc", "Cf", "Cs") or "\ufe00" <= character <= "\ufe0f":
        return _SPACE
    if _UNSPACED.match(character):
        return _SINGLE
    if category[0] in "LM" or category == "Nd" or character == "_":
        return _WORD
    return _SYMBOL if character.isascii() else _SINGLE


_classify = CharacterTable(_class_of)


def _joins(text: str, points: NDArray[np.uint32], classes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """For each position up to the end: are the characters on both sides of it in one token?"""
    word = classes == _WORD
    joined = np.zeros(len(points) + 1, np.bool_)
    joined[1:-1] = word[1:] & word[:-1] | (points[1:] == points[:-1]) & (classes[1:] == _SYMBOL)
    inner = points[1:-1]
    apostrophes = np.flatnonzero(((inner == 0x27) | (inner == 0x2019)) & word[2:] & word[:-2])
    joined[apostrophes + 1] = joined[apostrophes + 2] = True
    patterns = [pattern for first, pattern in _MARKUP.items() if first in text]
    spans = [match.span() for pattern in patterns for match in pattern.finditer(text)]
    if spans:
        starts, ends = np.fromiter(chain.from_iterable(spans), np.int64).reshape(-1, 2).T
        joined[expand(starts, ends - starts)] = True
        joined[starts] = joined[ends] = False
    return joined


def _cut_long(
    starts: Positions, ends: Positions, points: NDArray[np.uint32], classes: NDArray[np.uint8]
) -> tuple[Positions, Positions]:
    long = np.flatnonzero(ends - starts > LONGEST_RUN)
    firsts = starts[long]
    is_run = (classes[firsts] == _SYMBOL) & (points[firsts] == points[firsts + 1])
    limits = np.where(is_run, LONGEST_RUN, LONGEST_WORD)
    over = ends[long] - firsts > limits
    if not over.any():
        return starts, ends
    long, firsts, limits = long[over], firsts[over], limits[over]
    counts = (ends[long] - firsts - 1) // limits
    ordinals = expand(np.ones_like(counts), counts)
    cuts = np.repeat(firsts, counts) + ordinals * np.repeat(limits, counts)
    owners = np.repeat(long, counts)
    return np.insert(starts, owners + 1, cuts), np.insert(ends, owners, cuts)


@lru_cache(maxsize=1)
def _powers() -> tuple[Hashes, Hashes]:
    """Powers of the base and of its inverse, modulo 2**64."""
    powers, inverses = (
        np.full(2 * CHUNK_CHARACTERS, base, np.uint64).cumprod(dtype=np.uint64)
        for base in (_BASE, pow(_BASE, -1, 1 << 64))
    )
    return powers, inverses


def _hash(points: NDArray[np.uint32], starts: Positions, ends: Positions) -> Hashes:
    """A polynomial hash of each token, as a difference of running sums over a window of text."""
    powers, inverses = _powers()
    hashes = np.empty(len(starts), np.uint64)
    first = 0
    while first < len(starts):
        origin = starts[first]
        last = int(np.searchsorted(ends, origin + len(powers), "right"))
        window = points[origin : ends[last - 1]]
        sums = np.zeros(len(window) + 1, np.uint64)
        np.cumsum(window * powers[: len(window)], out=sums[1:])
        left, right = starts[first:last] - origin, ends[first:last] - origin
        hashes[first:last] = (sums.take(right) - sums.take(left)) * inverses.take(left)
        first = last
    return mix(hashes)


def mix(hashes: Hashes) -> Hashes:
    """Spread every bit of each hash over its high bits, in place and without losing any."""
    hashes ^= hashes >> np.uint64(31)
    hashes *= np.uint64(0xD6E8FEB86659FD93)
    return hashes
