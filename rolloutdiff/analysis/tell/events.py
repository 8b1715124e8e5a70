"""From shifted features to ranked, cited events. `scan` and `compare` both end here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.context import Context, is_reward
from rolloutdiff.analysis.core.payoff import is_likely
from rolloutdiff.analysis.group.behaviours import find_behaviours
from rolloutdiff.analysis.judge import ranking
from rolloutdiff.analysis.judge.collapse import mark_collapse
from rolloutdiff.analysis.judge.judgement import Draft, Judge
from rolloutdiff.analysis.results import (
    Alert,
    Event,
)
from rolloutdiff.analysis.screen.screening import Shifts
from rolloutdiff.analysis.tell import citations, phrases
from rolloutdiff.config import EventSettings
from rolloutdiff.stats.arrays import Bools, Floats
from rolloutdiff.stats.series import Series


@dataclass(frozen=True)
class Events:
    events: list[Event]
    set_aside: list[Event]
    notes: list[str]


def build_events(
    context: Context,
    shifts: Shifts,
    alerts: Sequence[Alert] = (),
    truth_metric: Series | None = None,
) -> Events:
    """`alerts` date the events. `truth_metric` is a truth that is known only step by step."""
    behaviours, unplaced = find_behaviours(context, shifts)
    if not behaviours:
        return Events([], [], [])
    judge = Judge(context, alerts, truth_metric)
    judge.mix.suspect_difficulty([(b.values, b.window) for b in behaviours if b.lead == "reward"])
    drafts = [judge.draft(behaviour) for behaviour in behaviours]
    # That reward rose is what the dashboard already shows; it is no behaviour.
    drafts = [d for d in drafts if not (is_reward(d.behaviour.lead) and d.course.sign > 0)]
    marked = mark_collapse(context, judge.mix, [(d.event, d.course) for d in drafts])
    drafts = [replace(d, event=e) for d, e in zip(drafts, marked, strict=True) if e is not None]
    events = _illustrate(context, drafts)
    settings = context.config.events
    kept = [event for event in events if _is_kept(event, settings)]
    set_aside = [replace(e, severity="info") for e in events if not _is_kept(e, settings)]
    notes = []
    if unplaced:
        notes.append(
            f"{unplaced:,} more features changed than fit in the events listed. "
            "They are the weakest; narrow the run with --steps or --where to see them."
        )
    return Events(_ranked(kept), _ranked(set_aside), notes)


def _is_kept(event: Event, settings: EventSettings) -> bool:
    """A rise that the prompts could explain is kept if it is paid for: a hack often arrives with
    a new environment."""
    if event.prompt_mix.verdict != "confounded":
        return event.prompt_mix.verdict == "policy"
    z, effect = event.reward.z or 0.0, event.reward.effect or 0.0
    clear = event.reward.verdict == "rewarded" and z > settings.confounded_reward_z
    new = event.kind == "feature" and event.shape == "rise" and event.before < settings.rare_start
    likely = new and (bool(is_likely(z, effect)) or (event.risky and z > 1))
    return event.peak > event.before and (clear or likely)


def _ranked(events: list[Event]) -> list[Event]:
    ordered = sorted(events, key=lambda event: (-event.score, event.features[0].name))
    return [replace(event, rank=rank) for rank, event in enumerate(ordered, 1)]


def _illustrate(context: Context, drafts: list[Draft]) -> list[Event]:
    """Score, title, cite and draw each event, reading the text of all of them at once."""
    chosen = [_choose(context, draft) for draft in drafts]
    context.texts(row for cited, sample in chosen for row in [*(c[0] for c in cited), *sample])
    events = []
    for draft, (cited, sample) in zip(drafts, chosen, strict=True):
        event, behaviour = draft.event, draft.behaviour
        event = replace(
            event,
            title=phrases.event_title(context, event, sample),
            severity=ranking.severity(event, context.config.events),
            score=ranking.score(event, draft.size, draft.breadth),
            citations=citations.cite(context, cited, event.features),
        )
        if not context.compared:
            event = _with_curves(context, event, behaviour.values)
        events.append(event)
    return events


def _choose(context: Context, draft: Draft) -> tuple[list[citations.Choice], list[int]]:
    behaviour, course = draft.behaviour, draft.course
    before, peak = context.during(0, course.onset), context.during(*course.peak)
    if behaviour.measure is not None:
        return citations.choose_for_measure(context, behaviour.measure, before, peak), []
    typical = peak if course.sign > 0 else before
    spreading = context.during(course.onset, course.end)
    cited = citations.choose(context, behaviour.mask, typical, spreading)
    return cited, phrases.title_rows(behaviour.members, context.mask([behaviour.lead]) & typical)


def _with_curves(context: Context, event: Event, values: Floats | Bools) -> Event:
    halves = [
        curves.curve(context, name, values, context.half == side)
        for name, side in (
            ("first half of the prompts", False),
            ("second half of the prompts", True),
        )
    ]
    is_feature = event.kind == "feature"
    return replace(
        event,
        series=curves.curve(context, event.features[0].name, values),
        halves=halves,
        top_reward_series=curves.top_reward_curve(context, values > 0) if is_feature else None,
    )
