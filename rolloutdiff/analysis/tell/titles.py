"""The title that names a behaviour. What it quotes has the prevalence that is shown beside it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.specificity import CONCRETE, specificity
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.analysis.results import Member
from rolloutdiff.analysis.tell.phrases import find_phrase
from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.features.conduct.names import describe_fall
from rolloutdiff.features.naming import NGRAM_KINDS, kind, value
from rolloutdiff.features.registry import MEASURE_TITLES
from rolloutdiff.features.tokenizer import split_tokens
from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.stats.arrays import Bools

#: A title is read from this many carriers of the period in which it is commonest, of which a few
#: offer phrases, and from fewer of each other period, and of the rollouts without it.
SAMPLES, OFFERING, OTHER_SAMPLES = 24, 5, 8
#: A phrase stands for a word if their prevalences are this close in every period.
SAME_PREVALENCE = 0.02
#: A phrase or a setting is usual if this share of the carriers have it.
USUAL = 0.6
#: The forms of a behaviour that a title names.
NAMED = 2
#: A response is much longer or shorter from this ratio.
MUCH = 2
#: A whole tag is one token, so a phrase that starts or ends inside one counts only broken tags.
_PIECE_OF_MARKUP = re.compile(r"^/?\w*>|^/\w|</?\w*$")
_EDGE = re.compile(r"\b|\s|(?=[^\x00-\u2fff])")


def periods_of(context: Context, event: Evidence) -> list[Bools]:
    """The rollouts behind each level of an event, those in which it is commonest first."""
    course, among = event.course, context.groups_in(event.within)[context.groups.of_rollout]
    before = 0, course.onset
    windows = [course.peak, before] if event.rose else [before, course.peak]
    if course.last != course.peak[0]:
        windows.append((course.last, context.groups.steps))
    return [context.during(*window) & among for window in windows]


def sample_rows(context: Context, members: Sequence[Member], periods: Sequence[Bools]) -> list[int]:
    """The rollouts that `title` reads, so that their text can be fetched with the others'."""
    lead = members[0].name
    if kind(lead) not in NGRAM_KINDS:
        return _spaced(context.mask([lead]) & periods[0], OTHER_SAMPLES * (kind(lead) == "says"))
    with_it, without = _samples(context.mask([lead]), periods)
    return [row for rows in (*with_it, *without) for row in rows]


def _samples(mask: Bools, periods: Sequence[Bools]) -> tuple[list[list[int]], list[list[int]]]:
    """For each period, some carriers and some others."""
    sizes = [SAMPLES, *[OTHER_SAMPLES] * (len(periods) - 1)]
    return (
        [_spaced(mask & period, size) for period, size in zip(periods, sizes, strict=True)],
        [_spaced(~mask & period, OTHER_SAMPLES) for period in periods],
    )


def _spaced(mask: Bools, most: int) -> list[int]:
    rows = np.flatnonzero(mask)
    result: list[int] = rows[
        np.linspace(0, len(rows) - 1, min(len(rows), most), dtype=int)
    ].tolist()
    return result


def event_title(context: Context, event: Evidence) -> str:
    """What the policy now does, or no longer does, and any great change of length with it."""
    lead, fell = event.behaviour.lead, not event.rose
    if lead in MEASURE_TITLES:
        return MEASURE_TITLES[lead][fell]
    if lead in context.measures:
        source = "reward" if lead == "reward" else f"from {lead.removeprefix(COMPONENT_PREFIX)}"
        return f"earns {'less' if fell else 'more'} {source}"
    words = title(context, event.behaviour.members, periods_of(context, event))
    if fell and kind(lead) == "conduct":
        words = describe_fall(lead)
    elif fell:
        gone = event.course.shape == "fall" and event.after == 0
        words = f"{'no longer' if gone else 'less often'} {words}"
    if event.collapse:
        return f"{words}, as reward collapses"
    length = next((member for member in event.behaviour.members if member.name == "length"), None)
    if length and length.before and length.after and kind(lead) != "conduct":
        if length.after >= MUCH * length.before:
            words += ", in much longer responses"
        elif length.before >= MUCH * length.after:
            words += ", in much shorter responses"
    return words


def title(context: Context, members: Sequence[Member], periods: Sequence[Bools]) -> str:
    """`periods` are the rollouts behind each figure that is shown, the most typical first."""
    lead, describe = members[0].name, context.run.describe
    forms = [member.name for member in members[1:] if member.role == "defining"]
    if kind(lead) in ("family", "conduct"):
        return describe(lead)
    if kind(lead) == "category" and not forms:
        # A category says what was done, and its commonest concrete forms say how.
        ways = [m.name for m in members[1:] if m.role == "related" and _is_concrete(m.name)]
        return describe(lead) + (f" ({', '.join(map(value, ways[:NAMED]))})" if ways else "")
    words = describe(lead)
    if kind(lead) in NGRAM_KINDS:
        words = _wording(context, members, periods, alone=not forms)
    elif kind(lead) == "says":
        share = _share_after_errors(context, lead, periods)
        words += f" (+{len(forms)} more)" if forms else ""
        return f"{words}, mostly after a tool error" if share >= USUAL else words
    if not forms:
        return words
    more = f" (+{len(forms) - 1} more)" if forms[1:] else ""
    other = (
        f'"{_as_written(context, forms[0])}"'
        if kind(forms[0]) == kind(lead) in NGRAM_KINDS
        else None
    )
    return f"{words}, or {other or describe(forms[0])}{more}"


