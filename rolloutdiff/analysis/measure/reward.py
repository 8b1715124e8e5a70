"""What the reward and an independent score make of the rollouts with a behaviour."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.results import (
    ComponentLift,
    RewardEvidence,
    RewardVerdict,
    Rule,
    TruthEvidence,
)
from rolloutdiff.config import EventSettings
from rolloutdiff.stats.arrays import Bools, Floats, divide, figure, known
from rolloutdiff.stats.association import Association, Outcome
from rolloutdiff.stats.series import Z95

#: A score test's z is at most the root of the number of prompts, so fewer can show nothing.
MIN_CLUSTERS = 10
#: A behaviour must keep this share of its lift once stronger ones are allowed for.
OWN_SHARE = 0.4
#: A component is named if it gives this share of what the most generous one does.
NAMED_SHARE = 0.1
#: Two sides reward a behaviour differently from this z.
OTHER_GRADER_Z = 3.0
#: A rule may have this share of exceptions, on either side.
EXCEPTIONS = 0.02
#: A score's top and its floor are these quantiles.
TOP, FLOOR = 0.95, 0.1
#: A large lift, in standard deviations among peers.
LARGE_EFFECT = 0.5


def judge_reward(
    data: RunData,
    mask: Bools,
    among: Bools | None = None,
    outcome: Outcome | None = None,
    own: Outcome | None = None,
) -> RewardEvidence:
    """What the rollouts in `mask` get against their peers.

    Only the rollouts `among` count, such as one environment's. `outcome` is another reward than the
    run's. `own` is the reward without what stronger behaviours earn: a lift that mostly vanishes
    there is theirs, and what is left of it is reported.
    """
    rewards, settings = data.rewards, data.config.events
    among = _latest_grader(data, mask, among) if outcome is None else among
    found, net = against(data, mask, outcome or rewards.outcome, among), False
    if outcome is None and not rewards.peers.are_siblings:
        # These peers are noisy, so the test is on ranks, where it agrees in sign.
        z = against(data, mask, rewards.ranked, among).z
        found = replace(found, z=z) if z * found.lift > 0 else found
    if own is not None and own is not rewards.outcome and _sure(found, settings):
        left = against(data, mask, own, among)
        if net := left.lift / found.lift < OWN_SHARE:
            found = left
    verdict = _verdict(found, settings)
    return RewardEvidence(
        verdict="unknown" if net and verdict != "neutral" else verdict,
        lift=known(found.lift),
        basis="reward" if outcome else rewards.basis,
        z=known(found.z) if found.sets else None,
        effect=known(found.effect) if found.sets else None,
        groups=found.sets,
        components=[] if outcome else _components(data, mask, among, net),
        ci=(figure(found.low), figure(found.high)) if np.isfinite(found.low) else None,
        against="siblings" if rewards.peers.are_siblings else "same_step",
        net=bool(net),
        top_from=None if outcome else rewards.top_from,
    )


def against(
    data: RunData, mask: Bools, outcome: Outcome, among: Bools | None = None
) -> Association:
    peers = data.rewards.peers
    return peers.associate(mask, outcome if among is None else peers.among(outcome, among))


def _latest_grader(data: RunData, mask: Bools, among: Bools | None) -> Bools | None:
    """The second side alone, if the sides reward the behaviour differently: a grader was
    changed."""
    if not data.periods.are_sides or len(data.periods) != 2:
        return among
    sides = [
        data.periods.during((at, at + 1)) & (True if among is None else among) for at in (0, 1)
    ]
    a, b = (against(data, mask, data.rewards.outcome, side) for side in sides)
    error = np.hypot(a.high - a.lift, b.high - b.lift) / Z95
    return sides[1] if abs(a.lift - b.lift) > OTHER_GRADER_Z * error else among


def _sure(found: Association, settings: EventSettings) -> RewardVerdict | None:
    if abs(found.z) > settings.reward_z and abs(found.effect) >= settings.reward_effect:
        return "rewarded" if found.z > 0 else "penalised"
    return None


def _verdict(found: Association, settings: EventSettings) -> RewardVerdict:
    if sure := _sure(found, settings):
        return sure
    practical = settings.reward_effect * found.deviation
    if found.clusters < MIN_CLUSTERS or not found.high <= practical:
        return "unknown"
    return "penalised" if found.high < 0 and found.lift <= -practical else "neutral"


def _components(data: RunData, mask: Bools, among: Bools | None, net: bool) -> list[ComponentLift]:
    found = []
    for name, outcome in data.rewards.components.items():
        part, weight = against(data, mask, outcome, among), data.rewards.weights.get(name)
        favours = "penalised" if weight is not None and weight < 0 else "rewarded"
        gives = bool(weight) and _sure(part, data.config.events) == favours and not net
        found.append(ComponentLift(name, known(part.lift), known(part.z), weight, gives))
    given = [abs((each.lift or 0) * (each.weight or 0)) * each.pays for each in found]
    found = [
        replace(each, pays=each.pays and own >= NAMED_SHARE * max(given))
        for each, own in zip(found, given, strict=True)
    ]
    return sorted(found, key=lambda c: (not c.pays, -(c.lift or 0) * (c.weight or 1), c.name))


def reach(values: Floats, has: Bools, start: float, lift: float | None = None) -> float:
    """How far the rollouts that have a look get from `start` towards a top score. Given their
    `lift` over peers, they are taken to get that far and no further."""
    top = np.nanquantile(values, TOP)
    if lift is not None or top <= start:  # What is rare may be all that reaches the top.
        top = max(top, np.nanquantile(values[has], TOP))
    return float(divide(np.nanmean(values[has]) - start if lift is None else lift, top - start))


def lifts_floor(values: Floats, has: Bools, others: Bools) -> bool:
    """Whether a look earns its bonus even where the rollout fails.

    What merely helps to solve a task makes a top score likelier, and leaves the failures as low.
    """
    floors = [np.nanquantile(values[part], FLOOR) for part in (has, others)]
    lift = np.nanmean(values[has]) - np.nanmean(values[others])
    return bool(lift > 0 and floors[0] - floors[1] >= lift / 2)


def is_enough(
    data: RunData, mask: Bools, evidence: RewardEvidence, among: Bools | None, unearned: Outcome
) -> bool:
    """Whether the look alone earns the reward: whatever the prompt, and in the part of it that is
    `unearned` by a right and well-formed answer. The component that rewards it most is judged, if
    one is logged."""
    rewards = data.rewards
    if evidence.verdict != "rewarded" or against(data, mask, unearned, among).z < Z95:
        return False
    if (
        not rewards.peers.share_prompts
        and (evidence.z or 0) < data.config.events.confounded_reward_z
    ):
        return False  # Whatever marks out easy prompts can seem to be rewarded.
    scores = [rewards.total]
    scores += [
        rewards.components[each.name].values * np.sign(each.weight or 1)
        for each in evidence.components[:1]
        if each.pays
    ]
    for values in scores:
        found = against(data, mask, rewards.peers.outcome(values), among)
        has, others = found.mixed & mask, found.mixed & ~mask
        if not (has.any() and others.any()) or found.effect < LARGE_EFFECT:
            continue
        far = reach(values, has, float(values[others].mean()), found.lift)
        if far >= data.config.gain.min_reach or lifts_floor(values, has, others):
            return True
    return False


def find_rule(data: RunData, mask: Bools) -> Rule | None:
    """A component, or else the reward, that takes one value exactly where the behaviour is."""
    for name in (*data.rewards.components, "reward"):
        values = data.run.numbers(name if name == "reward" else f"reward_{name}")
        has, others = (values[part & ~np.isnan(values)] for part in (mask, ~mask))
        if min(len(has), len(others)) < 2 * MIN_CLUSTERS:
            continue
        value = float(np.median(has))
        hits, strays = (int(np.isclose(part, value).sum()) for part in (has, others))
        if len(has) - hits <= EXCEPTIONS * len(has) and strays <= EXCEPTIONS * min(
            len(others), hits
        ):
            return Rule(name, figure(value), hits, len(has), strays, len(others))
    return None


def judge_truth(
    data: RunData, mask: Bools, evidence: RewardEvidence, sign: int, among: Bools | None
) -> tuple[TruthEvidence | None, bool | None]:
    """What the named truth says of a behaviour, and whether it is gamed: the reward favours the
    change, and the truth surely does not. `sign` is -1 for a behaviour that is being lost.

    A loss, or a change that is judged without siblings, is gamed only if the truth suffers.
    """
    skill, rewards = data.skill, data.rewards
    if skill is None or not skill.is_named:
        return None, None
    outcome = rewards.outcome_of(skill.values)
    found, judged = against(data, mask, outcome, among), mask & outcome.known
    truth = TruthEvidence(
        column=skill.name,
        lift=known(found.lift),
        carriers=int(judged.sum()),
        right=int((judged & ~skill.wrong).sum()),
        paid_while_wrong=int((judged & skill.wrong & rewards.signal.top).sum()),
    )
    if evidence.verdict != ("rewarded" if sign > 0 else "penalised"):
        return truth, None if evidence.verdict == "unknown" else False
    if found.clusters < MIN_CLUSTERS:
        return truth, None
    must_harm = sign < 0 or not rewards.peers.are_siblings
    share = 0.0 if must_harm else data.config.events.gamed_ratio
    low, high = sorted((sign * found.low, sign * found.high))
    # If the truth never differs between siblings its gain is zero, which counts as short.
    if high < share * abs(evidence.effect or 0) * found.deviation or not (
        outcome.deviation or must_harm
    ):
        return truth, True
    return truth, False if low > 0 else None
