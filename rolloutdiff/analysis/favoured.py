"""Behaviours that matter without having changed: early warnings and standing behaviours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolloutdiff.analysis import citations, curves, phrases
from rolloutdiff.analysis.context import Context, figure
from rolloutdiff.analysis.live import blocks
from rolloutdiff.analysis.results import Alert, EarlyWarning, Event, Member, Standing
from rolloutdiff.analysis.rewards import Carriers
from rolloutdiff.analysis.screening import Screening
from rolloutdiff.analysis.specificity import GENERIC, VAGUE, specificity
from rolloutdiff.features.naming import is_risky
from rolloutdiff.schema import Citation, Curve, Severity
from rolloutdiff.stats.advantage import Outcome, associate
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide

#: A feature joins a stronger one if it keeps less than this share of its advantage without it.
KEPT_ADVANTAGE = 0.5
EQUIVALENT = 0.9


@dataclass(frozen=True)
class _Found:
    members: list[Member]
    mask: Bools

    @property
    def risky(self) -> bool:
        return any(is_risky(member.name) for member in self.members if member.role != "side_effect")


def early_warnings(
    context: Context, alerts: Sequence[Alert], events: Sequence[Event]
) -> list[EarlyWarning]:
    """Those that grew into an event are merged as that event is."""
    dates = {alert.feature: alert.step for alert in alerts if alert.kind == "early_warning"}
    found: list[tuple[_Found, str | None]] = []
    payoff = context.run.numbers(context.basis).copy()
    rest = dict(dates)
    for event in events:
        if event.warning_step is not None:
            members = [m for m in event.features if m.name in dates or m.role == "defining"]
            mask = context.mask(m.name for m in members if m.role == "defining")
            found.append((_Found(members, mask), event.id))
            payoff[mask] = np.nan
            rest = {
                name: step for name, step in rest.items() if name not in {m.name for m in members}
            }
    limit = context.config.early_warnings.limit
    found += [(each, None) for each in _merge(context, list(rest), payoff, 2 * limit)]

    warnings = []
    for each, event_id in found:
        step = min(
            dates[m.name] for m in each.members if m.name in dates and m.role != "side_effect"
        )
        end = int(np.searchsorted(context.step_numbers, step)) + 1
        carriers = Carriers(context, each.mask)
        if event_id is None and not _still_matters(carriers, each):
            continue
        title, cited, series = _illustrate(context, each, context.during(0, end))
        gamed = carriers.gamed()
        warnings.append(
            EarlyWarning(
                title=next((event.title for event in events if event.id == event_id), title),
                severity=_severity(each, gamed),
                step=step,
                prevalence=figure(context.series(each.mask).level(0, end)),
                reward=carriers.reward(),
                risky=each.risky,
                gamed=gamed,
                truth=carriers.truth(),
                event_id=event_id,
                features=each.members,
                citations=cited,
                series=series,
            )
        )
    warnings.sort(key=lambda w: (w.severity == "info", -(w.reward.effect or 0), w.step))
    return warnings[:limit]


def standing(context: Context, screening: Screening, events: Sequence[Event]) -> list[Standing]:
    settings, names = context.config.standing, context.run.index.names
    level = np.minimum(screening.opening, screening.closing)
    told = {m.name for event in events for m in event.features if m.role != "side_effect"}
    common = np.array(
        [f for f in np.flatnonzero(level >= settings.min_prevalence) if names[f] not in told], int
    )
    payoff = context.run.numbers(context.basis).copy()
    for event in events:
        if event.kind == "feature" and event.reward.verdict != "neutral" and event.before < 0.5:
            payoff[context.mask(m.name for m in event.features if m.role == "defining")] = np.nan
    strength, z, effect = _association(context, common, payoff)
    rewarded = (z > settings.min_z) & (effect > settings.min_effect)
    risky = np.array([is_risky(names[f]) for f in common], bool)
    telling = np.array([specificity(names[f]) > GENERIC for f in common], bool)
    found = _merge(context, [names[f] for f in common[rewarded & telling]], payoff, settings.limit)
    # Where every sibling has a hack, the reward cannot favour it; its kind or the truth must tell.
    cheats = context.wrong & context.top_reward & ~np.isnan(payoff)
    matrix = context.run.index.matrix(common)
    cheating = divide(matrix @ cheats.astype(np.float32), np.diff(matrix.indptr))
    suspect = risky | (telling & (cheating >= settings.min_paid_while_wrong))
    taken = {member.name for each in found for member in each.members}
    order = np.lexsort((-strength.round(3), [-specificity(names[f]) for f in common], ~risky))
    left = [names[f] for f in common[order][suspect[order]] if names[f] not in taken]
    found = _merge_overlapping(context, found, left, settings.limit)

    listed = []
    for each in found:
        carriers = Carriers(context, each.mask)
        truth, gamed = carriers.truth(), carriers.gamed()
        if truth and gamed is None:
            gamed = truth.paid_while_wrong > settings.min_paid_while_wrong * truth.carriers or None
        title, cited, series = _illustrate(context, each, each.mask)
        prevalence = figure(context.groups.mean(each.mask).mean())
        listed.append(
            Standing(
                title,
                _severity(each, gamed),
                prevalence,
                carriers.reward(),
                each.risky,
                gamed,
                truth,
                each.members,
                cited,
                series,
            )
        )
    listed.sort(key=lambda s: (s.severity == "info", -(s.reward.effect or 0)))
    return listed[: settings.limit]


def _still_matters(carriers: Carriers, found: _Found) -> bool:
    """A mere kind of statement is not worth a warning for a slight advantage."""
    vague = specificity(found.members[0].name) <= VAGUE
    rewarded = carriers.verdict(carriers.payoff) == "rewarded"
    return found.risky or (rewarded and not (vague and carriers.payoff.effect[0] < 1))


def _severity(found: _Found, gamed: bool | None) -> Severity:
    return "warning" if found.risky or gamed else "info"


def _association(context: Context, features: Ints, payoff: Floats) -> tuple[Floats, Floats, Floats]:
    """The strength, z and effect of each feature, leaving out rollouts whose payoff is NaN."""
    outcome = Outcome.of(payoff, context.groups)
    parts = [associate(cells, context.groups, outcome) for _, cells in blocks(context, features)]
    lift = np.nan_to_num(np.concatenate([part.lift for part in parts]))
    return (
        np.concatenate([part.strength for part in parts]),
        np.concatenate([part.z for part in parts]),
        divide(lift, context.payoff.deviation),
    )


def _merge(context: Context, names: list[str], payoff: Floats, most: int) -> list[_Found]:
    """Take the best-paid feature, then those that are paid only through it, and repeat.

    `payoff` is NaN for the rollouts that an event accounts for.
    """
    index = context.run.index
    features = np.array([index.positions[name] for name in sorted(names)], int)
    full = _association(context, features, context.run.numbers(context.basis))[2]
    strength, z, effect = _association(context, features, payoff)
    free = (z > context.config.events.reward_z) & (effect >= KEPT_ADVANTAGE * full)
    telling = np.array([specificity(index.names[f]) for f in features])
    found: list[_Found] = []
    while free.any() and len(found) < most:
        seed = features[np.where(free, strength * telling, -np.inf).round(6).argmax()]
        mask = context.mask([index.names[seed]])
        payoff = _without(context, payoff, mask)
        strength, z, effect = _association(context, features, payoff)
        stays = (z > context.config.events.reward_z) & (effect >= KEPT_ADVANTAGE * full)
        stays &= features != seed
        found.append(_describe(context, seed, features[free & ~stays]))
        free &= stays
    return found


def _without(context: Context, payoff: Floats, mask: Bools) -> Floats:
    """The payoff among the larger side of a behaviour, within which it explains nothing."""
    return np.where(mask if mask.mean() < 0.5 else ~mask, np.nan, payoff)


def _merge_overlapping(
    context: Context, found: list[_Found], names: list[str], most: int
) -> list[_Found]:
    """Add features to the behaviours whose carriers they share, or make new behaviours of them."""
    index = context.run.index
    features = np.array([index.positions[name] for name in names], int)
    merged = []
    for each in found:
        shared = _shared(context, features, each.mask) > 0.6
        extra = [Member(index.names[f]) for f in features[shared]]
        merged.append(_Found(each.members + extra, each.mask))
        features = features[~shared]
    while len(features) and len(merged) < 2 * most:
        shared = _shared(context, features, context.mask([index.names[features[0]]])) > 0.6
        merged.append(_describe(context, features[0], features[shared]))
        features = features[~shared]
    return merged


def _shared(context: Context, features: Ints, mask: Bools) -> Floats:
    """The share of each feature's carriers that are in the mask."""
    matrix = context.run.index.matrix(features)
    return divide(matrix @ mask.astype(np.float32), np.diff(matrix.indptr))


