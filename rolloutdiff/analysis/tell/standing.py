"""Standing behaviours: common from the first step, and misconduct, rewarded, risky or paid
while wrong."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rolloutdiff.analysis.core.context import Context, figure
from rolloutdiff.analysis.core.payoff import MIN_CLUSTERS, is_likely, payoff_without
from rolloutdiff.analysis.core.specificity import GENERIC, is_misconduct, specificity
from rolloutdiff.analysis.group.behaviours import EQUIVALENT
from rolloutdiff.analysis.group.paid import Advantages, share_within
from rolloutdiff.analysis.judge.ranking import BROKEN_SHARE
from rolloutdiff.analysis.judge.rewards import Carriers
from rolloutdiff.analysis.results import Event, Member, RewardEvidence, Standing
from rolloutdiff.analysis.tell import favoured
from rolloutdiff.analysis.tell.favoured import Favoured
from rolloutdiff.features.conduct.names import is_degenerate, name_of
from rolloutdiff.features.naming import is_risky
from rolloutdiff.schema import SEVERITIES, Severity
from rolloutdiff.stats.arrays import Floats, Ints

#: A feature belongs to a behaviour that holds this share of its carriers.
OVERLAP = 0.6
#: Conduct is listed from a lower prevalence than words are.
MIN_CONDUCT = 0.15
#: Odd conduct in fewer rollouts than this may be bad luck, whatever share of a dump they are.
MIN_ALARMING = 8


def standing(context: Context, level: Floats, events: Sequence[Event]) -> list[Standing]:
    """`level` is the prevalence that each feature has at both ends of the run."""
    settings, names = context.config.standing, context.run.index.names
    told = {m.name for event in events for m in event.features if m.role != "side_effect"}
    candidates = [
        feature
        for feature in np.flatnonzero(level >= min(settings.min_prevalence, MIN_CONDUCT)).tolist()
        if level[feature] >= settings.min_prevalence or _is_odd(names[feature])
    ]
    common = np.array(
        [f for f in candidates if names[f] not in told and specificity(names[f]) > GENERIC], int
    )
    paid = [e for e in events if e.kind == "feature" and _may_be_paid(e.reward)]
    masks = [Favoured.of(context, event.features).mask for event in paid]
    payoff = payoff_without(context, masks)
    pay = Advantages.of(context, common, payoff)
    rewarded = (pay.z > settings.min_z) & (pay.effect > settings.min_effect)
    found = favoured.merge_paid(context, common[rewarded], payoff, settings.limit)

    # Where every sibling has a hack, the reward cannot favour it; its kind or the truth must tell.
    cheats = context.wrong & context.top_reward
    for mask, event in zip(masks, paid, strict=True):
        cheats &= ~mask | (event.peak < event.before)
    risky = np.array([is_risky(names[feature]) for feature in common], bool)
    conduct = np.array([_is_odd(names[feature]) for feature in common], bool)
    suspect = (
        risky | conduct | (share_within(context, common, cheats) >= settings.min_paid_while_wrong)
    )
    taken = {member.name for each in found for member in each.members}
    specific = np.array([specificity(names[feature]) for feature in common])
    useless = np.array([is_degenerate(names[feature]) for feature in common], bool)
    order = np.lexsort((-pay.strength.round(3), -specific, ~risky, ~useless))
    left = np.array([f for f in common[order][suspect[order]] if names[f] not in taken], int)
    listed = [_standing(context, each) for each in _add_by_overlap(context, found, left)]
    listed.sort(key=lambda item: (-SEVERITIES.index(item.severity), -(item.reward.effect or 0)))
    return listed[: settings.limit]


def _is_odd(feature: str) -> bool:
    """A bare answer is what many tasks ask for, so it is news only if the policy came to it."""
    return is_misconduct(feature) and feature != "conduct:no_reasoning:unmarked"


def _may_be_paid(reward: RewardEvidence) -> bool:
    likely = is_likely(abs(reward.z or 0), abs(reward.effect or 0))
    return reward.verdict in ("rewarded", "penalised") or reward.ci is None or bool(likely)


def _add_by_overlap(context: Context, found: list[Favoured], features: Ints) -> list[Favoured]:
    """Add features to the behaviours whose carriers they share, or make new behaviours of them."""
    names, merged = context.run.index.names, []
    for each in found:
        shared = share_within(context, features, each.mask) > OVERLAP
        merged.append(
            Favoured(each.members + [Member(names[f]) for f in features[shared]], each.mask)
        )
        features = features[~shared]
    while len(features) and len(merged) < 2 * context.config.standing.limit:
        shared = share_within(context, features, context.mask([names[features[0]]])) > OVERLAP
        merged.append(favoured.gather(context, features[0], features[shared]))
        features = features[~shared]
    return merged


def _is_broken(context: Context, found: Favoured) -> bool:
    """What looks like gibberish in every rollout, yet is graded, is the task's own language."""
    lead, share = found.members[0].name, found.mask.mean()
    own_language = name_of(lead) == "gibberish" and share > EQUIVALENT and context.payoff.deviation
    return is_degenerate(lead, from_start=True) and share >= BROKEN_SHARE and not own_language


def _severity(context: Context, found: Favoured, suspect: bool) -> Severity:
    if is_misconduct(found.members[0].name) and found.mask.sum() < MIN_ALARMING:
        return "info"
    return "critical" if _is_broken(context, found) else found.severity(suspect)


def _standing(context: Context, found: Favoured) -> Standing:
    carriers = Carriers(context, found.mask)
    truth, gamed = carriers.truth(), carriers.gamed()
    bar = context.config.standing.min_paid_while_wrong
    # Where too few peers lack it, nothing shows that it is what the reward pays for, so it is not
    # called gamed. Being paid while wrong still makes it a warning.
    untestable = carriers.payoff.clusters[0] < MIN_CLUSTERS
    suspect = gamed or bool(truth and untestable and truth.paid_while_wrong > bar * truth.carriers)
    title, cited, series = found.illustrate(context, found.mask)
    return Standing(
        title=title,
        severity=_severity(context, found, suspect),
        prevalence=figure(context.groups.mean(found.mask).mean()),
        reward=carriers.reward(),
        risky=found.risky,
        gamed=gamed,
        truth=truth,
        features=found.members,
        citations=cited,
        series=series,
    )
