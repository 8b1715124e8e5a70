"""The part of a completion that a definition looks at."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from rolloutdiff.features.document import Span


def passages(
    completion: str, segments: Iterable[Mapping[str, Any]], within: Collection[str] = ()
) -> list[Span]:
    """The stretches of some kinds of segment, or else of all that the policy wrote.

    `segments` are records of `schema.SEGMENT`. Those that only white space parts are one passage,
    so that a pattern can run from prose into code.
    """
    found: list[Span] = []
    for segment in sorted(segments, key=lambda segment: segment["start"]):
        if not (segment["kind"] in within if within else segment["by_policy"]):
            continue
        start, end = segment["start"], segment["end"]
        if found and not completion[found[-1][1] : start].strip():
            start, end = found[-1][0], max(end, found.pop()[1])
        found.append((start, end))
    if found and not within:
        # White space at either end is in no segment, and the policy wrote that too.
        if completion[: found[0][0]].isspace():
            found[0] = (0, found[0][1])
        if completion[found[-1][1] :].isspace():
            found[-1] = (found[-1][0], len(completion))
    return found
