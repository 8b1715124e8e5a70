"""One prompt, early and late: two whole responses in which the headlines can be seen."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from rolloutdiff.analysis.core.data import RunData, step_of
from rolloutdiff.analysis.core.topics import shared_words
from rolloutdiff.analysis.measure.measurement import Measurement
from rolloutdiff.analysis.measure.phrases import find_phrase
from rolloutdiff.analysis.results import Example, Response, Turn
from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.analysis.verdict.story import Story
from rolloutdiff.excerpts import Span, abridge
from rolloutdiff.stats.arrays import Floats, Ints, known, unit_ranks

#: A longer turn keeps its start, its end and its marked spans.
TURN_CHARACTERS = 2000
#: Where no prompt recurs, the most similar pair is sought among this many of each period.
SIMILAR_AMONG = 60
#: Against showing a headline, which counts 1 / its rank: being at the run's very start or end,
#: having a reward that went the way it drives, and being short enough to read.
TIME_WEIGHT, REWARD_WEIGHT, BREVITY_WEIGHT = 0.3, 0.2, 0.1
#: More marks than this in one response point at nothing.
MAX_MARKS = 3
_SENTENCE_END = re.compile(r"[.!?,]\s+(?=\S)")


def choose_example(data: RunData, told: Story) -> Example | None:
    """The early response is from before the story began, and the late one shows its first headline.

    The pair is an illustration: it is chosen to show as much of the story as one pair can.
    """
    replaced = {lead for each in told.headlines for lead in each.replaces}
    story = [*told.headlines, *(each for each in told.events if each.lead in replaced)]
    if not story:
        return None
    first, groups = story[0], data.periods.groups
    newness = sum(_newness(each) / rank for rank, each in enumerate(story, 1))
    time = groups.rollout_step / max(groups.steps - 1, 1)
    way = -1 if first.collapse else int(first.driven)
    merit = newness + TIME_WEIGHT * time + REWARD_WEIGHT * way * unit_ranks(data.rewards.total)
    length = BREVITY_WEIGHT * unit_ranks(data.measures["length"])
    lasting = [each for each in story if each.trend and each.trend.shape != "transient"]
    onset = min(each.before.window[1] for each in (first, *lasting))
    is_new = _newness(first) > 0.5
    periods = data.periods.during((0, onset)), data.periods.during(first.peak.window)
    early = np.where(periods[0] & ~is_new, -merit - length, -np.inf)
    late = np.where(periods[1] & is_new, merit - length, -np.inf)
    if np.isinf(early).all() or np.isinf(late).all():
        return None
    prompt = groups.prompt[groups.of_rollout]
    best = np.full((2, groups.prompts), -np.inf)
    for of_period, merits in zip(best, (early, late), strict=True):
        np.maximum.at(of_period, prompt, merits)
    both = best.sum(axis=0).round(6)
    same_prompt = bool(np.isfinite(both.max()))
    if same_prompt:
        rows = [int(np.where(prompt == both.argmax(), m, -np.inf).argmax()) for m in (early, late)]
    else:
        rows = _most_similar(data, _best(early), _best(late))
    lost, gained = ([each for each in story if each.rose == rose] for rose in (False, True))
    return Example(same_prompt, _response(data, rows[0], lost), _response(data, rows[1], gained))


def _newness(change: Measurement) -> Floats:
    """From 0 for a rollout like those before the change, to 1 for one like those after it."""
    values = unit_ranks(change.behaviour.values * 1.0)
    return values if change.rose else 1 - values


def _best(merits: Floats) -> Ints:
    rows = np.argsort(-merits.round(6), kind="stable")[:SIMILAR_AMONG]
    return rows[np.isfinite(merits[rows])]


def _most_similar(data: RunData, early: Ints, late: Ints) -> list[int]:
    """The two rollouts whose prompts share the largest part of their words."""
    shared = shared_words(data.run, early, late)
    one, other = np.unravel_index(shared.argmax(), shared.shape)
    return [int(early[one]), int(late[other])]


def telling_marks(text: str, spans: Sequence[Span]) -> list[Span]:
    """The first few. One that holds another gives way to it, since the narrower says more."""
    marks = []
    for start, end in dict.fromkeys(spans):
        if not any(start <= a and b <= end and b - a < (end - start) / 2 for a, b in spans):
            before = _SENTENCE_END.match(text, start, end)
            marks.append((before.end() if before else start, end))
    return marks[:MAX_MARKS]


def _response(data: RunData, row: int, changes: Sequence[Measurement]) -> Response:
    """With those of `changes` that it shows marked."""
    (text,) = data.texts([row])
    shown = [each.behaviour for each in changes if each.behaviour.is_feature and each.mask[row]]
    phrases = [find_phrase(data, row, behaviour.members) for behaviour in shown]
    marks = telling_marks(text["completion"], [phrase.span for phrase in phrases if phrase])
    transcript = Transcript.of(text, data.run.glossary.settings.tool_call)
    turns = []
    for part in transcript.parts:
        inside = [
            (max(start, part.start) - part.start, min(end, part.end) - part.start)
            for start, end in marks
            if start < part.end and end > part.start
        ]
        said = abridge(transcript.text(part), inside, TURN_CHARACTERS)
        turns.append(Turn(part.kind, part.by_policy, *said))
    return Response(
        rollout_id=data.run.table["rollout_id"][row],
        step=step_of(data.run, row),
        reward=known(data.run.numbers("reward")[row]),
        question=abridge(data.topics.question(text["prompt"]), [], TURN_CHARACTERS)[0],
        turns=turns,
    )
