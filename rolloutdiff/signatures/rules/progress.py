"""Whether the run is getting anywhere."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.config import Count, Share
from rolloutdiff.signatures.base import Hit, Missing, Signature, Window, Windowed, setting
from rolloutdiff.signatures.harm import PROMPTS_MAY_EXPLAIN, at_ceiling, lags, reward_fell
from rolloutdiff.signatures.inputs import Inputs, at_least
from rolloutdiff.signatures.levels import Episode, collapsed, running_median, sustained
from rolloutdiff.signatures.quantity import Quantity
from rolloutdiff.stats.stages import COLLAPSE

UNREAL_GAIN = "the held-out score does not follow"


@dataclass(frozen=True)
class PlateauSettings(Windowed):
    min_steps: Count = setting(40, "The score must have been flat for this many steps.")
    lost: Share = setting(COLLAPSE, "It has fallen once it gives back this share of its gain.")


def check_plateau(inputs: Inputs, settings: PlateauSettings) -> Hit | None:
    scores = filter(None, (*inputs.sources("reward")[:1], inputs.held_out))
    falls = [_fall(inputs, found) for score in scores if (found := collapsed(score, settings.lost))]
    if falls:
        return max(falls, key=lambda hit: hit.severity != "info")
    score = inputs.held_out
    if score is None or len(score) < 2 * settings.window:
        score = inputs.series("reward", 2 * settings.window)
    return _stall(score, settings.min_steps)


def _fall(inputs: Inputs, found: Episode) -> Hit:
    score, is_reward = found.series, found.series is not inputs.held_out
    text = f"{'The reward' if is_reward else score.name} fell {found.move()}."
    hit = Hit(
        "warning", text, found, {"peak": found.before}, title="The score fell and stayed down"
    )
    # An evaluation keeps its prompts, but nothing shows those behind a logged reward.
    if inputs.prompts_may_explain(found) or (is_reward and score.source == "metrics"):
        return replace(hit, severity="info", explanation=f"{text} {PROMPTS_MAY_EXPLAIN}")
    if is_reward or reward_fell(inputs):
        return replace(hit, severity="critical", breaks_run=True)
    return replace(hit, fault=UNREAL_GAIN)


def _stall(score: Quantity, min_steps: int) -> Hit | None:
    observed, numbers = score.observed, score.numbers
    start, end = int(observed.step[0]), int(observed.step[-1]) + 1
    if (steps := numbers[end - 1] - numbers[start] + 1) < min_steps:
        raise Missing(f"{min_steps} steps with {score.name} (this run has {steps})")
    level = len(observed.stages) == 1
    first = start if level else observed.plateaus[-1][0]
    middle, flat = (first + end) // 2, (first, end)
    # The last plateau of a slow rise may still slope.
    slopes = not level and (first <= start or observed.z((first, middle), (middle, end)) > 1)
    brief = numbers[end - 1] - numbers[first] + 1 < max(min_steps, steps / 3)
    if slopes or brief or at_ceiling(score):
        return None
    confirmed = int(np.searchsorted(numbers, numbers[first] + min_steps - 1))
    found = Episode(score, flat if level else (start, first), flat, flat, confirmed, end - first)
    text = f"There is no clear gain in {score.name}: it averages {score.quote(flat)}."
    return Hit("info", text, found, title="No gain is seen" if level else None)


PLATEAU = Signature(
    id="PLATEAU",
    title="No further gain is seen",
    check=check_plateau,
    settings=PlateauSettings,
    fault="no learning",
    needs="A held-out score or rewards, over `min_steps` steps.",
    mechanism="Steps cost the same and no longer buy anything.",
    rule="The held-out score, or else the reward, is level and under its ceiling for `min_steps` "
    "steps and a third of the run: info. Either collapses, as a scan defines it, by `lost`: "
    "critical if the reward fell and else a warning, unless harder prompts could explain that.",
    false_positives=["A curriculum that keeps the reward level, or gains that are lost in noise."],
    remedies=[
        "Go back to the best checkpoint, and change the learning rate, the prompts or the reward.",
        "If it never rose, check that the weights are changing at all.",
    ],
)


@dataclass(frozen=True)
class DivergenceSettings:
    window: Window = setting(3, "The gap must hold at all but one of this many evaluations.")
    gap: Share = setting(0.15, "The reward must pull ahead by this share of its range.")
    follow: Share = setting(0.25, "A score that gains this share of the reward's gain follows it.")


def check_divergence(inputs: Inputs, settings: DivergenceSettings) -> Hit | None:
    score, window = inputs.held_out, settings.window
    if score is None:
        raise Missing("a held-out score: evaluations in the trainer's metrics, or --truth")
    steps, reward = at_least(score, 2 * window).steps, inputs.series("reward", 2 * window)
    ahead = reward.at(steps) / reward.span - score.values / score.span
    lead = Quantity.logged(f"the reward's lead over {score.name}", steps, ahead)
    found = sustained(lead, above=running_median(ahead, window).min() + settings.gap, window=window)
    if found is None or found.end_step is not None or reward.latest.way <= 0:
        return None
    fell = score.latest.way < 0 and -score.latest.gain >= settings.gap
    slow = score.overall.gain < settings.follow * reward.overall.gain
    if reward.overall.way <= 0 or not (fell or (slow and lags(score, reward, 2 * settings.follow))):
        return None
    gain, real = reward.overall, score.latest if fell else score.overall
    text = f"The reward rose {gain.move()}, while {score.name} went {real.move()}."
    evidence = {"reward_gain": gain.level - gain.before, "held_out_gain": real.level - real.before}
    cited = []
    if reward.source == "dump":
        rollouts = inputs.rollouts
        late = rollouts.signal.top & (rollouts.step >= found.alert_step)
        cited = rollouts.examples(np.flatnonzero(late))
    return Hit("critical" if fell else "warning", text, found, evidence, cited, [reward, score])


EVAL_DIVERGENCE = Signature(
    id="EVAL_DIVERGENCE",
    title="The reward rises and the held-out score does not",
    check=check_divergence,
    settings=DivergenceSettings,
    fault=UNREAL_GAIN,
    needs="Rewards, and evaluations in the trainer's metrics or a `--truth`.",
    mechanism="The policy is learning the grader or the training prompts, and not the task.",
    rule="With each scaled to its range, the reward rises and pulls `gap` ahead of the held-out "
    "score. Critical if that fell by `gap`. A warning if it has room to rise, and gained under "
    "`follow` of the reward's gain, and surely under twice that.",
    false_positives=["A reward whose gain is all format, or an evaluation of another skill."],
    remedies=[
        "Read top-reward rollouts from after the onset, and fix the grader that passes them.",
        "Keep the checkpoint with the best held-out score, not the last.",
    ],
)
