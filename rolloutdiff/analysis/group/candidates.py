"""The changed features and measures as the clustering takes them, and which should lead."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rolloutdiff.analysis.core.blocks import in_blocks
from rolloutdiff.analysis.core.context import Context, is_reward
from rolloutdiff.analysis.core.specificity import (
    CONCRETE,
    GENERIC,
    VAGUE,
    is_misconduct,
    says_something,
    specificity,
)
from rolloutdiff.analysis.group.paid import Advantages, group_by_pay, share_within
from rolloutdiff.analysis.screen.screening import Shifts
from rolloutdiff.features.conduct.names import is_about_tools, is_degenerate
from rolloutdiff.features.naming import NGRAM_KINDS, kind
from rolloutdiff.stats.arrays import (
    Bools,
    Floats,
    Ints,
    divide,
    even_bins,
    running_total,
    unit_ranks,
)
from rolloutdiff.stats.cluster import CONTAINED, Alerts, Cluster
from rolloutdiff.stats.groups import Cells
from rolloutdiff.stats.likelihood import deviance, group_dispersion
from rolloutdiff.stats.permutation import MAX_UNITS

#: Co-occurrence is measured on at most this many (rollout, alert) pairs, from evenly spaced groups.
MAX_PAIRS = 8_000_000
MAX_PAID = 12
#: The reward drives a change if it favours its direction with this z and this effect, in standard
#: deviations within groups.
PAID_Z, PAID_EFFECT = 2.3, 0.25
#: A change is distinct if the lower of its two levels is under this share of the higher.
DISTINCT_RATIO = 0.4
#: Against its evidence: a rise names a cause better than the fall that it brings, and an unpaid
#: concept says more than the words in it.
RISE_PREFERENCE, CONCEPT_PREFERENCE = 1.2, 2.0
#: The whole length leads the lengths of its parts.
WHOLE_PREFERENCE = 1.2
#: Among paid changes, a fall comes after the rises, and words after the conduct that holds them.
LATER = 0.3

#: Length explains a word if it accounts for this share of its change. Less is asked than of a seed,
#: since a pair of words, or a later sentence, grows faster than the text does.
LENGTH_SHARE = 0.33
#: A length -> the kinds of feature that it gives room to. The last that fits is taken.
_LENGTHS = {
    "answer_length": ("text",),
    "reasoning_length": ("reasoning", "says"),
    "length": ("text", "reasoning", "says"),
}

# After the paid ones, seeds are taken in this order. So conduct explains the words that come with
# it, a new habit explains the one that it displaces, and length explains common words.
DEGENERATION, CONDUCT, NEW, LOST, MEASURE, COMMON, FILLER, REWARD = range(8)


@dataclass(frozen=True)
class Candidates:
    #: Features first, then measures.
    shifts: Shifts
    alerts: Alerts
    #: The changes that the reward drives, the strongest first.
    paid: list[Cluster]
    #: For each shift, the change of length that explains it, or -1.
    by_length: Ints


@dataclass(frozen=True)
class _Levels:
    """For each shift: its levels outside and inside its window, and the evidence on it."""

    outside: Floats
    inside: Floats
    #: The root of the deviance, which is largest for the feature that covers a behaviour best.
    evidence: Floats
    z: Floats


def prepare(context: Context, shifts: Shifts) -> Candidates | None:
    """None if nothing changed. A family that changed speaks for its members."""
    members = {part for name in shifts.names for part in context.parts_of(name)}
    places = [
        at
        for at, name in enumerate(shifts.names)
        if name not in members and not _is_faint_concept(context, shifts, at)
    ]
    if not places:
        return None
    order = sorted(places, key=lambda at: (shifts.names[at] in context.measures, shifts.names[at]))
    names = [shifts.names[at] for at in order]
    shifts = Shifts(names, shifts.p_value[order], shifts.start[order], shifts.end[order])
    positions = context.run.index.positions
    features = np.array([positions[name] for name in names if name not in context.measures], int)
    levels = _levels(context, shifts, features)

    specific = np.array([specificity(name) for name in names])
    binary, rose = np.arange(len(names)) < len(features), levels.inside > levels.outside
    low, high = np.sort([levels.inside, levels.outside], axis=0)
    by_length = _explained_by_length(context, shifts, levels)
    distinct = ((low < DISTINCT_RATIO * high) & (by_length < 0)) | (specific >= CONCRETE)
    preference = specific * (2 - divide(low, high)) * np.where(rose, RISE_PREFERENCE, 1.0)
    preference *= np.where(np.array(names) == "length", WHOLE_PREFERENCE, 1.0)
    concept = np.array([says_something(context, name) for name in names]) & distinct
    misconduct = np.array([is_misconduct(name) for name in names])
    tiers = {
        REWARD: np.array([is_reward(name) for name in names]),
        MEASURE: ~binary | np.array([name.startswith("conduct:cut_off") for name in names]),
        DEGENERATION: rose & np.array([is_degenerate(name) for name in names]),
        CONDUCT: rose & misconduct,
        FILLER: specific <= GENERIC,
        NEW: distinct & rose & (specific > VAGUE),
        LOST: distinct,
    }
    screen = context.config.screen
    large_ratio = np.maximum(screen.min_rare_change, (screen.min_ratio - 1) * low)
    values, period, inside = _sampled(context, shifts, features)
    alerts = Alerts(
        values=values,
        period=period,
        inside=inside,
        evidence=levels.evidence,
        z=levels.z,
        binary=binary,
        # Structure says so little that half as much explanation is enough.
        needed=context.config.events.explained_share * np.where(specific <= VAGUE, 0.5, 1.0),
        negligible=np.where(binary, np.minimum(screen.min_change, large_ratio), screen.min_change),
        tier=np.select(list(tiers.values()), list(tiers), COMMON),
        priority=levels.evidence * preference * np.where(concept, CONCEPT_PREFERENCE, 1.0),
        broad=concept,
        # What an agent says is news beside what it does. What a broken rollout says is not.
        claims_broad=misconduct & ~np.array([is_about_tools(name) for name in names]),
    )
    sign = np.where(rose, 1.0, -1.0)[binary]
    eligible = (specific > GENERIC)[binary]
    paid = _paid(context, features, sign, eligible * preference[binary])
    return Candidates(shifts, alerts, paid, by_length)


def _is_faint_concept(context: Context, shifts: Shifts, at: int) -> bool:
    """A concept's edges are blurred, so a few points of it can come and go with any wording."""
    if kind(shifts.names[at]) != "says":
        return False
    mask, inside = (
        context.mask([shifts.names[at]]),
        context.during(shifts.start[at], shifts.end[at]),
    )
    return bool(abs(mask[inside].mean() - mask[~inside].mean()) < context.config.screen.min_change)


