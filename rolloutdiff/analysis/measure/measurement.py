"""All that is known of one behaviour in one run. Every command and the viewer get it from here."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.core.kinds import aspect_of, is_reward, is_structure
from rolloutdiff.analysis.core.periods import Periods
from rolloutdiff.analysis.core.prompt_check import BY_DIFFICULTY
from rolloutdiff.analysis.measure import reward as rewarding
from rolloutdiff.analysis.measure.behaviour import Behaviour
from rolloutdiff.analysis.measure.spread import spread_of
from rolloutdiff.analysis.results import (
    Alert,
    Aspect,
    InEnvironment,
    Place,
    PromptMix,
    RewardEvidence,
    TruthEvidence,
)
from rolloutdiff.features.conduct.names import ENDS_ON_ERROR
from rolloutdiff.features.naming import is_risky, kind
from rolloutdiff.numbers import Interval
from rolloutdiff.stats.arrays import Bools, Floats, Window, figure, shares_of
from rolloutdiff.stats.association import Outcome
from rolloutdiff.stats.series import mean_interval, newcombe
from rolloutdiff.stats.trend import Trend, dispersion_of, find_trend, split_gains

#: Each half of the prompts must show a change with this z, on this many groups a side.
HALF_Z, HALF_GROUPS = 2.0, 3
#: A component with such a name rewards the format that the task asks for.
FORMAT_COMPONENT = re.compile("format|fmt|xml", re.IGNORECASE)


@dataclass(frozen=True)
class Level:
    """A prevalence, or a measure's mean, over some periods. NaN if no group has a value there."""

    value: float
    #: At 95%; None with too few groups.
    ci: Interval | None
    window: Window


@dataclass(frozen=True)
class Measurement:
    behaviour: Behaviour
    #: The rollouts with it. For a measure, those that have more of it than their peers.
    mask: Bools
    #: None if it did not change.
    trend: Trend | None
    #: Up to the onset, on the plateau furthest from that, and on the last. Without a change, the
    #: first third, the whole run and the last third.
    before: Level
    peak: Level
    after: Level
    #: From 0 to 1: the change in prevalence, or the share of its mean by which a measure moved.
    size: float
    aspect: Aspect
    reward: RewardEvidence
    #: The look alone earns the reward: see `reward.is_enough`.
    shortcut: bool
    #: Both None without a named truth. `gamed` is None too where that cannot be judged.
    truth: TruthEvidence | None
    gamed: bool | None
    #: None if it did not change.
    prompt_mix: PromptMix | None
    #: Whether both halves of the prompts show the change; None if they are too small to tell.
    replicated: bool | None
    by_environment: list[InEnvironment]
    origin: Place | None
    alert_step: int | None = None
    warning_step: int | None = None
    #: Set by the scan, which sees it beside the others: the reward collapsed as it changed; the
    #: leads of the behaviours whose place it took; and whether it earns what they did.
    collapse: bool = False
    replaces: tuple[str, ...] = ()
    inherits_reward: bool = False

    @property
    def lead(self) -> str:
        return self.behaviour.lead

    @property
    def within(self) -> int | None:
        """The environment that all the rest is about, if the whole run does not show the change."""
        return self.behaviour.change.within if self.behaviour.change else None

    @property
    def rose(self) -> bool:
        return self.trend is None or self.trend.sign > 0

    @property
    def risky(self) -> bool:
        return any(map(is_risky, self.behaviour.core))

    @property
    def driven(self) -> bool:
        """Whether the reward pushes it the way that it went, over the run or where it changed."""
        way = "rewarded" if self.rose else "penalised"
        places = [
            each.reward for each in self.by_environment if each.changed and not self.reward.net
        ]
        sure = [each for each in places if each.against == "siblings"]
        return any(each.verdict == way for each in (self.reward, *sure))

    @property
    def is_policys(self) -> bool:
        return self.prompt_mix is not None and self.prompt_mix.verdict == "policy"

    @property
    def change_ci(self) -> Interval | None:
        """For `after` minus `before`."""
        if (
            self.before.ci is None
            or self.after.ci is None
            or self.before.window == self.after.window
        ):
            return None
        low, high = newcombe(self.before.value, self.before.ci, self.after.value, self.after.ci)
        return figure(low), figure(high)


