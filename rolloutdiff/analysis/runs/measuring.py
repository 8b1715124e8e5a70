"""One behaviour in one run, as a cell of the table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.measure.behaviour import Behaviour
from rolloutdiff.analysis.measure.measurement import measure
from rolloutdiff.analysis.results import Member
from rolloutdiff.analysis.runs.results import InRun, direction
from rolloutdiff.analysis.screen.screening import is_sizeable, screen_alone
from rolloutdiff.analysis.verdict.records import series_of
from rolloutdiff.features.naming import is_feature
from rolloutdiff.stats.arrays import figure, known

#: The members of a family that are named for each run.
COMMONEST = 3
#: A run has learned a member if it rose by this share of the rollouts, and another run has not if
#: it ends this many times as rare there.
LEARNED, RARER = 0.03, 3.0


def cell_of(
    name: str, data: RunData, features: list[str], level: float, is_family: bool = False
) -> InRun:
    """Of any of the features, or of one measure, in the run with this name.

    It has changed if its p-value is at most `level` and the change is of practical size. One that
    the run's own scan found has passed a harder test, so its `level` is 1.
    """
    if not (is_feature(features[0]) or features[0] in data.measures):
        return InRun(name)
    behaviour, periods, test = Behaviour.named(data, features), data.periods, None
    if len(periods) >= data.config.screen.min_steps:
        test = screen_alone(data, features[0], behaviour.values)
        if (
            test.z
            and test.p_value <= level
            and (level == 1 or is_sizeable(data, behaviour.values, test))
        ):
            behaviour = replace(behaviour, change=test)
    found = measure(data, behaviour)
    mix = found.prompt_mix.verdict if found.prompt_mix else None
    ends = [periods.during(level.window) for level in (found.before, found.after)]
    members = []
    for each in features * is_family:
        early, late = (end[data.run.index.carriers(each)].sum() / max(end.sum(), 1) for end in ends)
        members.append(Member(each, figure(early), figure(late)))
    members.sort(key=lambda member: (-(member.after or 0), member.name))
    return InRun(
        name,
        changed=None if test is None or mix == "confounded" else mix == "policy",
        before=known(found.before.value) if len(periods) > 1 else None,
        after=known(found.after.value),
        onset_step=periods.date(found.trend.onset) if found.trend else None,
        shape=found.trend.shape if found.trend else None,
        peak=known(found.peak.value) if found.trend else None,
        after_ci=found.after.ci,
        change_ci=found.change_ci,
        p_value=figure(test.p_value) if test else None,
        prompts_explain=mix not in (None, "policy"),
        reward=found.reward if behaviour.is_feature else None,
        commonest=[member.name for member in members[:COMMONEST] if member.after],
        members=members,
        series=series_of(data, found),
    )


def with_other_forms(cells: Sequence[InRun]) -> list[InRun]:
    """Sets each run's members of a family against those of the first run in which it rose."""
    first = next((cell for cell in cells if direction(cell) > 0 and cell.members), None)
    if first is None:
        return list(cells)

    def only_in(one: InRun, other: InRun) -> list[Member]:
        ends = {member.name: member.after or 0 for member in other.members}
        return [
            each
            for each in one.members
            if (each.after or 0) >= max((each.before or 0) + LEARNED, RARER * ends[each.name])
        ][:COMMONEST]

    def against_first(cell: InRun) -> InRun:
        own = {member.name: member for member in cell.members}
        lacks = [own[member.name] for member in only_in(first, cell)]
        return replace(cell, lacks=lacks, instead=only_in(cell, first) if lacks else [])

    return [against_first(cell) if direction(cell) > 0 else cell for cell in cells]
