"""Whether the run is getting anywhere."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rolloutdiff.config import Count, Share
from rolloutdiff.signatures.base import Hit, Missing, Signature, Window, Windowed, setting
from rolloutdiff.signatures.inputs import Inputs, too_short
from rolloutdiff.signatures.learning import CEILING, at_ceiling, logged_range
from rolloutdiff.signatures.rollouts import Rollouts, bounds
from rolloutdiff.signatures.series import (
    CLEAR_Z,
    FLAT_Z,
    Episode,
    Series,
    episode,
    find_onset,
    sustained,
    trailing_median,
)


@dataclass(frozen=True)
class PlateauSettings(Windowed):
    min_steps: Count = setting(40, "The score must have been flat for this many steps.")
    lost: Share = setting(0.5, "It has fallen once it gives back this share of its gain.")


def check_plateau(inputs: Inputs, settings: PlateauSettings) -> Hit | None:
    score = inputs.held_out
    if score is None or len(score) < 2 * settings.window:
        score = inputs.series("reward", 2 * settings.window)
    if fall := _fall(inputs, score, settings):
        return fall
    steps = int(score.steps[-1] - score.steps[0]) + 1
    if steps < settings.min_steps:
        raise Missing(f"{settings.min_steps} steps (this run has {steps})")
    found = _flat(score, settings)
    if found is None or at_ceiling(inputs):
        return None
    if found.from_start:
        change = score.change()
        text = f"There is no clear gain in {score.name} over {steps} steps: {change.before:.3g} "
        text += f"in the first third and {change.after:.3g} in the last."
        return Hit("info", text, found, title="Nothing is being learned")
    text = f"There is no clear gain in {score.name} since step {found.first_step}"
    return Hit("info", f"{text}; it stays near {found.level:.3g}.", found)


def _flat(score: Series, settings: PlateauSettings) -> Episode | None:
    """The first stretch that was flat for half of the run so far, and that still is."""
    count = 2 * settings.window
    while count <= len(score):
        seen = score.where(slice(count))
        onset = 0
        if seen.overall().z >= CLEAR_Z - 1:
            # Read backwards and upside down, the end of a rise is an onset.
            onset = count - find_onset(-seen.values[::-1])[0]
        flat = seen.where(slice(onset, None))
        if (
            2 * onset <= count
            and flat.steps[-1] - flat.steps[0] + 1 >= settings.min_steps
            and flat.change().z < FLAT_Z - 1
            and score.where(slice(onset, None)).overall().z < CLEAR_Z - 1
        ):
            level = float(flat.values.mean()) + 2 * score.noise()
            return episode(score, onset, count - 1, None, score.values[onset:] <= level)
        count += max(count // 8, 2)
    return None


def _fall(inputs: Inputs, score: Series, settings: PlateauSettings) -> Hit | None:
    start = score.start(settings.window)
    peaks = np.maximum.accumulate(trailing_median(score.values, settings.window))
    low, high = _range(inputs, score)
    drop = np.maximum(settings.lost * (peaks - start), max(0.15 * (high - low), 2 * score.noise()))
    found = sustained(score, below=peaks - drop, window=settings.window)
    if found is None or found.end is not None:
        return None
    peak = float(peaks[found.confirmed])
    text = f"From step {found.first_step}, {score.name} fell from {peak:.3g} to {found.level:.3g}."
    hit = Hit("warning", text, found, {"peak": peak}, title="The score fell and stayed down")
    if score.source == "metrics" and score is inputs.held_out:
        return hit
    if (
        score.name == "reward"
        and score.source == "dump"
        and _same_prompts_fell(inputs.rollouts, found)
    ):
        return replace(hit, explanation=f"{text} It fell on the same prompts too.")
    return replace(hit, severity="info", explanation=f"{text} Harder prompts could explain that.")


def _same_prompts_fell(rollouts: Rollouts, found: Episode) -> bool:
    step, reward = pl.col("step"), pl.col("reward")
    late = step >= (found.first_step + found.alert_step) // 2
    change = reward.filter(late).mean() - reward.filter(step < found.first_step).mean()
    table = rollouts.run.table.group_by("prompt_id", maintain_order=True).agg(change)
    changes = table["reward"].drop_nulls().to_numpy()
    return len(changes) >= 5 and changes.mean() < -CLEAR_Z * changes.std() / len(changes) ** 0.5


def _range(inputs: Inputs, score: Series) -> tuple[float, float]:
    if score.source == "metrics":
        return logged_range(score)
    values = inputs.truth_values if score is inputs.held_out else None
    return bounds(inputs.rollouts.reward if values is None else values)


PLATEAU = Signature(
    id="PLATEAU",
    title="Learning has stopped",
    check=check_plateau,
    settings=PlateauSettings,
    fault="no learning",
    needs="A held-out score or rewards, over `min_steps` steps.",
    mechanism="Steps cost the same and no longer buy anything.",
    rule="The held-out score, or else the reward, has no clear gain for `min_steps` steps and half "
    "of the run, and the reward is not at its ceiling: info. A score that stays down after losing "
    "`lost` of its gain and 15% of its range is a warning if it is an evaluation or fell on the "
    "same prompts, and otherwise info.",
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
    gap = Series(f"the reward's lead over {score.name}", score.source, score.steps, ahead)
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
            return hit
    return None


def _parted(
    reward: Series, score: Series, found: Episode, exchange: float, settings: DivergenceSettings
) -> Hit | None:
    """`exchange` turns the reward's units into the score's."""
    paid, real = reward.change(found.first_step), score.change(found.first_step)
    expected = paid.gain * exchange
    if not paid.rose:
        return None
    text = (
        f"From step {found.first_step} the reward rose from {paid.before:.3g} to {paid.after:.3g}, "
        f"while {score.name} went from {real.before:.3g} to {real.after:.3g}."
    )
    evidence = {"reward_gain": paid.gain, "held_out_gain": real.gain}
    hit = Hit("critical", text, found, evidence, series=[reward, score])
    if real.z <= 1 - CLEAR_Z and -real.gain >= 0.1 * abs(real.before):
        return hit
    follows = real.gain >= settings.follow * expected or real.z >= CLEAR_Z - 1
    unsure = real.gain + FLAT_Z * real.error >= 2 * settings.follow * expected
    if follows or unsure or CEILING <= real.after <= 1 or score.overall().rose:
        return None
    return replace(hit, severity="warning")


EVAL_DIVERGENCE = Signature(
    id="EVAL_DIVERGENCE",
    title="The reward rises and the held-out score does not",
    check=check_divergence,
    settings=DivergenceSettings,
    needs="Rewards, and evaluations in the trainer's metrics or a `--truth`.",
    mechanism="The policy is learning the grader or the training prompts, and not the task.",
    rule="With each scaled to its range, the reward pulls `gap` ahead of the held-out score and "
    "clearly rises. Critical if the score fell. A warning if it never clearly rose, gained under "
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