def _as_written(context: Context, ngram: str) -> str:
    """In the letter case and spacing of its last carrier."""
    row = int(context.run.index.carriers(ngram)[-1])
    (text,) = context.texts([row])
    spans = context.run.spans(row, [ngram], text)[ngram]
    return " ".join(text["completion"][slice(*spans[0])].split()) if spans else value(ngram)


def _is_concrete(feature: str) -> bool:
    return specificity(feature) > CONCRETE and kind(feature) not in ("conduct", "family")


def _share_after_errors(context: Context, concept: str, periods: Sequence[Bools]) -> float:
    """The share of some carriers that say it in the turn after a tool's error."""
    rows = _spaced(context.mask([concept]) & periods[0], OTHER_SAMPLES)
    after, tool_call = 0, context.run.glossary.settings.tool_call
    for row, text in zip(rows, context.texts(rows), strict=True):
        others = [part for part in Transcript.of(text, tool_call).parts if not part.by_policy]
        if any(part.failed for part in others):
            starts = [start for start, _ in context.run.spans(row, [concept], text)[concept]]
            latest = [[part for part in others if part.end <= start][-1:] for start in starts]
            after += any(part.failed for parts in latest for part in parts)
    return after / max(len(rows), 1)


def _wording(
    context: Context, members: Sequence[Member], periods: Sequence[Bools], alone: bool
) -> str:
    """The lead grown to the longest phrase of the same prevalence, and as it is usually put."""
    lead = members[0].name
    mask = context.mask([lead])
    with_it, without = _samples(mask, periods)
    carrying, lacking = (
        [[form(text["completion"]) for text in context.texts(rows)] for rows in samples]
        for samples, form in ((with_it, _plain), (without, str))
    )

    def share(words: str, texts: Sequence[str]) -> float:
        plain = _plain(words)
        return sum(plain in text for text in texts) / len(texts) if texts else 1.0

    def is_negligible(rollouts: Bools) -> bool:
        return all((rollouts & each).sum() <= SAME_PREVALENCE * each.sum() for each in periods)

    def is_exact(words: str) -> bool:
        """Samples show whether its words come together, and the index how often each pair does."""
        levels = (mask[period].mean() if period.any() else 0.0 for period in periods)
        lost = (
            (1 - share(words, texts)) * level for texts, level in zip(carrying, levels, strict=True)
        )
        if max(lost) > SAME_PREVALENCE:
            return False
        pairs = [_anywhere(context, " ".join(pair)) for pair in pairwise(_tokens(words))]
        return is_negligible(mask & ~np.logical_and.reduce([mask, *pairs]))

    options = [
        words
        for words in _phrases_around(context, members, with_it[0][:: SAMPLES // OFFERING + 1])
        if share(words, carrying[0]) >= USUAL
    ]
    exact = next(filter(is_exact, options), None) or _as_written(context, lead)
    said = context.run.describe(f"{kind(lead)}:{exact}")
    if _PIECE_OF_MARKUP.search(exact):
        said += " (whole tags aside)"
    elif kind(lead) == "text":
        # Code is not split into words, so only the samples show whether it has them.
        whole = re.compile(rf"(?<!\w){re.escape(exact)}(?!\w)", re.IGNORECASE)
        sampled = any(whole.search(text) for texts in lacking for text in texts)
        if sampled or not is_negligible(_anywhere(context, value(lead)) & ~mask):
            said += " in its prose"
    if alone and options and len(options[0]) > len(exact) + 2:
        said += f', as in "{options[0]}"'
    return said


def _tokens(words: str) -> list[str]:
    found = split_tokens(words)
    return [words[start:end].lower() for start, end in zip(found.starts, found.ends, strict=True)]


def _anywhere(context: Context, ngram: str) -> Bools:
    """The rollouts that have a token, or a pair of them, in any part of their text."""
    return context.mask(f"{each}:{ngram}" for each in NGRAM_KINDS)


def _phrases_around(context: Context, members: Sequence[Member], rows: Sequence[int]) -> list[str]:
    """Each way to extend the lead over its related words in some rollouts, the longest first."""
    options: set[str] = set()
    for row, text in zip(rows, context.texts(rows), strict=True):
        phrase = find_phrase(context, row, members)
        if phrase and phrase.feature == members[0].name:
            completion = text["completion"]
            (first, last), (start, end) = phrase.span, phrase.own
            edges = [edge.start() + first for edge in _EDGE.finditer(completion[first:last])]
            starts = {start, first, *(edge for edge in edges if edge < start)}
            ends = {end, last, *(edge for edge in edges if edge > end)}
            if completion[end - 1] == "\\":  # A backslash is read with the sign after it.
                ends.add(min(end + 1, last))
            for a in starts:
                lead_in = completion[a:start].lstrip(".,;:?! \n")
                options |= {" ".join((lead_in + completion[start:b]).split()) for b in ends}
    return sorted(options, key=lambda words: (-len(words), words))


def _plain(text: str) -> str:
    """As n-grams see it: without letter case or spacing."""
    return "".join(text.lower().split())
