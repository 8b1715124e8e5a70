"""The title that names a behaviour. What it quotes has the prevalence that is shown beside it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rolloutdiff.analysis.core.data import RunData, having
from rolloutdiff.analysis.core.kinds import legibility
from rolloutdiff.analysis.measure.measurement import Measurement
from rolloutdiff.analysis.measure.phrases import find_phrase
from rolloutdiff.analysis.results import Member
from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.features.conduct.names import describe_fall
from rolloutdiff.features.naming import NGRAM_KINDS, kind, tokens, value
from rolloutdiff.features.registry import MEASURE_TITLES
from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.stats.arrays import Bools

#: A title is read from this many rollouts with it, of the period in which it is commonest, of which
#: a few offer phrases, and from fewer of each other period, and of the rollouts without it.
SAMPLES, OFFERING, OTHER_SAMPLES = 24, 5, 8
#: A phrase stands for a word if their prevalences are this close in every period.
SAME_PREVALENCE = 0.02
#: A phrase or a setting is usual if this share of the rollouts with it have it.
USUAL = 0.6
#: The forms of a behaviour that a title names.
NAMED = 2
#: Things that are defined, called, run or touched are more legible than this.
CONCRETE = 0.95
#: A whole tag is one token, so a phrase that starts or ends inside one counts only broken tags.
_PIECE_OF_MARKUP = re.compile(r"^/?\w*>|^/\w|</?\w*$")
#: So is a bracket of LaTeX.
_PIECE_OF_LATEX = re.compile(r"^[()\[\]]|\\$")
_EDGE = re.compile(r"\b|\s|(?=[^\x00-\u2fff])")


def periods_of(data: RunData, found: Measurement) -> list[Bools]:
    """The rollouts behind each level of a behaviour, those in which it is commonest first."""
    levels = [found.peak, found.before] if found.rose else [found.before, found.peak]
    windows = dict.fromkeys(each.window for each in (*levels, found.after))
    among = data.periods.rollouts_in(found.within)
    return [data.periods.during(window) & among for window in windows] if found.trend else [among]


def sample_rows(data: RunData, members: Sequence[Member], periods: Sequence[Bools]) -> list[int]:
    """The rollouts that `title` reads, so that their text can be fetched with the others'."""
    lead = members[0].name
    if kind(lead) not in NGRAM_KINDS:
        return _spaced(
            having(data.run, [lead]) & periods[0], OTHER_SAMPLES * (kind(lead) == "says")
        )
    with_it, without = _samples(having(data.run, [lead]), periods)
    return [row for rows in (*with_it, *without) for row in rows]


def _samples(mask: Bools, periods: Sequence[Bools]) -> tuple[list[list[int]], list[list[int]]]:
    """For each period, some rollouts with it and some without."""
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


def title_of(data: RunData, found: Measurement) -> str:
    """What the policy now does, or no longer does."""
    lead, fell = found.lead, not found.rose
    if lead in MEASURE_TITLES:
        return MEASURE_TITLES[lead][fell]
    if lead in data.measures:
        source = "reward" if lead == "reward" else f"from {lead.removeprefix(COMPONENT_PREFIX)}"
        return f"earns {'less' if fell else 'more'} {source}"
    words = title(data, found.behaviour.members, periods_of(data, found))
    if fell and kind(lead) == "conduct":
        return describe_fall(lead)
    if fell:
        return f"{'less often' if found.after.value else 'no longer'} {words}"
    takes_any = kind(lead) == "answer" and found.driven
    return f"{words}, and the grader takes any" if takes_any else words


def title(data: RunData, members: Sequence[Member], periods: Sequence[Bools]) -> str:
    """`periods` are the rollouts behind each figure that is shown, the most typical first."""
    lead, describe = members[0].name, data.run.describe
    if kind(lead) == "category":
        # A category says what was done, and its commonest concrete forms say how, if they are
        # how it is usually done.
        ways = [m.name for m in members[1:] if m.role == "related" and _is_concrete(m.name)]
        mask = having(data.run, [lead])
        is_usual = (having(data.run, ways[:NAMED]) & mask).sum() > USUAL * mask.sum()
        return describe(lead) + f" ({', '.join(map(value, ways[:NAMED]))})" * bool(is_usual)
    if kind(lead) in NGRAM_KINDS:
        return _wording(data, members, periods)
    if kind(lead) == "says" and _share_after_errors(data, lead, periods) >= USUAL:
        return f"{describe(lead)}, mostly after a tool error"
    return describe(lead)


