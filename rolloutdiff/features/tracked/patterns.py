"""`regex`: Python's syntax, with a limit on the time that one rollout may take."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import regex

from rolloutdiff.errors import UsageError
from rolloutdiff.features.document import Span

#: Seconds for one passage. A pattern that needs longer is backtracking without end.
TIME_LIMIT = 2.0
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


def find_matches(pattern: Pattern, completion: str, passages: Iterable[Span]) -> list[Span]:
    """The first matches in some passages, each searched as a text of its own.

    Raises TimeoutError if one takes more than `TIME_LIMIT`.
    """
    spans: list[Span] = []
    for start, end in passages:
        matches = islice(pattern.finditer(completion[start:end], timeout=TIME_LIMIT), MAX_SPANS)
        spans += [(start + match.start(), start + match.end()) for match in matches]
    return spans[:MAX_SPANS]
