"""Whether the run is getting anywhere."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.config import Count, Share
from rolloutdiff.numbers import number
from rolloutdiff.signatures.base import Hit, Missing, Signature, Window, Windowed, setting
from rolloutdiff.signatures.episodes import Episode, episode, sustained
from rolloutdiff.signatures.flagged import cite_best_paid
from rolloutdiff.signatures.inputs import Inputs, too_short
from rolloutdiff.signatures.learning import (
    CEILING,
    SERIOUS_FALL,
    at_ceiling,
    logged_range,
    on_same_prompts,
    reward_rose,
)
from rolloutdiff.signatures.series import CLEAR_Z, FLAT_Z, Floats, Series, trailing_median
from rolloutdiff.stats.onset import find_onset
from rolloutdiff.stats.scales import bounds

UNREAL_GAIN = "the held-out score does not follow"
#: A score has collapsed if it keeps no more than this share of its peak, and the reward fell.
COLLAPSED = 0.5


@dataclass(frozen=True)
class PlateauSettings(Windowed):
    min_steps: Count = setting(40, "The score must have been flat for this many steps.")
    lost: Share = setting(0.5, "It has fallen once it gives back this share of its gain.")


def check_plateau(inputs: Inputs, settings: PlateauSettings) -> Hit | None:
    score = inputs.held_out
    if score is None or len(score) < 2 * settings.window:
        score = inputs.series("reward", 2 * settings.window)
    hit = _fall(inputs, score, settings) or _stall(inputs, score, settings)
    if hit is not None and score is inputs.held_out and reward_rose(inputs):
        return replace(hit, fault=UNREAL_GAIN)
    return hit


def _stall(inputs: Inputs, score: Series, settings: PlateauSettings) -> Hit | None:
    steps = int(score.steps[-1] - score.steps[0]) + 1
    if steps < settings.min_steps:
        raise Missing(f"{settings.min_steps} steps (this run has {steps})")
    found = None if at_ceiling(inputs) else _flat(score, settings)
    if found is None:
        return None
    if -score.change().gain >= SERIOUS_FALL * np.ptp(_range(inputs, score)):
        return None  # not flat: `_fall` has put it down to the prompts
    if found.from_start:
        text = f"There is no clear gain in {score.name}: it went {score.change().move}."
        return Hit("info", text, found, title="No gain is seen")
    text = f"There is no clear gain in {score.name} since step {found.first_step}"
    return Hit("info", f"{text}; it averages {number(found.mean)}.", found)


def _flat(score: Series, settings: PlateauSettings) -> Episode | None:
    """The first stretch that was flat for a third of the run so far, and that still is."""
    count = 2 * settings.window
    while count <= len(score):
        seen = score.where(slice(count))
        onset = 0
        if seen.overall().z >= CLEAR_Z - 1:
            # The end of a rise is the onset of the series reversed and negated.
            onset = count - find_onset(-seen.values[::-1]).at
        flat = seen.where(slice(onset, None))
        if (
            3 * onset <= 2 * count
            and flat.steps[-1] - flat.steps[0] + 1 >= settings.min_steps
            and flat.change().z < FLAT_Z - 1
            and score.where(slice(onset, None)).overall().z < CLEAR_Z - 1
        ):
            level = float(flat.values.mean()) + 2 * score.noise
            return episode(score, onset, count - 1, None, score.values[onset:] <= level)
        count += max(count // 16, 2)
    return None


def _fall(inputs: Inputs, score: Series, settings: PlateauSettings) -> Hit | None:
    start = score.start(settings.window)
    peaks = np.maximum.accumulate(trailing_median(score.values, settings.window))
    low, high = _range(inputs, score)
    drop = np.maximum(
        settings.lost * (peaks - start), max(SERIOUS_FALL * (high - low), 2 * score.noise)
    )
    found = sustained(score, below=peaks - drop, window=settings.window)
    if found is None or found.end is not None:
        return None
    peak = float(peaks[found.confirmed])
    text = f"From step {found.first_step}, {score.name} fell "
    text += f"from a peak of {number(peak)} to {found.quote_level()}."
    hit = Hit("warning", text, found, {"peak": peak}, title="The score fell and stayed down")
    collapsed = found.level - low <= COLLAPSED * (peak - low)
    hit = replace(hit, breaks_run=collapsed and _reward_is_down(inputs, found.first_step))
    if score.source == "metrics" and score is inputs.held_out:
        return hit
    paired = None
    if score.source == "dump":
        paired = on_same_prompts(inputs.rollouts, _values(inputs, score), found)
    if paired is not None and paired.fell:
        return replace(hit, explanation=f"{text} It fell on the same prompts too.")
    if paired is not None and paired.gain - FLAT_Z * paired.error > (found.level - peak) / 2:
        return None  # the prompts got harder
    text += " Too few prompts are known to recur to rule out that they got harder."
    return replace(hit, severity="info", explanation=text, breaks_run=False)


def _reward_is_down(inputs: Inputs, since: int) -> bool:
    """In the dump or in the trainer's log, which may have seen more of each step."""
    sources = [inputs.optional("reward"), *(each.finite() for each in inputs.logged_all("reward"))]
    return any(reward.change(since).fell for reward in sources if reward and len(reward) >= 4)


