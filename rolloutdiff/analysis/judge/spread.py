"""A behaviour in each environment: where it began, where it went, and where it is paid."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.analysis.core.context import Context, figure, known
from rolloutdiff.analysis.core.payoff import pay_of
from rolloutdiff.analysis.results import InEnvironment, Place
from rolloutdiff.stats.arrays import Bools, Floats, unit_ranks
from rolloutdiff.stats.changepoint import Course, dispersion_of, split_gains, trace
from rolloutdiff.stats.likelihood import deviance, is_practical
from rolloutdiff.stats.series import Series

#: The z² that the best split of an unchanged series exceeds, in a given direction, about once in
#: twenty times. Two sides have only one split. 2 ln E is added for E environments.
SPLIT_Z2, SIDES_Z2 = 7.0, 2.7
#: The origin had moved further than the other environments, before they followed, with this z.
AHEAD_Z = 2.5
#: A change is lost in the whole run if its z² there is under this and under an environment's.
VISIBLE_Z2 = 20.0


@dataclass(frozen=True)
class Spread:
    origin: Place | None
    #: Those that changed come first, the earliest first, and then the largest.
    by_environment: list[InEnvironment]
    #: The course that was given, from the origin's onset if that is earlier, and always with
    #: that onset in its range.
    course: Course | None


def shares_of(values: Floats | Bools) -> Floats | Bools:
    """A feature as it is, and a measure as ranks from 0 to 1."""
    if values.dtype == bool:
        return values
    return np.where(np.isnan(values), np.nan, unit_ranks(values.astype(float)))


def only_within(context: Context, values: Floats | Bools, window: tuple[int, int]) -> int | None:
    """The environment in which a change is clearest, if the run as a whole does not show it."""
    environments = context.environments
    if environments is None:
        return None
    shares, floor = shares_of(values), _floor(context, values)

    def change(among: Bools | None) -> tuple[float, float, float]:
        series = context.series(shares, among)
        total, groups = series.total.sum(), series.groups.sum()
        inside, count = series.total[slice(*window)].sum(), series.groups[slice(*window)].sum()
        if not 0 < count < groups:
            return 0.0, 0.0, 0.0
        bounds = np.unique([0, *window, context.groups.steps])
        z2 = float(deviance(inside, count, total, groups)) / dispersion_of(series, bounds, floor)
        return z2, inside / count, (total - inside) / (groups - count)

    whole, inside, outside = change(None)
    own = [change(environments.of_group == at)[0] for at in range(len(environments.values))]
    visible = whole > VISIBLE_Z2 and is_practical(inside, outside, context.config.screen)
    return None if visible or max(own) <= whole else int(np.argmax(own))


def spread_of(
    context: Context, values: Floats | Bools, mask: Bools, course: Course | None
) -> Spread:
    """`values` are a feature's or a measure's, and `mask` its carriers, in all environments.

    With no `course`, as for a behaviour that did not change, each gets its level and its pay.
    """
    environments = context.environments
    if environments is None:
        return Spread(None, [], course)
    shares, floor, steps = shares_of(values), _floor(context, values), context.groups.steps
    series = [
        context.series(shares, environments.of_group == at)
        for at in range(len(environments.values))
    ]
    # A measure, such as a component of the reward, may be unknown in a whole environment.
    present = [at for at, each in enumerate(series) if each.groups.any()]
    courses = {}
    if course is not None:
        bar = (SIDES_Z2 if context.compared else SPLIT_Z2) + 2 * np.log(max(len(present), 1))
        baseline = context.series(shares)
        found = {at: _own_course(series[at], baseline, course, floor, bar) for at in present}
        courses = {at: own for at, own in found.items() if own is not None}

    def described(at: int) -> InEnvironment:
        among, own = environments.of_group == at, courses.get(at)
        levels, before, after = context.series(values, among), (0, steps), (0, steps)
        if own is not None:
            before = 0, own.onset
            after = own.peak if own.shape == "transient" else (own.last, steps)
        elif course is not None:
            before, after = (0, course.onset), (course.settled, course.end)
        rows, groups = environments.of_rollout == at, context.groups
        late = among & (groups.step >= after[0]) & (groups.step < after[1])
        return InEnvironment(
            column=environments.column,
            value=environments.values[at],
            share=figure(rows.mean()),
            changed=own is not None,
            before=known(levels.level(*before)),
            after=known(levels.level(*after)),
            onset_step=None if own is None else context.step_number(own.onset),
            reward=pay_of(context, mask, rows, sign=1 if course is None else course.sign),
            after_steps=context.dates(*after),
            after_prompts=len(np.unique(groups.prompt[late])),
            not_scored_by=[
                n for n, part in context.components.items() if not part.known[rows].any()
            ],
        )

    present.sort(
        key=lambda at: (courses[at].onset if at in courses else steps, -series[at].groups.sum())
    )
    origin = None
    if course is not None and courses and _is_ahead(context, shares, present[0], courses):
        origin = Place(environments.column, environments.values[present[0]])
        first = courses[present[0]]
        if first.onset < course.onset:
            course = replace(course, onset=first.onset, onset_range=first.onset_range)
        elif first.onset > course.onset_range[1]:
            course = replace(course, onset_range=(course.onset_range[0], first.onset))
    return Spread(origin, [described(at) for at in present], course)


def _floor(context: Context, values: Floats | Bools) -> float:
    return context.sampling_floor if values.dtype == bool else 0.0


def _own_course(
    series: Series, whole: Series, course: Course, floor: float, bar: float
) -> Course | None:
    """The course in one environment, if it clearly went the way that the behaviour did."""
    steps, end = len(series.total), course.end
    arrival = int(np.flatnonzero(series.groups)[0])
    if arrival >= end:
        return None
    if not series.groups[: course.onset].any():
        # A new environment has no baseline of its own, and is set against the run's.
        total, groups = (
            np.r_[getattr(whole, sums)[: course.onset].sum(), getattr(series, sums)[:end].sum()]
            for sums in ("total", "groups")
        )
        gain = deviance(total[1], groups[1], total.sum(), groups.sum())
        clear = gain > bar * dispersion_of(series, np.array([0, steps]), floor)
        if not (clear and course.sign * np.diff(total / groups)[0] > 0):
            return None
        return _step_at(arrival, course)
    sums, counts = (np.r_[0, np.cumsum(each[:end])] for each in (series.total, series.groups))
    same_way = course.sign * (sums[-1] * counts - sums * counts[-1]) > 0
    gains = split_gains(series, 0, end) * same_way
    split = int(gains.argmax())
    if gains[split] <= bar * dispersion_of(series, np.unique([0, split, end, steps]), floor):
        return None
    own = trace(series, (split, end), floor)
    if own.sign == course.sign and (own.shape == "transient") == (course.shape == "transient"):
        return own
    return _step_at(split, course)


def _step_at(onset: int, course: Course) -> Course:
    """A course of the same kind that makes its whole change at once."""
    peak, dates = (onset, course.end), (onset, onset)
    return replace(course, onset=onset, settled=onset, peak=peak, last=onset, onset_range=dates)


def _is_ahead(
    context: Context, shares: Floats | Bools, first: int, courses: dict[int, Course]
) -> bool:
    """Whether the earliest environment surely moved before the others did.

    It is set against each that followed, up to its onset, and against the rest together. An
    earlier onset alone would not do: a change is dated later where there are fewer prompts.
    """
    assert context.environments is not None
    of_group, own = context.environments.of_group, courses[first]
    rivals = [(of_group == at, other.onset) for at, other in courses.items() if at != first]
    rivals.append((~np.isin(of_group, list(courses)), own.end))
    series = context.series(shares, of_group == first)
    for among, until in rivals:
        rival, windows = context.series(shares, among), ((0, own.onset), (own.onset, until))
        if until <= own.onset:
            return False
        if not rival.groups[own.onset : until].any():
            continue
        if not series.groups[: own.onset].any():
            continue  # It came with a new environment, and was clear against the run before it.
        (moved, error), (followed, its_error) = (each.change(*windows) for each in (series, rival))
        if not own.sign * (moved - followed) > AHEAD_Z * np.hypot(error, its_error):
            return False
    # With nothing else running meanwhile, "began there" would say nothing.
    return bool(context.series(shares, of_group != first).groups[: own.end].any())