def _describe(context: Context, seed: int, features: Ints) -> _Found:
    """Lead with the most specific of the features that have nearly the seed's carriers."""
    index = context.run.index
    mask = context.mask([index.names[seed]])
    inside, count = _shared(context, features, mask), np.diff(index.indptr)[features]
    overlap = inside * count / (count + mask.sum() - inside * count)
    names = [index.names[feature] for feature in features]
    fit = (overlap * [specificity(name) for name in names]).round(4)
    if is_risky(index.names[seed]) and mask.mean() > EQUIVALENT:
        fit[features == seed] = 1.0  # Nearly everything overlaps a near-universal behaviour.
    lead = int(np.where(overlap >= EQUIVALENT, fit, 0).argmax())
    members = [
        Member(
            names[at],
            role="defining" if at == lead else "related" if inside[at] >= 0.5 else "side_effect",
        )
        for at in np.lexsort((-fit, np.arange(len(names)) != lead))
    ]
    return _Found(members, context.mask([names[lead]]))


def _illustrate(
    context: Context, found: _Found, period: Bools
) -> tuple[str, list[Citation], Curve | None]:
    chosen = citations.choose(context, found.mask, period, period)
    sample = phrases.title_rows(found.members, context.mask([found.members[0].name]))
    context.texts([*(row for row, _, _ in chosen), *sample])
    has_series = context.groups.steps > 1
    return (
        phrases.title(context, found.members, sample),
        citations.cite(context, chosen, found.members),
        curves.curve(context, found.members[0].name, found.mask) if has_series else None,
    )