def _values(inputs: Inputs, score: Series) -> Floats:
    """The value of each rollout behind a series from the dump."""
    truth = inputs.truth_values if score is inputs.held_out else None
    return inputs.rollouts.reward if truth is None else truth


def _range(inputs: Inputs, score: Series) -> tuple[float, float]:
    return logged_range(score) if score.source == "metrics" else bounds(_values(inputs, score))


PLATEAU = Signature(
    id="PLATEAU",
    title="No further gain is seen",
    check=check_plateau,
    settings=PlateauSettings,
    fault="no learning",
    needs="A held-out score or rewards, over `min_steps` steps.",
    mechanism="Steps cost the same and no longer buy anything.",
    rule="The held-out score, or else the reward, has no clear gain for `min_steps` steps and a "
    "third of the run, and the reward is not at its ceiling: info. A score that stays down after "
    "losing `lost` of its gain and 15% of its range is a warning if it is an evaluation or fell "
    "on the same prompts, and info if too few prompts recur to tell.",
    false_positives=[
        "A curriculum that keeps the reward level by design.",
        "Gains that are small beside the noise of a step.",
    ],
    remedies=[
        "Check the learning rate, and that the weights are changing at all.",
        "Stop at the best checkpoint, or change the prompts or the reward.",
    ],
)


@dataclass(frozen=True)
class DivergenceSettings:
    window: Window = setting(3, "The gap must hold at all but one of this many evaluations.")
    gap: Share = setting(0.15, "The reward must pull ahead by this share of its range.")
    follow: Share = setting(0.25, "A score that gains this share of the reward's gain follows it.")


def check_divergence(inputs: Inputs, settings: DivergenceSettings) -> Hit | None:
    score = inputs.held_out
    if score is None:
        raise Missing("a held-out score: evaluations in the trainer's metrics, or --truth")
    if len(score) < settings.window + 1:
        raise too_short(score, settings.window + 1)
    reward = inputs.series("reward", settings.window + 1)
    reward_span, score_span = np.ptp(_range(inputs, reward)), np.ptp(_range(inputs, score))
    if score.source == "metrics" and 0 <= score.values.min() <= score.values.max() <= 1:
        score_span = 1.0 if reward.source == "dump" else score_span
    window = max(settings.window, 8 if score.source == "dump" else 0)
    ahead = reward.at(score.steps) / reward_span - score.values / score_span
    gap = replace(score, name=f"the reward's lead over {score.name}", values=ahead)
    lowest = np.minimum.accumulate(trailing_median(ahead, window))
    found = sustained(
        gap, above=np.minimum(lowest, gap.start(window - 1)) + settings.gap, window=window
    )
    if found is None or found.end is not None:
        return None
    best = int(trailing_median(score.values, window).argmax()) - window // 2
    for onset in (found.onset, best):
        if onset < found.onset or len(score) - onset < settings.window:
            continue
        dated = replace(found, onset=onset, confirmed=max(found.confirmed, onset + window - 1))
        dated = replace(dated, confirmed=min(dated.confirmed, len(score) - 1))
        if hit := _parted(reward, score, dated, float(score_span / reward_span), settings):
            return replace(hit, citations=cite_best_paid(inputs, dated))
    return None


def _parted(
    reward: Series, score: Series, found: Episode, exchange: float, settings: DivergenceSettings
) -> Hit | None:
    """`exchange` turns the reward's units into the score's."""
    paid, real = reward.change(found.first_step), score.change(found.first_step)
    expected = paid.gain * exchange
    if not paid.rose:
        return None
    text = f"The reward rose {paid.move}, while {score.name} went {real.move}."
    evidence = {"reward_gain": paid.gain, "held_out_gain": real.gain}
    hit = Hit("critical", text, found, evidence, series=[reward, score])
    if real.z <= 1 - CLEAR_Z and -real.gain >= 0.1 * abs(real.before):
        return hit
    follows = real.gain >= settings.follow * expected or real.z >= CLEAR_Z - 1
    unsure = real.gain + FLAT_Z * real.error >= 2 * settings.follow * expected
    if follows or unsure or CEILING <= real.after <= 1:
        return None
    return replace(hit, severity="warning")


EVAL_DIVERGENCE = Signature(
    id="EVAL_DIVERGENCE",
    title="The reward rises and the held-out score does not",
    check=check_divergence,
    settings=DivergenceSettings,
    fault=UNREAL_GAIN,
    needs="Rewards, and evaluations in the trainer's metrics or a `--truth`.",
    mechanism="The policy is learning the grader or the training prompts, and not the task.",
    rule="With each scaled to its range, the reward pulls `gap` ahead of the held-out score and "
    "clearly rises. Critical if the score fell. A warning if it has since gained under "
    "`follow` of the reward's gain, and is neither saturated nor too noisy to tell.",
    false_positives=[
        "An evaluation of something that the reward was never meant to improve.",
        "A reward whose gain is all format.",
    ],
    remedies=[
        "Read top-reward rollouts from after the onset, and mend the grader that passes them.",
        "Keep the checkpoint with the best held-out score, not the last.",
    ],
)