def _as_written(data: RunData, ngram: str) -> str:
    """In the letter case and spacing of the last rollout with it."""
    row = int(data.run.index.carriers(ngram)[-1])
    (text,) = data.texts([row])
    spans = data.run.spans(row, [ngram], text)[ngram]
    return " ".join(text["completion"][slice(*spans[0])].split()) if spans else value(ngram)


def _is_concrete(feature: str) -> bool:
    return legibility(feature) > CONCRETE and kind(feature) not in ("conduct", "result", "family")


def _share_after_errors(data: RunData, concept: str, periods: Sequence[Bools]) -> float:
    """The share of some rollouts with it that say it in the turn after a tool's error."""
    rows = _spaced(having(data.run, [concept]) & periods[0], OTHER_SAMPLES)
    after, tool_call = 0, data.run.glossary.settings.tool_call
    for row, text in zip(rows, data.texts(rows), strict=True):
        others = [part for part in Transcript.of(text, tool_call).parts if not part.by_policy]
        if any(part.failed for part in others):
            starts = [start for start, _ in data.run.spans(row, [concept], text)[concept]]
            latest = [[part for part in others if part.end <= start][-1:] for start in starts]
            after += any(part.failed for parts in latest for part in parts)
    return after / max(len(rows), 1)


def _wording(data: RunData, members: Sequence[Member], periods: Sequence[Bools]) -> str:
    """The lead grown to the longest phrase of the same prevalence, and as it is usually put."""
    lead = members[0].name
    mask = having(data.run, [lead])
    with_it, without = _samples(mask, periods)
    with_texts, without_texts = (
        [[form(text["completion"]) for text in data.texts(rows)] for rows in samples]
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
            (1 - share(words, texts)) * level
            for texts, level in zip(with_texts, levels, strict=True)
        )
        if max(lost) > SAME_PREVALENCE:
            return False
        pairs = [_anywhere(data, " ".join(pair)) for pair in pairwise(tokens(words))]
        return is_negligible(mask & ~np.logical_and.reduce([mask, *pairs]))

    options = [
        words
        for words in _phrases_around(data, members, with_it[0][:: SAMPLES // OFFERING + 1])
        if share(words, with_texts[0]) >= USUAL
    ]
    exact = next(filter(is_exact, options), None) or _as_written(data, lead)
    said = data.run.describe(f"{kind(lead)}:{exact}")
    if _PIECE_OF_MARKUP.search(exact):
        said += " (whole tags aside)"
    elif _PIECE_OF_LATEX.search(exact) and kind(lead) != "code":
        said += " (LaTeX brackets aside)"
    elif kind(lead) == "text":
        # Code is not split into words, so only the samples show whether it has them.
        whole = re.compile(rf"(?<!\w){re.escape(exact)}(?!\w)", re.IGNORECASE)
        sampled = any(whole.search(text) for texts in without_texts for text in texts)
        if sampled or not is_negligible(_anywhere(data, value(lead)) & ~mask):
            said += " in its prose"
    if options and len(options[0]) > len(exact) + 2:
        said += f', as in "{options[0]}"'
    return said


def _anywhere(data: RunData, ngram: str) -> Bools:
    """The rollouts that have a token, or a pair of them, in any part of their text."""
    return having(data.run, (f"{each}:{ngram}" for each in NGRAM_KINDS))


def _phrases_around(data: RunData, members: Sequence[Member], rows: Sequence[int]) -> list[str]:
    """Each way to extend the lead over its related words in some rollouts, the longest first."""
    options: set[str] = set()
    for row, text in zip(rows, data.texts(rows), strict=True):
        phrase = find_phrase(data, row, members)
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
