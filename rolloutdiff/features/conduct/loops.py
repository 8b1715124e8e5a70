"""A turn that says one thing over and over: exactly, with a counter, or in a changing order."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import cycle

from rolloutdiff.features.conduct.transcript import Transcript, stripped
from rolloutdiff.features.document import Span

#: A loop says one thing this often in a row, over this many characters.
LOOP_REPEATS = 4
LOOP_LENGTH = 200
#: A shorter one counts if it is still going at the end, and has gone round this often.
ENDLESS_REPEATS = 6
ENDLESS_LENGTH = 24
#: Data and code may repeat for good reason. Where they come to an end, it takes this much.
DATA_LENGTH = 1000
#: The longest unit that is looked for.
LONGEST_PERIOD = 2000
#: Looser loops are looked for in so many last characters of a turn, if it has half as many.
TAIL = 3000
#: There, one unit comes this often with only its numbers changed, and never ends;
COUNTED_REPEATS = 20
#: or this share of the text is in sentences of some length that each come `LOOP_REPEATS` times.
STALE_SHARE = 0.6
LEAST_SENTENCE = 20

#: The longest unit that each probe in turn looks for. Long units make long loops, which few probes
#: are enough to meet.
_REACHES = (LONGEST_PERIOD, *[LOOP_LENGTH] * 3)
_DIGITS = re.compile(r"\d+")
#: So many characters are looked for again, to find how long a unit is.
PROBE = 12


def find_loop(transcript: Transcript, start: int, end: int) -> Span | None:
    text = transcript.text[start : stripped(transcript.text, start, end)[1]]
    for first, last, period in _periodic_stretches(text):
        is_prose = transcript.kind_at(start + (first + last) // 2) != "code"
        if _is_loop(text, first, last, period, is_prose):
            was_given = transcript.was_given(text[first : min(last, first + LOOP_LENGTH)])
            return None if was_given else (start + first, start + last)
    tail, end = text[-TAIL:], start + len(text)
    if 2 * len(tail) < TAIL:
        return None
    is_stale = transcript.kind_at(end - len(tail) // 2) != "code" and _is_stale(tail)
    if (is_stale or _counts_on(tail)) and not transcript.was_given(tail[-LOOP_LENGTH:]):
        return end - len(tail) // 2, end
    return None


def _is_loop(text: str, first: int, last: int, period: int, is_prose: bool) -> bool:
    """Rules, rows of zeros and lists of like items repeat too, but they come to an end."""
    unit, length = text[first : first + period], last - first
    is_long = length >= LOOP_LENGTH and length >= LOOP_REPEATS * period
    is_last, is_most = last == len(text), 2 * length > len(text)
    is_endless = is_last and length >= max(ENDLESS_REPEATS * period, ENDLESS_LENGTH)
    if unit.isspace():
        return False
    if is_prose and _is_speech(unit):
        return is_long or is_endless
    if is_last:
        return is_long or (is_endless and is_most and not unit.isdigit())
    return is_long and is_most and length >= DATA_LENGTH


def _is_speech(unit: str) -> bool:
    """Mostly letters, and no markup, formula or encoded padding."""
    is_padding = len(unit) == 1 and unit.isascii()
    has_markup = any(sign in unit for sign in '\\{|"=')
    return not (is_padding or has_markup) and 2 * sum(map(str.isalpha, unit)) > len(unit.strip())


def _counts_on(tail: str) -> bool:
    if tail[-1] in ".`]}>" and tail.count(tail[-PROBE:]) == 1:
        return False
    if not any(digit in tail[-LOOP_LENGTH:] for digit in "0123456789"):
        return False
    masked = _DIGITS.sub("0", tail)
    at = len(masked) - PROBE
    period = _period_at(masked, at, LONGEST_PERIOD) if at > PROBE else None
    if period is None:
        return False
    first, last = _whole_units(masked, at - period, period)
    has_words = any(map(str.isalpha, masked[first : first + period]))
    return has_words and last - first >= max(COUNTED_REPEATS * period, len(masked) / 2)


def _is_stale(tail: str) -> bool:
    parts = ".\n".join(tail.split(". ")).replace("。", "。\n").split("\n")
    # All copies of a stale sentence but one are left out of the set.
    if sum(map(len, set(parts))) > (1 - STALE_SHARE + STALE_SHARE / LOOP_REPEATS) * len(tail):
        return False
    stale = sum(
        len(sentence) * count
        for sentence, count in Counter(parts).items()
        if count >= LOOP_REPEATS and len(sentence) >= LEAST_SENTENCE and _is_speech(sentence)
    )
    return stale >= STALE_SHARE * len(tail)


def _periodic_stretches(text: str) -> Iterator[tuple[int, int, int]]:
    """The start, end and period of stretches that equal themselves when shifted, last first.

    There are two probes in every `LOOP_LENGTH` characters.
    """
    at, reach_of_next = len(text) - PROBE, cycle(_REACHES)
    while at >= PROBE:
        reach, end = next(reach_of_next), at + PROBE
        floor = at - reach if at > 2 * reach else at // 2  # the unit must fit twice before `at`
        if text.find(text[at:end], floor, end - 1) >= 0 and (period := _period_at(text, at, reach)):
            first, last = _whole_units(text, at - period, period)
            yield first, last, period
            at = min(at, first + period)
        at -= LOOP_LENGTH // 2


def _period_at(text: str, at: int, reach: int) -> int | None:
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


def _whole_units(text: str, at: int, period: int) -> Span:
    """The copies on both sides of the unit at `at`, with one that the text's end cuts short."""
    unit, first, last = text[at : at + period], at, at
    while first >= period and text.startswith(unit, first - period):
        first -= period
    while text.startswith(unit, last):
        last += period
    return first, len(text) if unit.startswith(text[last : last + period]) else last
