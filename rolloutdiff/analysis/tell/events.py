"""From shifted features to ranked, cited events. `scan` and `compare` both end here."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.context import Context, figure
from rolloutdiff.analysis.core.payoff import is_likely
from rolloutdiff.analysis.group.behaviours import find_behaviours
from rolloutdiff.analysis.judge import ranking
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.analysis.judge.judgement import judge_behaviours
from rolloutdiff.analysis.judge.succession import link_successors
from rolloutdiff.analysis.results import (
    Alert,
    Event,
    Example,
    Member,
    Phase,
    Place,
    Stage,
)
from rolloutdiff.analysis.screen.screening import Shifts
from rolloutdiff.analysis.tell import citations, titles
from rolloutdiff.analysis.tell.example import choose_example
from rolloutdiff.analysis.tell.headlines import Story, choose_story, is_wording
from rolloutdiff.analysis.tell.phases import find_phases
from rolloutdiff.config import EventSettings
from rolloutdiff.features.naming import kind
from rolloutdiff.stats.series import Series


@dataclass(frozen=True)
class Events:
    events: list[Event]
    set_aside: list[Event]
    notes: list[str]
    phases: list[Phase] = field(default_factory=list)
    example: Example | None = None


def build_events(
    context: Context,
    shifts: Shifts,
    alerts: Sequence[Alert] = (),
    truth_metric: Series | None = None,
) -> Events:
    """`alerts` date the events. `truth_metric` is a truth that is known only step by step."""
    behaviours, unplaced = find_behaviours(context, shifts)
    if not behaviours:
        return Events([], [], [], find_phases(context, []))
    judged = judge_behaviours(context, behaviours, alerts, truth_metric)
    judged.sort(key=lambda each: (-ranking.score(each), each.behaviour.lead))
    settings = context.config.events
    kept = [each for each in judged if _is_kept(each, settings)]
    set_aside = [each for each in judged if not _is_kept(each, settings)]
    notes = []
    if unplaced:
        notes.append(
            f"{unplaced:,} more features changed than fit in the events listed. "
            "They are the weakest; narrow the run with --steps or --where to see them."
        )
    story = choose_story(context, link_successors(context, kept))
    return Events(
        tell(context, story.in_order, story),
        tell(context, set_aside, set_aside=True),
        notes,
        find_phases(context, story.headlines),
        choose_example(context, [*story.headlines, *story.replaced]),
    )


def _is_kept(event: Evidence, settings: EventSettings) -> bool:
    """A rise that the prompts could explain is kept if it is paid for: a hack often arrives with
    a new environment."""
    if event.prompt_mix.verdict != "confounded":
        return event.prompt_mix.verdict == "policy"
    z, effect = event.reward.z or 0.0, event.reward.effect or 0.0
    clear = event.reward.verdict == "rewarded" and z > settings.confounded_reward_z
    new = event.is_feature and event.course.shape == "rise" and event.before < settings.rare_start
    likely = new and (bool(is_likely(z, effect)) or (event.risky and z > ranking.RISKY_Z))
    return event.peak > event.before and (clear or likely)


def tell(
    context: Context,
    judged: Sequence[Evidence],
    story: Story | None = None,
    set_aside: bool = False,
) -> list[Event]:
    """Title, cite and draw behaviours, ranked in the order given. Their text is read at once."""
    chosen = [_choose(context, each) for each in judged]
    context.texts(row for cited, sample in chosen for row in [*(c[0] for c in cited), *sample])
    events, leads = [], {each.behaviour.lead for each in judged}
    for rank, (each, (cited, _)) in enumerate(zip(judged, chosen, strict=True), 1):
        behaviour, course, timed = each.behaviour, each.course, not context.compared
        transient = course.shape == "transient"
        among, within = context.groups_in(each.within), _place(context, each.within)
        values = behaviour.values
        events.append(
            Event(
                id=event_id(behaviour.lead),
                rank=rank,
                title=titles.event_title(context, each)
                + ("" if within is None else f" in {within.column} = {within.value}"),
                kind="feature" if each.is_feature else "measure",
                severity="info" if set_aside else ranking.severity(each, context.config.events),
                shape=course.shape,
                before=each.before,
                peak=each.peak,
                after=each.after,
                p_value=figure(behaviour.p_value),
                onset_step=context.step_number(course.onset),
                end_step=context.step_number(course.end - 1) if transient else None,
                onset_range=context.dates(course.onset_range[0], course.onset_range[1] + 1),
                peak_steps=context.dates(*course.peak),
                after_steps=context.dates(course.last, context.groups.steps),
                p_at_floor=behaviour.p_value * (context.config.screen.permutations + 1) < 1.5,
                alert_step=each.alert_step,
                warning_step=each.warning_step,
                replicated=each.replicated,
                gamed=each.gamed,
                risky=each.risky,
                collapse=each.collapse,
                score=ranking.score(each),
                top_reward_share=each.top_reward_share,
                reward=each.reward,
                truth=each.truth,
                prompt_mix=each.prompt_mix,
                concentrated_in=each.concentrated_in,
                features=[_described(context, member) for member in behaviour.members],
                citations=citations.cite(context, cited, behaviour.members),
                series=curves.curve(context, behaviour.lead, values, among) if timed else None,
                halves=curves.halves(context, values, among) if timed else None,
                top_reward_series=curves.top_reward_curve(context, behaviour.mask)
                if timed and each.is_feature
                else None,
                headline=story is not None and rank <= len(story.headlines),
                replaces=[event_id(lead) for lead in behaviour.replaces if lead in leads],
                inherits_pay=each.inherits_pay,
                wording=is_wording(context, each),
                origin=each.spread.origin,
                by_environment=each.spread.by_environment,
                within=within,
                lull=_lull(context, each),
            )
        )
    return events


def _lull(context: Context, judged: Evidence) -> Stage | None:
    window = judged.course.lull
    if window is None or (dates := context.dates(*window)) is None:
        return None
    series = context.series(judged.behaviour.values, context.groups_in(judged.within))
    return Stage(*dates, figure(series.level(*window)))


def _described(context: Context, member: Member) -> Member:
    if kind(member.name) not in ("says", "conduct", "family"):
        return member
    return replace(member, title=context.run.describe(member.name))


def _place(context: Context, environment: int | None) -> Place | None:
    known = context.environments
    if known is None or environment is None:
        return None
    return Place(known.column, known.values[environment])


def event_id(lead: str) -> str:
    return "e_" + hashlib.sha256(lead.encode(errors="replace")).hexdigest()[:8]


def _choose(context: Context, judged: Evidence) -> tuple[list[citations.Choice], list[int]]:
    behaviour, course = judged.behaviour, judged.course
    among = context.groups_in(judged.within)[context.groups.of_rollout]
    before, peak = context.during(0, course.onset) & among, context.during(*course.peak) & among
    if behaviour.measure is not None:
        return citations.choose_for_measure(context, behaviour.measure, before, peak), []
    typical = peak if course.sign > 0 else before
    spreading = context.during(course.onset, course.end)
    cited = citations.choose(context, behaviour.mask, typical, spreading)
    return cited, titles.sample_rows(context, behaviour.members, titles.periods_of(context, judged))
