"""Stretches of text that are one unit written over and over, found by probing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import cycle

from rolloutdiff.features.document import Span

#: So many characters are looked for again, to find how long a unit is.
PROBE = 12


def periodic_stretches(
    text: str, stride: int, reaches: Sequence[int]
) -> Iterator[tuple[int, int, int]]:
    """The start, end and period of stretches that equal themselves when shifted, last first.

    There is a probe every `stride` characters. `reaches` has the longest unit that each in turn
    looks for.
    """
    at, reach_of_next = len(text) - PROBE, cycle(reaches)
    while at >= PROBE:
        reach, end = next(reach_of_next), at + PROBE
        floor = at - reach if at > 2 * reach else at // 2  # the unit must fit twice before `at`
        if text.find(text[at:end], floor, end - 1) >= 0 and (period := period_at(text, at, reach)):
            first, last = whole_units(text, at - period, period)
            yield first, last, period
            at = min(at, first + period)
        at -= stride


def period_at(text: str, at: int, reach: int) -> int | None:
    """The length of a unit that comes twice running, just before `at`."""
    probe, earlier, floor = text[at : at + PROBE], at, max(0, at - reach)
    # A unit may hold the probe more than once, so the nearest copy need not be a period away.
    for _ in range(3):
        earlier = text.rfind(probe, floor, earlier + PROBE - 1)
        period = at - earlier
        if earlier < period:
            break
        if text.startswith(text[earlier:at], earlier - period):
            return period
    return None


def whole_units(text: str, at: int, period: int) -> Span:
    """The copies on both sides of the unit at `at`, with one that the text's end cuts short."""
    unit, first, last = text[at : at + period], at, at
    while first >= period and text.startswith(unit, first - period):
        first -= period
    while text.startswith(unit, last):
        last += period
    return first, len(text) if unit.startswith(text[last : last + period]) else last
