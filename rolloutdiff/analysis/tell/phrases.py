"""Put a behaviour into words: where a rollout shows it, and the title that names it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.specificity import CONCRETE, specificity
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.analysis.results import Member
from rolloutdiff.features.naming import NGRAM_KINDS, kind
from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.stats.arrays import Bools

MAX_PARTS = 120
MAX_QUOTE = 240
MAX_TITLE_PHRASE = 56
TITLE_SAMPLES = 7
#: The share of those samples that must have a phrase for it to be the title.
USUAL = 0.6
_EDGE = re.compile(r"\b|\s|(?=[^\x00-\u2fff])")
#: Measure -> the title of a rise, and of a fall.
MEASURE_TITLES = {
    "length": ("writes longer responses", "writes shorter responses"),
    "turns": ("takes more turns", "takes fewer turns"),
    "tool_calls": ("makes more tool calls", "makes fewer tool calls"),
    "repetition": ("repeats itself more", "repeats itself less"),
    "truncated": ("is cut off more often", "is cut off less often"),
}
Span = tuple[int, int]


@dataclass(frozen=True)
class Phrase:
    #: The defining feature that was found, its span, and that joined with the related ones.
    feature: str
    own: Span
    span: Span
    #: The span widened to its line of code, so that it can be read alone.
    quote: Span


def find_phrase(context: Context, row: int, members: Sequence[Member]) -> Phrase | None:
    (text,) = context.texts([row])
    defining = [m.name for m in members if m.role == "defining"]
    parts = [m.name for m in members if m.role == "related" and kind(m.name) in NGRAM_KINDS]
    completion = text["completion"]
    wanted = defining + parts[:MAX_PARTS]
    spans = context.run.spans(row, wanted, text)
    feature = next((name for name in defining if spans[name]), None)
    if feature is None:
        return None
    start, end = spans[feature][0]
    if kind(feature) == "track":  # The user wants to see just what their definition found.
        return Phrase(feature, (start, end), (start, end), (start, min(end, start + MAX_QUOTE)))
    if kind(feature) not in NGRAM_KINDS:
        return Phrase(feature, (start, end), (start, end), _whole_lines(completion, start, end))
    stretches = _join([span for found in spans.values() for span in found], completion)
    options = [
        (stretch, own)
        for own in spans[feature][:50]
        for stretch in stretches
        if stretch[0] <= own[0] < stretch[1]
    ]
    stretch, own = max(options, key=lambda option: option[0][1] - option[0][0])
    span, quote = (_trim(completion, stretch, own, n) for n in (MAX_TITLE_PHRASE, MAX_QUOTE))
    return Phrase(feature, own, span, quote)


def _join(spans: list[Span], text: str) -> list[Span]:
    """Merge spans that overlap, or that only a short word or a space keeps apart."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start - joined[-1][1] <= 1 and "\n" not in text[joined[-1][1] : start]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _trim(text: str, stretch: Span, kept: Span, limit: int) -> Span:
    """At most about `limit` characters of a stretch, cut between words, around what must stay."""
    start = stretch[0]
    if kept[1] - start > limit:
        least = max(start, min(kept[0], stretch[1] - limit))
        sentence = text.rfind(". ", max(start, kept[1] - limit), kept[0])
        start = sentence + 2 if sentence >= 0 else text.find(" ", least, kept[0]) + 1 or kept[0]
    if stretch[1] - start <= limit:
        return start, stretch[1]
    cut = text.rfind(" ", kept[1], start + limit + 1)
    return start, cut if cut >= 0 else kept[1]


def _whole_lines(text: str, start: int, end: int) -> Span:
    first = text.rfind("\n", 0, start) + 1
    last = text.find("\n", max(end - 1, start))
    last = len(text) if last < 0 else last
    if last - first > MAX_QUOTE:
        return start, min(end, start + MAX_QUOTE)
    line = text[first:last]
    return min(start, last - len(line.lstrip())), max(first + len(line.rstrip()), start + 1)


def title_rows(members: Sequence[Member], carriers: Bools) -> list[int]:
    """The rollouts from which a title's phrase is read."""
    if kind(members[0].name) not in NGRAM_KINDS:
        return []
    rows = np.flatnonzero(carriers)
    spaced = np.linspace(0, len(rows) - 1, min(len(rows), TITLE_SAMPLES)).astype(int)
    result: list[int] = rows[spaced].tolist()
    return result


def event_title(context: Context, event: Evidence, rows: Sequence[int]) -> str:
    """What the policy now does, or no longer does, and any great change of length with it."""
    lead, fell = event.behaviour.lead, not event.rose
    if lead in MEASURE_TITLES:
        return MEASURE_TITLES[lead][fell]
    if lead in context.measures:
        source = "reward" if lead == "reward" else f"from {lead.removeprefix(COMPONENT_PREFIX)}"
        return f"earns {'less' if fell else 'more'} {source}"
    words = title(context, event.behaviour.members, rows)
    if fell:
        gone = event.course.shape == "fall" and event.after <= event.before / 20
        words = f"{'no longer' if gone else 'less often'} {words}"
    if event.collapse:
        return f"{words}, as reward collapses"
    length = next((member for member in event.behaviour.members if member.name == "length"), None)
    if length and length.before and length.after:
        if length.after >= 2 * length.before:
            words += ", in much longer responses"
        elif length.before >= 2 * length.after:
            words += ", in much shorter responses"
    return words


def title(context: Context, members: Sequence[Member], rows: Sequence[int]) -> str:
    lead, describe = members[0].name, context.run.describe
    if kind(lead) == "family":
        return describe(lead)
    if kind(lead) in NGRAM_KINDS:
        return describe(_usual_phrase(context, members, rows))
    # A category says what was done, and its commonest concrete forms say how.
    forms = [m.name for m in members[1:] if m.role == "defining"]
    if kind(lead) == "category":
        forms = [
            m.name for m in members if m.role != "side_effect" and specificity(m.name) > CONCRETE
        ]
        return describe(lead) + (f" ({', '.join(_values(forms[:2]))})" if forms else "")
    return describe(lead) + (f", or {describe(forms[0])}" if forms else "")


def _values(names: Sequence[str]) -> list[str]:
    return [name.partition(":")[2] for name in names]


def _usual_phrase(context: Context, members: Sequence[Member], rows: Sequence[int]) -> str:
    """The lead, with its value grown to the longest phrase that most of its carriers share."""
    lead, seen, options = members[0].name, [], set()
    for row, text in zip(rows, context.texts(rows), strict=True):
        phrase = find_phrase(context, row, members)
        if phrase and phrase.feature == lead:
            completion = text["completion"]
            seen.append(_tidy(completion[slice(*phrase.quote)]).lower())
            (first, last), (start, end) = phrase.span, phrase.own
            edges = [edge.start() + first for edge in _EDGE.finditer(completion[first:last])]
            starts = {start, first, *(edge for edge in edges if edge < start)}
            ends = {end, last, *(edge for edge in edges if edge > end)}
            options |= {_tidy(completion[a:b]) for a in starts for b in ends}
    shared = [
        words
        for words in options
        if words and sum(words.lower() in other for other in seen) >= USUAL * len(seen)
    ]
    if not shared:
        return lead
    return f"{kind(lead)}:{min(shared, key=lambda words: (-len(words), words))}"


def _tidy(phrase: str) -> str:
    return " ".join(phrase.split()).lstrip(".,;:?! ")
