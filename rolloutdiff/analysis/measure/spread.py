"""A behaviour in each environment: where it began, where it went, and where it is rewarded."""

from __future__ import annotations

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.core.periods import Periods
from rolloutdiff.analysis.measure.reward import MIN_CLUSTERS, judge_reward
from rolloutdiff.analysis.results import InEnvironment, Place
from rolloutdiff.stats.arrays import Bools, Floats, figure, known, shares_of
from rolloutdiff.stats.series import Series
from rolloutdiff.stats.trend import Trend, dispersion_of, find_trend, split_gains

#: The z² that the best split of an unchanged series exceeds, in a given direction, about once in
#: twenty times. Two periods have only one split. 2 ln E is added for E environments.
SPLIT_Z2, ONE_SPLIT_Z2 = 7.0, 2.7
#: The origin had moved further than the other environments, before they followed, with this z.
AHEAD_Z = 2.5


def place_of(periods: Periods, environment: int | None) -> Place | None:
    named = periods.environments
    return (
        Place(named.column, named.values[environment])
        if named and environment is not None
        else None
    )


def spread_of(
    data: RunData, values: Floats | Bools, mask: Bools, trend: Trend | None
) -> tuple[list[InEnvironment], Place | None]:
    """Each environment, those that changed first, and the one where the change began.

    `values` are a feature's or a measure's, and `mask` the rollouts with it. With no `trend`, as
    for a behaviour that did not change, each environment gets its level and its reward.
    """
    periods, named = data.periods, data.periods.environments
    if named is None:
        return [], None
    shares, steps = shares_of(values), len(periods)
    every = {at: periods.series(shares, periods.groups_in(at)) for at in range(len(named.values))}
    # A measure, such as a component of the reward, may be unknown in a whole environment.
    series = {at: each for at, each in every.items() if each.groups.any()}
    trends: dict[int, Trend] = {}
    for at, each in series.items() if trend else ():
        showing = periods.groups.prompt[periods.groups_in(at) & (periods.groups.total(mask) > 0)]
        if trend and len(np.unique(showing)) >= MIN_CLUSTERS:
            bar = (SPLIT_Z2 if steps > 2 else ONE_SPLIT_Z2) + 2 * np.log(len(series))
            whole, floor = periods.series(shares), periods.floor_of(values)
            if own := _own_trend(each, whole, trend, floor, bar):
                trends[at] = own

    def described(at: int) -> InEnvironment:
        among, rows, own = periods.groups_in(at), periods.rollouts_in(at), trends.get(at)
        levels, before, after = periods.series(values, among), (0, steps), (0, steps)
        if own is not None:
            before, after = own.baseline, own.peak if own.shape == "transient" else own.last
        elif trend is not None:
            before, after = trend.baseline, (trend.settled, trend.end)
        components = data.rewards.components
        return InEnvironment(
            column=named.column,
            value=named.values[at],
            share=figure(rows.mean()),
            changed=own is not None,
            before=known(levels.level(*before)),
            after=known(levels.level(*after)),
            onset_step=None if own is None else periods.date(own.onset),
            reward=judge_reward(data, mask, rows),
            after_steps=periods.dates(*after),
            after_prompts=len(
                np.unique(periods.groups.prompt[among & periods.groups_during(after)])
            ),
            not_scored_by=[name for name, part in components.items() if not part.known[rows].any()],
        )

    order = sorted(
        series,
        key=lambda at: (trends[at].onset if at in trends else steps, -series[at].groups.sum()),
    )
    is_ahead = bool(trends) and _is_ahead(periods, shares, order[0], trends)
    return [described(at) for at in order], place_of(periods, order[0] if is_ahead else None)


def _own_trend(
    series: Series, whole: Series, trend: Trend, floor: float, bar: float
) -> Trend | None:
    """The trend in one environment, if it clearly went the way that the behaviour did."""
    arrival, end = int(np.flatnonzero(series.groups)[0]), trend.end
    dispersion = dispersion_of(series, floor)
    if arrival >= trend.onset:
        # A new environment has no baseline of its own, and is set against the run's.
        early = np.arange(len(series)) < trend.onset
        pairs = zip(vars(whole).values(), vars(series).values(), strict=True)
        series = Series(*(np.where(early, run, own) for run, own in pairs))
    sums, counts = (np.r_[0, np.cumsum(each[:end])] for each in (series.total, series.groups))
    same_way = trend.sign * (sums[-1] * counts - sums * counts[-1]) > 0
    gains = split_gains(series, 0, end) * same_way
    split = max(int(gains.argmax()), arrival)
    if gains.max() <= bar * dispersion or split >= end:
        return None
    own = find_trend(series, (split, end), floor)
    is_alike = own.sign == trend.sign and (own.shape == "transient") == (trend.shape == "transient")
    if is_alike and own.onset >= arrival:
        return own
    return Trend(
        trend.shape,
        trend.sign,
        split,
        (split, split),
        split,
        end,
        (split, end),
        (split, len(series)),
    )


def _is_ahead(
    periods: Periods, shares: Floats | Bools, first: int, trends: dict[int, Trend]
) -> bool:
    """Whether the earliest environment surely moved before the others did.

    It is set against each that followed, up to its onset, and against the rest together. An earlier
    onset alone would not do: a change is dated later where there are fewer prompts.
    """
    of_group, own = periods.environment, trends[first]
    assert of_group is not None
    rivals = [(of_group == at, other.onset) for at, other in trends.items() if at != first]
    rivals.append((~np.isin(of_group, list(trends)), own.end))
    series = periods.series(shares, of_group == first)
    for among, until in rivals:
        if until <= own.onset:
            return False
        rival, windows = periods.series(shares, among), (own.baseline, (own.onset, until))
        # One that came with a new environment was clear against the run before it.
        if rival.groups[own.onset : until].any() and series.groups[: own.onset].any():
            (moved, error), (followed, other) = (each.change(*windows) for each in (series, rival))
            if not own.sign * (moved - followed) > AHEAD_Z * np.hypot(error, other):
                return False
    # With nothing else running meanwhile, "began there" would say nothing.
    return bool(periods.series(shares, of_group != first).groups[: own.end].any())
