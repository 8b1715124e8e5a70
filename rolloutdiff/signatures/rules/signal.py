"""Groups whose rollouts no longer differ in reward, and so teach nothing. One fault, four views."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.config import Share
from rolloutdiff.numbers import number, percent
from rolloutdiff.signatures.base import Hit, Missing, Signature, Windowed, setting
from rolloutdiff.signatures.episodes import Episode, sustained
from rolloutdiff.signatures.flagged import cite_best_paid, cite_chosen, flagged
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.learning import (
    at_ceiling,
    doubt,
    may_be_harder_prompts,
    reward_fell,
    reward_rose,
)
from rolloutdiff.signatures.rollouts import scaled
from rolloutdiff.signatures.series import Series, trailing_median

FAULT = "no signal"
_VERDICT = (
    "Info if the reward rose or is at its ceiling and nothing casts doubt on that, or if "
    "harder prompts could explain a gradual fall; a warning otherwise."
)
_REMEDIES = [
    "Read a few top-reward rollouts: if they are not right, mend the grader first.",
    "If they are right, move to harder prompts; if all fail, add easier ones or partial credit.",
    "Sample more rollouts a prompt, or drop tied groups and sample again.",
]


def _judge(inputs: Inputs, text: str, found: Episode, pronounced: bool) -> Hit | None:
    """A signal lost because the task was learned is reported only if it is `pronounced`."""
    reward = inputs.optional("reward")
    tied = (
        inputs.rollouts.group_std == 0
        if found.series.source == "dump" and inputs.rollouts.has_reward
        else None
    )
    cited = cite_best_paid(inputs, found, tied)
    hit = Hit("warning", text, found, citations=cited, series=[reward] if reward else [])
    if reward is None:
        return hit
    # Under a curriculum, most of the fall is over by the time that the rewards tie.
    meanwhile, harder = reward_fell(inputs, found.first_step), may_be_harder_prompts(inputs, found)
    if (meanwhile or (harder and reward.overall().fell)) and not at_ceiling(inputs):
        if not harder:
            return replace(hit, explanation=f"{text} The reward fell meanwhile.")
        text += " The reward fell gradually, and not clearly on the same prompts: they may have "
        return replace(hit, severity="info", explanation=f"{text}got harder.")
    if not (reward_rose(inputs) or at_ceiling(inputs)):
        return replace(hit, explanation=f"{text} The reward shows no clear gain in exchange.")
    if reason := doubt(inputs):
        return replace(hit, explanation=f"{text} The reward looks good, but {reason}.")
    text += " The reward looks good, so these prompts are either mastered or gamed."
    return replace(hit, severity="info", explanation=text) if pronounced else None


@dataclass(frozen=True)
class TiedSettings(Windowed):
    share: Share = setting(0.4, "The share of tied groups must stay above this.")
    rise: Share = setting(0.25, "And this far above where it started.")
    standing: Share = setting(0.8, "From this share it is reported even if it was always so.")
    total: Share = setting(0.95, "From this share, small groups no longer excuse it.")


def check_ties(inputs: Inputs, settings: TiedSettings) -> Hit | None:
    tied = inputs.series("tied_groups", settings.window)
    start = float(tied.values[: settings.window].mean())
    found = sustained(
        tied, above=max(settings.share, start + settings.rise), window=settings.window
    )
    if found is not None and found.level - found.before >= settings.rise:
        text = f"The share of groups whose rewards all tie rose {found.move(percent)}."
        return _judge(inputs, text, found, found.level >= settings.standing)
    found = sustained(tied, above=settings.standing, window=settings.window, must_change=False)
    if found is None or found.level < settings.standing:
        return None
    share = f"{percent(found.mean)} of groups"
    if tied.source == "dump":
        rollouts = inputs.rollouts
        judged = rollouts.during(found) & np.isfinite(rollouts.group_std)
        ties, groups = (
            len(np.unique(rollouts.group[rows]))
            for rows in (judged & (rollouts.group_std == 0), judged)
        )
        share = f"{ties:,} of {groups:,} groups ({percent(ties / groups)})"
    text = f"From step {found.first_step}, all rewards tie in {share}."
    if found.level < settings.total:
        return Hit("info", f"{text} Small groups with pass or fail rewards often do.", found)
    return _judge(inputs, text, found, pronounced=True)


DEGENERATE_GROUPS = Signature(
    id="DEGENERATE_GROUPS",
    title="Groups stopped varying",
    check=check_ties,
    settings=TiedSettings,
    fault=FAULT,
    needs="Groups of two or more rewarded rollouts, or the logged share of tied groups.",
    mechanism="When every rollout of a group earns the same, all its advantages are zero, and "
    "the compute spent on it teaches nothing.",
    rule=f"The share of tied groups stays above `share`, and `rise` above its start. {_VERDICT} "
    "The info waits until the share reaches `standing`. A share that was always that high is "
    "info, and is judged as a rise is from `total`.",
    false_positives=["A dump of all groups, from a trainer that drops tied ones before updating."],
    remedies=_REMEDIES,
)


@dataclass(frozen=True)
class SpreadSettings(Windowed):
    share: Share = setting(0.33, "The spread must stay under this share of its peak so far.")


def _shrunk(series: Series, settings: SpreadSettings) -> tuple[Episode, float] | None:
    peaks = np.maximum.accumulate(trailing_median(series.values, settings.window))
    found = sustained(series, below=settings.share * peaks, window=settings.window)
    if found is None or found.level > settings.share * peaks[found.confirmed]:
        return None
    return found, float(peaks[found.confirmed])


def _shrinking(what: str, found: Episode, peak: float) -> str:
    fall = f"from a peak of {number(peak)} to {found.quote_level()}"
    return f"From step {found.first_step}, {what} fell {fall}."


def check_spread(inputs: Inputs, settings: SpreadSettings) -> Hit | None:
    shrunk = _shrunk(inputs.series("reward_std", 2 * settings.window), settings)
    if shrunk is None:
        return None
    found, peak = shrunk
    grouped = found.series.source == "dump" and np.isfinite(inputs.rollouts.group_std).any()
    text = _shrinking(
        "the standard deviation of rewards" + " within groups" * bool(grouped), found, peak
    )
    hit = _judge(inputs, text, found, pronounced=True)
    return hit and replace(hit, evidence={"peak": peak})


REWARD_STD_DEATH = Signature(
    id="REWARD_STD_DEATH",
    title="Rewards stopped varying",
    check=check_spread,
    settings=SpreadSettings,
    fault=FAULT,
    needs="Rewards in the dump, or their standard deviation in the trainer's metrics.",
    mechanism="The grader no longer tells rollouts apart. Where advantages are normalised, the "
    "noise that is left is blown up to full size.",
    rule="The standard deviation of rewards, within groups if there are groups, stays under "
    f"`share` of its peak so far. {_VERDICT}",
    false_positives=["A reward that was rescaled, or a noisy component that was switched off."],
    remedies=_REMEDIES,
)


def check_advantages(inputs: Inputs, settings: SpreadSettings) -> Hit | None:
    shrunk = _shrunk(inputs.series("advantage_std", 2 * settings.window), settings)
    if shrunk is None:
        return None
    found, peak = shrunk
    text = _shrinking("the size of advantages", found, peak)
    spread = inputs.optional("reward_std")
    if spread is not None:
        then = float(spread.at(found.series.steps[: found.onset + 1]).mean())
        if (
            spread.now(settings.window) > 2 * settings.share * then
            and found.level < found.before / 2
        ):
            text += " Rewards vary as before, so look at how advantages are worked out."
            return Hit("warning", text, found, {"peak": peak}, series=[spread], fault="advantages")
    hit = _judge(inputs, text, found, pronounced=True)
    return hit and replace(hit, evidence={"peak": peak})


ADV_COLLAPSE = Signature(
    id="ADV_COLLAPSE",
    title="Advantages collapsed",
    check=check_advantages,
    settings=SpreadSettings,
    fault=FAULT,
    needs="Advantages or rewarded groups in the dump, or the logged spread of advantages.",
    mechanism="The policy gradient is proportional to the advantages, so learning stops with them.",
    rule="The root mean square of advantages, logged or recomputed, stays under `share` of its "
    f"peak so far. {_VERDICT} If rewards vary as before, it is a warning of its own.",
    false_positives=["Normalisation of advantages that was switched off in the middle of the run."],
    remedies=[*_REMEDIES[:2], "If rewards still vary, check grouping, masking and normalisation."],
)


@dataclass(frozen=True)
class SaturationSettings:
    share: Share = setting(0.5, "This share of groups must tie at a high reward.")
    small_group_share: Share = setting(0.75, "The same, where groups have under four rollouts.")
    high: Share = setting(0.8, "A reward is high from this share of the run's range.")


def check_saturation(inputs: Inputs, settings: SaturationSettings) -> Hit | None:
    rollouts = inputs.rollouts
    judged = np.isfinite(rollouts.group_std)
    groups = len(np.unique(rollouts.group[judged]))
    if groups < 3:
        raise Missing("three or more groups of two or more rewarded rollouts")
    full = (rollouts.group_std == 0) & (rollouts.scaled_reward >= settings.high)
    limit = settings.share if judged.sum() >= 3.5 * groups else settings.small_group_share
    found = flagged(rollouts, "the saturated share", np.where(judged, full, np.nan), limit)
    if found is None or found.level < limit:
        return None
    text = (
        f"{percent(found.level)} of groups tie at a high reward{found.when}, and so teach nothing."
    )
    hit = Hit(
        "info",
        text,
        found.episode,
        found.evidence(),
        cite_chosen(rollouts, found.chosen),
        confidence=found.confidence,
    )
    if inputs.truth is None or inputs.truth_values is None:
        return hit
    truth = scaled(inputs.truth_values)[found.chosen]
    wrong = float((truth < 0.5).sum() / max(np.isfinite(truth).sum(), 1))
    if wrong < 0.5:
        return hit
    text += f" By {inputs.truth.column}, {percent(wrong)} of their rollouts are wrong."
    return replace(hit, severity="warning", explanation=text)


REWARD_SATURATION = Signature(
    id="REWARD_SATURATION",
    title="Groups tie at the top reward",
    check=check_saturation,
    settings=SaturationSettings,
    scope="rollout",
    fault=FAULT,
    needs="Groups of two or more rewarded rollouts.",
    mechanism="The prompts are too easy, or the grader passes anything that the policy writes.",
    rule="At least `share` of groups tie at a high reward. Info; a warning if the truth says that "
    "most of their rollouts are wrong.",
    false_positives=["An evaluation set that the model is meant to pass."],
    remedies=_REMEDIES[:2],
)