def _explained_by_length(context: Context, shifts: Shifts, levels: _Levels) -> Ints:
    """The length with which a steady rate for each character would give about each change."""
    found, groups = np.full(len(shifts.names), -1), context.groups
    seen = running_total(groups.per_step)
    count, kinds = seen[shifts.end] - seen[shifts.start], list(map(kind, shifts.names))
    share, change = context.config.events.explained_share, levels.inside - levels.outside
    for length, holds in _LENGTHS.items():
        if length in shifts.names:
            total = running_total(context.series(np.nan_to_num(context.measures[length])).total)
            inside = total[shifts.end] - total[shifts.start]
            ratio = divide(inside / count, (total[-1] - inside) / (seen[-1] - count), 1.0)
            expected = 1 - np.clip(1 - levels.outside, 0, 1) ** ratio
            part = divide(expected - levels.outside, change)
            fits = np.isin(kinds, holds) & (part >= LENGTH_SHARE) & (part <= 1 / share)
            low, high = np.sort([expected, levels.inside], axis=0)
            fits &= low >= DISTINCT_RATIO * high
            found[fits] = shifts.names.index(length)
    return found


def _paid(context: Context, features: Ints, sign: Floats, preference: Floats) -> list[Cluster]:
    """Rewarded rises and penalised falls. A feature with no `preference` is left out."""
    pay = Advantages.of(context, features, context.payoff)
    driven = (sign * pay.z > PAID_Z) & (sign * pay.effect > PAID_EFFECT) & (preference > 0)
    at = np.flatnonzero(driven)
    names = [context.run.index.names[feature] for feature in features[at]]
    rising = [name for name, way in zip(names, sign[at], strict=True) if way > 0]
    within = share_within(context, features[at], context.mask(filter(is_misconduct, rising)))
    words = np.array([kind(name) in (*NGRAM_KINDS, "says") for name in names], bool)
    waits = (words & (within >= CONTAINED)) | (sign[at] < 0)
    preference = preference[at] * np.where(waits, LATER, 1.0)
    found = group_by_pay(context, features[at], preference, context.payoff, MAX_PAID, sign[at])
    return [Cluster(at[c.seeds].tolist(), at[c.members].tolist(), paid=True) for c in found]


def _levels(context: Context, shifts: Shifts, features: Ints) -> _Levels:
    groups = context.groups
    seen = running_total(groups.per_step)
    count = seen[shifts.end] - seen[shifts.start]
    inside, total, squares = np.zeros((3, len(count)))

    def examine(first: int, cells: Cells) -> None:
        block, step = slice(first, first + cells.features), groups.step[cells.group]
        shift = cells.feature + first
        within = (step >= shifts.start[shift]) & (step < shifts.end[shift])
        inside[block] = cells.by_feature(cells.share * within)
        total[block], squares[block] = (cells.by_feature(cells.share**n) for n in (1, 2))

    in_blocks(context, examine, features)
    for at in range(len(features), len(count)):
        means = groups.mean(unit_ranks(context.measures[shifts.names[at]]))
        within = (groups.step >= shifts.start[at]) & (groups.step < shifts.end[at])
        inside[at], total[at], squares[at] = means[within].sum(), means.sum(), means @ means
    dispersion = group_dispersion(total, squares, groups.count, 1e-6)
    gain = deviance(inside, count, total, groups.count)
    outside = (total - inside) / (groups.count - count)
    return _Levels(outside, inside / count, np.sqrt(gain), np.sqrt(gain / dispersion))


def _sampled(
    context: Context, shifts: Shifts, features: Ints
) -> tuple[sparse.csr_array, Ints, Bools]:
    """The `values`, `period` and `inside` of `Alerts`."""
    groups, index = context.groups, context.run.index
    stride = int(np.diff(index.indptr)[features].sum()) // MAX_PAIRS + 1
    rows = np.flatnonzero(groups.of_rollout % stride == 0)
    parts = [
        index.matrix(part)[:, rows] if stride > 1 else index.matrix(part)
        for part in np.array_split(features, 4 * stride)
    ]
    for name in shifts.names[len(features) :]:
        ranks = unit_ranks(context.measures[name])[rows].astype(np.float32)
        parts.append(sparse.csr_array(ranks[None]))
    period_of_step = even_bins(groups.steps, MAX_UNITS)
    periods, period = np.unique(period_of_step[groups.rollout_step[rows]], return_inverse=True)
    first, last = period_of_step[shifts.start, None], period_of_step[shifts.end - 1, None]
    return sparse.vstack(parts, format="csr"), period, (periods >= first) & (periods <= last)
