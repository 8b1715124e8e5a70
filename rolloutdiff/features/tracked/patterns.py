"""`regex`: Python's syntax, with a limit on the time that a pattern may take."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from itertools import islice
from typing import Any

import regex

from rolloutdiff.errors import UsageError
from rolloutdiff.features.document import Span

#: A pattern is stopped once it is this many seconds of processor time behind the slowest pace.
TIME_LIMIT = 2.0
#: In characters a second. An ordinary pattern reads a hundred times as many.
SLOWEST_PACE = 100_000
#: What each search costs before it reads anything, in characters.
_SEARCH_CHARACTERS = 20
MAX_SPANS = 20
MAX_PATTERN = 20_000
#: Compiling unrolls counted repeats, so the product of their counts is capped.
MAX_UNROLLED = 1_000_000
_LEAST_COUNT = re.compile(r"(?<![\\{])\{(\d+)(?:,\d*)?\}")
Pattern = Any


def compile_pattern(pattern: str) -> Pattern:
    """Raises UsageError if it is not a regular expression."""
    if "\b" in pattern:
        raise UsageError(
            "the pattern holds a backspace, which is what \\b means inside double quotes. "
            "Put it in single quotes in TOML, or in a raw string in Python."
        )
    if len(pattern) > MAX_PATTERN or _unrolled(pattern) > MAX_UNROLLED:
        raise UsageError("the pattern is too large. Shorten it, or lower its counts of repeats.")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        raise UsageError(
            f"{pattern!r} is not a regular expression: {error}. "
            "Put a backslash before a bracket or a sign that is meant as text."
        ) from error


def _unrolled(pattern: str) -> int:
    """A bound on how often any part is repeated: a count on a group multiplies those inside it."""
    single, nested = 1, 1
    for found in _LEAST_COUNT.finditer(pattern):
        count = max(int(found[1][:9]), 1)
        if pattern[: found.start()].endswith(")"):
            nested *= count
        else:
            single = max(single, count)
    return single * nested


class TimedPattern:
    """All its searches share one limit, so that many slow ones are stopped as one would be."""

    def __init__(self, pattern: str) -> None:
        self._pattern = compile_pattern(pattern)
        self._seconds_left = TIME_LIMIT

    def find(self, completion: str, passages: Iterable[Span], most: int = MAX_SPANS) -> list[Span]:
        """The first matches in some passages, each searched as a text of its own."""
        spans: list[Span] = []
        for start, end in passages:
            self.check()
            allowed = self._seconds_left + (end - start + _SEARCH_CHARACTERS) / SLOWEST_PACE
            started = time.thread_time()
            try:
                found = self._pattern.finditer(completion[start:end], timeout=allowed)
                spans += [(start + m.start(), start + m.end()) for m in islice(found, most)]
            except (TimeoutError, MemoryError):
                allowed = 0
            self._seconds_left = min(allowed - (time.thread_time() - started), TIME_LIMIT)
        self.check()
        return spans[:most]

    def check(self) -> None:
        """Raises UsageError if it has been stopped."""
        if self._seconds_left <= 0:
            raise UsageError(
                f"the pattern timed out, as it reads under {SLOWEST_PACE:,} characters a second. "
                "Avoid a repeat inside a repeat, such as (a+)+, and a leading .*"
            )
