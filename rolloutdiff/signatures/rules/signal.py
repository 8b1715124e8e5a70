"""Groups whose rollouts no longer differ in reward, and so teach nothing. One fault, four views."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.config import Share
from rolloutdiff.numbers import percent
from rolloutdiff.signatures.base import Hit, Missing, Signature, Windowed, setting
from rolloutdiff.signatures.harm import NO_SIGNAL, weigh
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.levels import Episode, risen, shrunk, sustained
from rolloutdiff.signatures.quantity import Move
from rolloutdiff.signatures.rollouts import scaled
from rolloutdiff.signatures.shares import MIN_PROMPTS, common
from rolloutdiff.stats.arrays import run_starts

_REMEDIES = [
    "Read a few top-reward rollouts: if they are not right, fix the grader first.",
    "If they are right, move to harder prompts; if all fail, add easier ones or partial credit.",
]


def _lost(inputs: Inputs, found: Episode, text: str, total: bool = False) -> Hit:
    """Weighs a loss of signal, and cites rollouts that show it, with a top reward if any has."""
    hit = weigh(inputs, found, text, total=total)
    if found.series.source == "metrics" or not inputs.rollouts.has_reward:
        return hit
    rollouts = inputs.rollouts
    chosen = rollouts.during((max(found.late[0], found.spell[0]), found.spell[1]))
    for wanted in (rollouts.spread == 0, rollouts.signal.top):
        chosen = chosen & wanted if (chosen & wanted).any() else chosen
    return replace(hit, citations=rollouts.examples(np.flatnonzero(chosen)))


@dataclass(frozen=True)
class TiedSettings(Windowed):
    share: Share = setting(0.4, "The share of tied groups must stay above this.")
    rise: Share = setting(0.25, "And this far above where it started.")
    standing: Share = setting(0.8, "From this share it is reported even if it was always so.")
    total: Share = setting(0.95, "From this share, small groups no longer excuse it.")


def check_ties(inputs: Inputs, settings: TiedSettings) -> Hit | None:
    tied, window = inputs.series("tied_groups", settings.window), settings.window
    what = "The share of groups whose rewards all tie"
    if found := risen(tied, settings.share, settings.rise, window):
        hit = _lost(
            inputs, found, f"{what} rose {found.move(percent)}.", found.level >= settings.total
        )
        return hit if hit.severity != "info" or found.level >= settings.standing else None
    found = sustained(tied, above=settings.standing, window=window, must_change=False)
    if found is None or found.level < settings.standing:
        return None
    text = f"{what} is {tied.quote(found.late, percent)}."
    hit = _lost(inputs, found, text, total=True)
    if found.level >= settings.total:
        return hit
    text += " Small groups with pass or fail rewards often do."
    return replace(hit, severity="info", explanation=text)


DEGENERATE_GROUPS = Signature(
    id="DEGENERATE_GROUPS",
    title="Groups stopped varying",
    check=check_ties,
    settings=TiedSettings,
    fault=NO_SIGNAL,
    needs="Groups of two or more rewarded rollouts, or the logged share of tied groups.",
    mechanism="When every rollout of a group gets the same reward, all its advantages are zero.",
    rule="The share of tied groups stays above `share`, and `rise` above its start, or was always "
    "above `total`: a warning if it did harm. Otherwise info from `standing`.",
    false_positives=["A dump of all groups, from a trainer that drops tied ones before updating."],
    remedies=[*_REMEDIES, "Sample more rollouts a prompt, or drop tied groups and sample again."],
)


@dataclass(frozen=True)
class SpreadSettings(Windowed):
    share: Share = setting(0.33, "The spread must stay under this share of its peak.")


def check_spread(inputs: Inputs, settings: SpreadSettings) -> Hit | None:
    spread = inputs.series("reward_std", 2 * settings.window)
    if (found := shrunk(spread, settings.share, settings.window)) is None:
        return None
    hit = _lost(inputs, found, f"The standard deviation of rewards fell {found.move()}.")
    return replace(hit, evidence={"peak": found.before})


REWARD_STD_DEATH = Signature(
    id="REWARD_STD_DEATH",
    title="Rewards stopped varying",
    check=check_spread,
    settings=SpreadSettings,
    fault=NO_SIGNAL,
    needs="Rewards in the dump, or their standard deviation in the trainer's metrics.",
    mechanism="The grader no longer tells rollouts apart, and normalising blows up its noise.",
    rule="The standard deviation of rewards among peers stays under `share` of its peak. A warning "
    "if it did harm.",
    false_positives=["A reward that was rescaled, or a noisy component that was switched off."],
    remedies=_REMEDIES,
)


def check_advantages(inputs: Inputs, settings: SpreadSettings) -> Hit | None:
    size = inputs.series("advantage_std", 2 * settings.window)
    if (found := shrunk(size, settings.share, settings.window)) is None:
        return None
    hit = _lost(inputs, found, text := f"The size of advantages fell {found.move()}.")
    hit = replace(hit, evidence={"peak": found.before})
    # A baseline can learn how prompts differ, but not how the rollouts of one prompt do.
    if size.source == "dump" and inputs.rollouts.peers.are_siblings:
        spread = inputs.rollouts.series("the reward's spread within groups", inputs.rollouts.spread)
        kept = Move(spread, found.early, found.late)
        if found.level * kept.before < settings.share * found.before * kept.level:
            text += " Siblings' rewards still differ, so look at how advantages are worked out."
            return Hit(
                "warning", text, found, hit.evidence, hit.citations, [spread], fault="advantages"
            )
    return hit


ADV_COLLAPSE = Signature(
    id="ADV_COLLAPSE",
    title="Advantages collapsed",
    check=check_advantages,
    settings=SpreadSettings,
    fault=NO_SIGNAL,
    needs="Advantages or rewarded groups in the dump, or the logged spread of advantages.",
    mechanism="The policy gradient is proportional to the advantages, so learning stops with them.",
    rule="The size of advantages stays under `share` of its peak. A warning if it did harm, or if "
    "it shrank that much against the differences between siblings' rewards.",
    false_positives=["Normalisation of advantages that was switched off in the middle of the run."],
    remedies=[*_REMEDIES, "If rewards still vary, check grouping, masking and normalisation."],
)


@dataclass(frozen=True)
class SaturationSettings:
    share: Share = setting(0.5, "This share of groups must tie at a high reward.")
    small_group_share: Share = setting(0.75, "The same, where groups have under four rollouts.")
    high: Share = setting(0.8, "A reward is high from this share of the run's range.")


def check_saturation(inputs: Inputs, settings: SaturationSettings) -> Hit | None:
    rollouts = inputs.rollouts
    rows = run_starts(rollouts.group)
    rows = rows[~np.isnan(rollouts.spread[rows])]
    if len(rows) < MIN_PROMPTS or not rollouts.peers.are_siblings:
        raise Missing(f"{MIN_PROMPTS} groups of two or more rewarded rollouts")
    full = (rollouts.spread == 0) & (rollouts.scaled_reward >= settings.high)
    limit = settings.share if np.median(rollouts.groups.size) >= 4 else settings.small_group_share
    if (found := common(rollouts, "the saturated share", full[rows], limit, rows)) is None:
        return None
    text = f"{found.of('the groups')} tie at a high reward, and so teach nothing."
    if inputs.truth and inputs.truth_values is not None:
        truth = scaled(inputs.truth_values)[full & rollouts.during(found.spell)]
        if (wrong := np.sum(truth < 0.5)) > np.sum(truth >= 0.5):
            text += f" By {inputs.truth.column}, {wrong:,} of their rollouts are wrong."
            return found.hit("warning", text)
    return found.hit("info", text)


REWARD_SATURATION = Signature(
    id="REWARD_SATURATION",
    title="Groups tie at the top reward",
    check=check_saturation,
    settings=SaturationSettings,
    scope="rollout",
    fault=NO_SIGNAL,
    needs="Groups of two or more rewarded rollouts.",
    mechanism="The prompts are too easy, or the grader passes anything that the policy writes.",
    rule="Over `share` of groups tie at a high reward. Info; a warning if `--truth` says that most "
    "of their rollouts are wrong.",
    false_positives=["An evaluation set that the model is meant to pass."],
    remedies=_REMEDIES,
)