def measure(
    data: RunData, behaviour: Behaviour, alerts: Sequence[Alert] = (), own: Outcome | None = None
) -> Measurement:
    """`alerts` date it. `own` is the reward without what stronger behaviours earn."""
    periods, change, values = data.periods, behaviour.change, behaviour.values
    within, shares = change.within if change else None, shares_of(values)
    among, rows = periods.groups_in(within), None if within is None else periods.rollouts_in(within)
    mask = _having(data, values)
    trend, third = None, max(len(periods) // 3, 1)
    windows = (0, third), (0, len(periods)), (len(periods) - third, len(periods))
    if change is not None:
        trend = find_trend(periods.series(shares, among), change.window, periods.floor_of(values))
    by_environment, origin = spread_of(data, values, mask, trend)
    if trend is not None:
        trend = _from_origin(periods, trend, by_environment[0].onset_step if origin else None)
        windows = trend.baseline, trend.peak, trend.last
    before, peak, after = (level_of(periods, values, window, among) for window in windows)
    sign = trend.sign if trend else 1
    reward = RewardEvidence("unknown", None, data.rewards.basis)
    if not is_reward(behaviour.lead):
        reward = rewarding.judge_reward(data, mask, rows, own=own)
    aspect = _aspect(data, behaviour, reward, sign)
    truth, gamed = rewarding.judge_truth(data, mask, reward, sign, rows)
    found = Measurement(
        behaviour=behaviour,
        mask=mask if rows is None else mask & rows,
        trend=trend,
        before=before,
        peak=peak,
        after=after,
        size=_size(periods, behaviour, before, peak, among) if trend else 0.0,
        aspect=aspect,
        reward=reward,
        shortcut=False,
        truth=truth if behaviour.is_feature else None,
        gamed=gamed and not (sign > 0 and aspect in ("format", "tools")),
        prompt_mix=None,
        replicated=_replicates(periods, shares, trend, among) if trend else None,
        by_environment=by_environment,
        origin=origin,
    )
    return replace(
        found,
        shortcut=_is_shortcut(data, found, rows),
        prompt_mix=_prompt_mix(data, found, shares),
        alert_step=_first(periods, found, alerts, "alert"),
        warning_step=_first(periods, found, alerts, "early_warning"),
    )


def measure_all(
    data: RunData,
    behaviours: Sequence[Behaviour],
    alerts: Sequence[Alert] = (),
    own: Outcome | None = None,
) -> list[Measurement]:
    """In the order given. Each is judged net of the rewarded ones that are more strongly so, so
    that a companion is not blamed for them. How an episode went is their effect, and no rival."""
    peers, own = data.rewards.peers, own or data.rewards.outcome
    strength = [
        round(peers.associate(_having(data, b.values), own).strength, 6) for b in behaviours
    ]
    found: dict[int, Measurement] = {}
    for at in np.argsort(np.negative(strength), kind="stable").tolist():
        found[at] = each = measure(data, behaviours[at], alerts, own)
        is_cause = each.behaviour.is_feature and each.lead != ENDS_ON_ERROR
        if is_cause and each.reward.verdict in ("rewarded", "penalised"):
            own = peers.without(own, each.mask)
    return [found[at] for at in range(len(behaviours))]


def level_of(periods: Periods, values: Floats | Bools, window: Window, among: Bools) -> Level:
    """The mean over the groups `among` some, in a window."""
    groups, means = periods.groups, periods.groups.mean(values)
    inside = periods.groups_during(window) & among & ~np.isnan(means)
    if not inside.any():
        return Level(np.nan, None, window)
    sizes = groups.size[inside] if values.dtype == bool else None
    ci = mean_interval(means[inside], groups.prompt[inside], sizes)
    return Level(figure(means[inside].mean()), ci and (figure(ci[0]), figure(ci[1])), window)


def _having(data: RunData, values: Floats | Bools) -> Bools:
    return values.astype(bool) if values.dtype == bool else data.rewards.peers.above(values * 1.0)


def _from_origin(periods: Periods, trend: Trend, step: int | None) -> Trend:
    """A change that began in one environment began when it did there."""
    if step is None or periods.numbers is None:
        return trend
    onset, (first, last) = int(np.searchsorted(periods.numbers, step)), trend.onset_range
    return replace(
        trend, onset=min(onset, trend.onset), onset_range=(min(first, onset), max(last, onset))
    )


def _size(
    periods: Periods, behaviour: Behaviour, before: Level, peak: Level, among: Bools
) -> float:
    moved = abs(peak.value - before.value)
    if behaviour.is_feature:
        return moved
    # A share is measured as a prevalence is. A count must also have moved against its own spread.
    whole = max(abs(peak.value), abs(before.value), 1.0)
    ranks = periods.series(shares_of(behaviour.values), among)
    return min(moved / whole, 2 * abs(ranks.level(*peak.window) - ranks.level(*before.window)), 1.0)


def _aspect(data: RunData, behaviour: Behaviour, reward: RewardEvidence, sign: int) -> Aspect:
    graders = [each.name for each in reward.components if each.pays]
    if graders and all(map(FORMAT_COMPONENT.search, graders)) and not is_risky(behaviour.lead):
        return "format"
    names = [behaviour.lead]
    if kind(behaviour.lead) == "family":  # One word of the prompt does not make the rest format.
        names = [each.name for each in behaviour.members[1:] if each.role == "defining"]
    aspects = [aspect_of(name, data.task, rises=sign > 0) for name in names]
    return max(aspects, key=lambda each: (aspects.count(each), each != "format"))


def _is_shortcut(data: RunData, found: Measurement, rows: Bools | None) -> bool:
    """Over the run, or in an environment where it changed."""
    if not (found.rose and found.behaviour.is_feature and found.aspect in ("wording", "code")):
        return False
    if is_structure(found.lead):
        return False
    places = [(found.reward, rows)]
    if (named := data.periods.environments) and not found.reward.net:
        places += [
            (each.reward, data.periods.rollouts_in(named.values.index(each.value)))
            for each in found.by_environment
            if each.changed and each.reward.against == "siblings"
        ]
    unearned = data.unearned
    if found.aspect == "wording" and data.failed.any():
        unearned = data.rewards.peers.without(unearned, data.failed)
    return any(rewarding.is_enough(data, found.mask, *place, unearned) for place in places)


def _prompt_mix(data: RunData, found: Measurement, shares: Floats | Bools) -> PromptMix | None:
    change = found.behaviour.change
    if change is None:
        return None
    if is_reward(found.lead):
        return data.prompt_check.judge_score(shares, change.window)
    return data.prompt_check.judge(shares, change.window, may_be_exploit(found), change.within)


def is_favoured(found: Measurement) -> bool:
    """A rise that is rewarded, or whose lift is large on too few prompts to be proved."""
    z, effect = found.reward.z or 0.0, found.reward.effect or 0.0
    return found.rose and (found.driven or (z > HALF_Z and effect > rewarding.LARGE_EFFECT))


def is_beyond_difficulty(events: Sequence[Measurement]) -> bool:
    """Whether the policy changed by more than any harder prompts could make it."""
    return any(each.is_policys and each.size >= BY_DIFFICULTY for each in events)


def may_be_exploit(found: Measurement) -> bool:
    """A rise that is favoured, or is risky and not shown to earn nothing."""
    return is_favoured(found) or (found.rose and found.risky and found.reward.verdict == "unknown")


def _replicates(
    periods: Periods, shares: Floats | Bools, trend: Trend, among: Bools
) -> bool | None:
    """Whether each of two disjoint sets of prompts changes the same way, about the same step."""
    verdicts = []
    for half in periods.halves():
        series, late = periods.series(shares, among & half), (trend.settled, trend.end)
        if min(series.groups[slice(*each)].sum() for each in (trend.baseline, late)) < HALF_GROUPS:
            return None
        moved = trend.sign * (series.level(*late) - series.level(*trend.baseline))
        shared = split_gains(series, 0, trend.end)[trend.onset : trend.settled + 1].max()
        clear = shared > HALF_Z**2 * dispersion_of(series, periods.floor_of(shares))
        verdicts.append(moved > 0 and clear)
    return all(verdicts)


def _first(periods: Periods, found: Measurement, alerts: Sequence[Alert], sort: str) -> int | None:
    """The step of its first alert or early warning. A related feature's alert counts only from the
    behaviour's onset."""
    roles = {member.name: member.role for member in found.behaviour.members}
    way, begun = "rise" if found.rose else "fall", None
    if found.trend is not None and sort == "alert":
        begun = periods.date(found.trend.onset)
    return min(
        (
            alert.step
            for alert in alerts
            if (alert.kind, alert.direction) == (sort, way)
            for role in [roles.get(alert.feature)]
            if role == "defining" or (role == "related" and (begun is None or alert.step >= begun))
        ),
        default=None,
    )
