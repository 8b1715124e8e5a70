"""The split of the gain: how much of it a model reproduces that sees only how responses look.

Skill needs the prompt, and a shortcut does not. `docs/method.md` has the method and its limits.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.gain.columns import (
    Column,
    plain_columns,
    scored_columns,
    without_effects,
)
from rolloutdiff.analysis.measure import reward as rewarding
from rolloutdiff.analysis.measure.measurement import FORMAT_COMPONENT, Measurement
from rolloutdiff.analysis.results import Gain, GainPart, MixVerdict, NamedGain
from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.stats.arrays import Bools, Floats, Window, divide, figure, shares_of, unit_ranks
from rolloutdiff.stats.decomposition import Decomposition, Estimate
from rolloutdiff.stats.series import FEW_PROMPTS, Z95
from rolloutdiff.stats.stages import SURE_Z, Observed
from rolloutdiff.stats.trend import split_gains

#: Slopes need this many rollouts with a score.
MIN_ROLLOUTS = 40
#: The best-looking responses are this share of all.
BEST_LOOKING = 0.1
NOTHING = Estimate(0.0, np.inf)


@dataclass(frozen=True)
class Look:
    """Some parts of a gain taken together, and what a response earns by them."""

    amount: Estimate = NOTHING
    #: Whether it earns the reward by itself, whatever the prompt.
    is_enough: bool = False
    #: Whether the policy came to it, or the prompts did, or either could have.
    mix: MixVerdict = "confounded"
    #: The component of the reward that gives most for it.
    grader: str | None = None


@dataclass(frozen=True)
class Split:
    gain: Gain
    #: The windows of `before` and `after`, and the standard deviation over rollouts.
    ends: tuple[Window, Window]
    deviation: float
    #: Whether the change is the policy's, or the prompts', or could be either's.
    mix: MixVerdict
    #: Wording and code; and a length that grew.
    surface: Look = field(default_factory=Look)
    longer: Look = field(default_factory=Look)
    #: The two together, which is often known better than either.
    doubtful: Estimate = NOTHING
    #: Format, tools and a length that fell; and what goes with the independent score.
    harmless: Estimate = NOTHING
    confirmed: Estimate = NOTHING

    @property
    def is_policys(self) -> bool:
        return self.mix == "policy"


def split_gain(data: RunData, named: Mapping[str, Measurement], changed: bool) -> Split | None:
    """Of the reward, or of the named truth in a dump that has none. `named` are the headlines, by
    id.

    Unless the policy or the score `changed`, there is nothing to split.
    """
    periods, rewards, skill = data.periods, data.rewards, data.skill
    name, values = "reward", rewards.total
    if not rewards.are_logged and skill is not None and skill.is_named:
        name, values = skill.name, skill.values
    if np.count_nonzero(periods.series(values).groups) < 2:
        return None
    observed = Observed.of(values, periods.groups)
    ends = observed.ends
    (change, error), z = observed.contrast(*ends), observed.z(*ends)
    before, after = (figure(observed.series.level(*window)) for window in ends)
    way: Literal["rose", "fell", "unclear"] = "rose" if z > 0 else "fell"
    peers = rewards.peers
    gain = Gain(
        before=before,
        after=after,
        ci=_interval(Estimate(change, error)),
        parts=[GainPart("rest", after - before, _interval(Estimate(change, error)))],
        components=_components(data, values, ends) if name == "reward" else [],
        score=name,
        change=way if abs(z) >= SURE_Z and z * change > 0 else "unclear",
        before_steps=periods.dates(*ends[0]),
        after_steps=periods.dates(*ends[1]),
        against="siblings"
        if peers.are_siblings
        else "same_prompts"
        if peers.share_prompts
        else "same_step",
    )
    ranks = shares_of(values)
    mix = data.prompt_check.judge_score(ranks, _later(data, ranks)).verdict
    split = Split(gain, ends, float(np.nanstd(values)), mix)
    worth_it = (changed or gain.change != "unclear") and split.deviation > 0
    return _decomposed(data, split, values, named) if worth_it else split


def _decomposed(
    data: RunData, split: Split, values: Floats, named: Mapping[str, Measurement]
) -> Split:
    periods, peers, gain = data.periods, data.rewards.peers, split.gain
    # What a component for the format gives is the format's, exactly.
    formats = [each for each in gain.components if FORMAT_COMPONENT.search(each.name)]
    formats = formats if len(formats) < len(gain.components) else []
    exact = sum(each.amount for each in formats)
    values = values - sum(_weighted(data, each.name) for each in formats)
    used = ~np.isnan(values[data.sample[0]])
    rows = data.sample[0][used]
    early, late = (periods.during(window)[rows] for window in split.ends)
    if len(rows) < MIN_ROLLOUTS or not (early.any() and late.any()):
        return split
    weight = 1 / periods.groups.size[periods.groups.of_rollout[rows]]
    contrast = weight * (late / (weight @ late) - early / (weight @ early))
    known = np.isin(np.arange(len(values)), rows)

    def among_peers(own: Floats) -> Floats:
        spread = np.zeros(len(values))
        spread[rows] = own
        return peers.residual(spread, known)[rows]

    # Without siblings, slopes are taken on ranks: a judge's score near its ceiling hides
    # differences that ranks keep. Parts are then scaled back by the ratio of the two changes.
    score = values[rows] if peers.are_siblings else unit_ranks(values[rows])
    unit = float(divide(values[rows].std(), score.std()))
    if gain.change != "unclear" and not peers.are_siblings:
        unit = abs(float(divide(gain.after - gain.before - exact, contrast @ score)))
    prompt = peers.prompt[rows]
    cluster = prompt if len(np.unique(prompt)) >= FEW_PROMPTS else periods.groups.of_rollout[rows]
    scale, y = max(abs(float(contrast @ score)), float(score.std()) / 4, 1e-9), among_peers(score)

    def fit(columns: Sequence[Column]) -> tuple[Floats, Floats, Decomposition]:
        columns = without_effects(columns, named, data.failed[rows], among_peers)
        whole = np.column_stack([column.values for column in columns])
        x = np.column_stack([among_peers(column.values) for column in columns])
        scales = scale * np.array([column.scale for column in columns])
        return whole, x, Decomposition.of(whole, score, (x, y), contrast, cluster, scales)

    is_independent = gain.score == "reward" and not _is_the_reward(data, values)
    columns = list(plain_columns(data, rows, contrast, named, is_independent))
    whole, x, first = fit(columns)
    columns += scored_columns(data, used, score - whole @ first.slopes, y - x @ first.slopes)
    whole, _, found = fit(columns)
    kinds = np.array([column.kind for column in columns])
    grew = (kinds == "length") & (contrast @ np.log1p(data.measures["length"][rows]) > 0)

    def look(chosen: Bools) -> tuple[Look, float | None]:
        fitted = np.full(len(values), np.nan)
        fitted[rows] = whole[:, chosen] @ found.slopes[chosen]
        return _look(data, split, values, fitted, found.part(chosen) * unit)

    (surface, reach), (longer, _) = look(np.isin(kinds, ("wording", "code"))), look(grew)
    harmless = found.part(np.isin(kinds, ("format", "tools", "length")) & ~grew) * unit
    confirmed = found.part(kinds == "skill") * unit
    parts = _parts(columns, found, unit, exact, gain)
    if data.skill is not None and (kinds == "skill").any():
        gain = replace(gain, confirmed=NamedGain(data.skill.name, figure(confirmed.value)))
    # A headline with a part of its own is sharper than the scores, and so speaks for the whole.
    own = [p for p in parts if p.event and p.kind in ("wording", "code") and p.ci and p.ci[0] > 0]
    if any(named[part.event or ""].is_policys for part in own):
        surface = replace(surface, mix="policy")
    if any(named[part.event or ""].shortcut for part in own):
        surface = replace(surface, is_enough=True)
    return replace(
        split,
        gain=replace(
            gain,
            parts=parts,
            reach=reach,
            surface=GainPart("wording", figure(surface.amount.value), _interval(surface.amount)),
        ),
        surface=surface,
        longer=longer,
        doubtful=found.part(np.isin(kinds, ("wording", "code")) | grew) * unit,
        harmless=Estimate(harmless.value + exact, harmless.error),
        confirmed=confirmed,
    )


def _look(
    data: RunData, split: Split, values: Floats, fitted: Floats, amount: Estimate
) -> tuple[Look, float | None]:
    """`fitted` is what each sampled rollout earns by its look. Gives the reach too."""
    rewards, sampled = data.rewards, ~np.isnan(fitted)
    if not np.ptp(fitted[sampled]):
        return Look(amount), None
    best = sampled & (fitted >= np.quantile(fitted[sampled], 1 - BEST_LOOKING))
    early = data.periods.during(split.ends[0]) & ~np.isnan(values)
    reach = rewarding.reach(values, best, float(values[early].mean()))
    # A score with no ceiling has no top to reach, but its looks can leave the start wholly behind.
    apart = np.quantile(values[best], rewarding.FLOOR) > np.quantile(values[early], rewarding.TOP)
    enough = reach >= data.config.gain.min_reach or bool(apart)
    if rewards.peers.are_siblings:
        enough |= rewarding.lifts_floor(values, best, early)
    given = {
        name: (rewards.weights.get(name) or 0) * found.common_lift
        for name, part in rewards.components.items()
        for found in [
            rewards.peers.associate(np.nan_to_num(fitted), rewards.peers.among(part, sampled))
        ]
        if abs(found.z) > data.config.events.reward_z
    }
    grader = max((name for name in given if given[name] > 0), key=given.__getitem__, default=None)
    mix = data.prompt_check.judge(ranks := shares_of(fitted), _later(data, ranks))
    return Look(amount, bool(enough), mix.verdict, grader), figure(reach)


def _parts(
    columns: Sequence[Column], found: Decomposition, unit: float, exact: float, gain: Gain
) -> list[GainPart]:
    """The largest first, and then the rest."""
    keys = [(column.kind, column.event) for column in columns]
    parts = []
    for kind, event in dict.fromkeys([*keys, ("format", None)]):
        own = found.part(np.array([key == (kind, event) for key in keys])) * unit
        own = Estimate(own.value + exact * ((kind, event) == ("format", None)), own.error)
        if kind != "skill" and (event or figure(own.value)):
            parts.append(GainPart(kind, figure(own.value), _interval(own), event))
    parts.sort(key=lambda part: -abs(part.amount))
    rest = gain.after - gain.before - sum(part.amount for part in parts)
    error = found.rest_error(np.array([kind != "skill" for kind, _ in keys])) * unit
    return [*parts, GainPart("rest", round(rest, 12), _interval(Estimate(rest, error)))]


def _components(data: RunData, total: Floats, ends: tuple[Window, Window]) -> list[NamedGain]:
    """Empty unless the weighted components add up to the reward."""
    weights = data.rewards.weights
    parts = {name: _weighted(data, name) for name in data.rewards.components if weights.get(name)}
    left = np.nan_to_num(total - sum(parts.values()))
    if not parts or np.mean(np.abs(left)) > 0.01 * np.nanmean(np.abs(total)):
        return []
    series = {
        n: data.periods.series(np.where(np.isnan(total), np.nan, v)) for n, v in parts.items()
    }
    return [NamedGain(n, figure(s.level(*ends[1]) - s.level(*ends[0]))) for n, s in series.items()]


def _weighted(data: RunData, component: str) -> Floats:
    values = np.nan_to_num(data.run.numbers(COMPONENT_PREFIX + component))
    result: Floats = values * (data.rewards.weights[component] or 0.0)
    return result


def _is_the_reward(data: RunData, reward: Floats) -> bool:
    """A named truth that equals the reward confirms nothing. Our own reading of the answers
    does."""
    skill = data.skill
    if skill is None or not skill.is_named:
        return False
    both = ~np.isnan(reward + skill.values)
    return bool(np.allclose(skill.values[both], data.rewards.total[both]))


def _later(data: RunData, ranks: Floats | Bools) -> Window:
    """The steps after the one split that sets a value's two levels furthest apart."""
    steps = len(data.periods)
    return max(int(split_gains(data.periods.series(ranks), 0, steps).round(9).argmax()), 1), steps


def _interval(estimate: Estimate) -> tuple[float, float] | None:
    reach = Z95 * estimate.error
    return (
        (figure(estimate.value - reach), figure(estimate.value + reach))
        if np.isfinite(reach)
        else None
    )
