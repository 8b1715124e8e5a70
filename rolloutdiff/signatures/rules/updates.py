"""The mechanics of an update: gradients, clipping, the critic and the clock."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.config import Count, Share
from rolloutdiff.numbers import number, percent
from rolloutdiff.schema import Severity
from rolloutdiff.signatures.base import Factor, Hit, Missing, Signature, Windowed, setting
from rolloutdiff.signatures.episodes import Episode, episode, sustained
from rolloutdiff.signatures.inputs import NEEDS, Inputs, too_short
from rolloutdiff.signatures.learning import at_ceiling, reward_fell
from rolloutdiff.signatures.series import (
    FLAT_Z,
    Flags,
    Floats,
    Series,
    median_so_far,
    trailing_median,
    trailing_sum,
)


@dataclass(frozen=True)
class GradientSettings(Windowed):
    factor: Factor = setting(10.0, "A spike is this many times the median norm so far.")
    bad_steps: Count = setting(3, "This many bad norms fire; one more at 400 points, at 800, ...")
    span: Count = setting(50, "They must fall within this many points.")
    vanished: Share = setting(0.01, "A norm under this share of the median so far has vanished.")


def check_gradient(inputs: Inputs, settings: GradientSettings) -> Hit | None:
    norm = next(iter(inputs.logged_all("grad_norm")), None)
    if norm is None:
        raise Missing(NEEDS["grad_norm"])
    if len(norm) < settings.window:
        raise too_short(norm, settings.window)
    live = norm.where(np.isfinite(norm.values) & (norm.values > 0))
    usual = np.ones(len(norm))
    if len(live):
        usual = replace(live, values=median_so_far(live.values, settings.window)).at(norm.steps)
    large = norm.values > settings.factor * usual
    return _unstable(inputs, norm, large, settings) or _absent(inputs, norm, usual, settings)


def _unstable(inputs: Inputs, norm: Series, large: Flags, settings: GradientSettings) -> Hit | None:
    broken = ~np.isfinite(norm.values)
    for counts in inputs.logged_all("nonfinite_gradients"):
        broken |= np.isin(norm.steps, counts.steps[counts.values > 0])
    bad = broken | large
    if not bad[-settings.window :].all():
        bad[: settings.window] = False  # loss scaling and the optimizer settle in these
    needed = settings.bad_steps + np.log2(np.maximum(np.arange(len(bad)) / 200, 1)).astype(int)
    recent = trailing_sum(bad, settings.span)
    if not (recent >= needed).any():
        return None
    confirmed = int((recent >= needed).argmax())
    first = max(confirmed - settings.span + 1, 0)
    onset = first + int(bad[first:].argmax())
    drawn = replace(norm, values=np.where(np.isfinite(norm.values), norm.values, np.nan))
    found = episode(drawn, onset, confirmed, None, bad[onset:][bad[onset:]])
    nonfinite, spikes = int((bad & broken)[onset:].sum()), int((bad & ~broken)[onset:].sum())
    kinds = [f"not finite at {nonfinite}"] * bool(nonfinite)
    kinds += [f"over {settings.factor:g} times its median at {spikes}"] * bool(spikes)
    text = f"From step {found.first_step}, the gradient norm was {' and '.join(kinds)} "
    text += f"of {len(bad) - onset} logged steps."
    severity: Severity = "warning" if (recent >= needed + 2).any() or nonfinite >= 3 else "info"
    if bad[-settings.window :].mean() >= 0.5:
        severity = "critical"
    elif reward_fell(inputs, found.first_step):
        severity, text = "critical", f"{text} The reward fell meanwhile."
    return Hit(severity, text, found, {"spikes": spikes, "not_finite": nonfinite})


def _absent(inputs: Inputs, norm: Series, usual: Floats, settings: GradientSettings) -> Hit | None:
    known = np.isfinite(norm.values)
    norm, limit = norm.where(known), settings.vanished * usual[known]
    found = sustained(norm, below=limit, window=settings.window, must_change=False)
    if found is None or (found.from_start and norm.values.any()):
        return None
    if found.from_start:
        text = "The gradient norm is 0 at every logged step: nothing is trained, or it is not kept."
        return Hit("info", text, found, title="There is no gradient", fault="no learning")
    text = f"The gradient norm fell {found.move()}."
    hit = Hit("warning", text, found, title="The gradient vanished")
    tied = inputs.optional("tied_groups")
    if at_ceiling(inputs) or (tied is not None and tied.now(settings.window) >= 0.8):
        return replace(hit, severity="info", fault="no signal")
    return hit


GRAD_PATHOLOGY = Signature(
    id="GRAD_PATHOLOGY",
    title="Gradients are unstable",
    check=check_gradient,
    settings=GradientSettings,
    needs="The gradient norm, in the trainer's metrics.",
    mechanism="Overflow or a few huge importance ratios swamp the update, or no gradient reaches "
    "the weights at all.",
    rule="A norm is bad if it is not finite or is a spike; the first `window` points are let off. "
    "`bad_steps` of them within `span` points are info. Two more, or three that are not finite, "
    "are a warning. It is critical if half of the latest norms are bad or the reward fell. A norm "
    "that stays under `vanished` is a warning, unless tied groups explain it.",
    false_positives=["Spikes that gradient clipping absorbs: trainers log the norm before it."],
    remedies=[
        "Read the batches at the first bad steps, looking for extreme lengths or rewards.",
        "Clip gradients harder, lower the learning rate, or train in bf16 in place of fp16.",
        "If the norm is zero, check that the weights are trainable and the loss mask is not empty.",
    ],
)


@dataclass(frozen=True)
class ClipSettings(Windowed):
    fraction: Share = setting(0.25, "The clip fraction must stay above this.")
    factor: Factor = setting(1.5, "For a warning it must also have grown by this factor.")


def check_clipping(inputs: Inputs, settings: ClipSettings) -> Hit | None:
    clip = inputs.series("clip_fraction", settings.window)
    limit = max(settings.fraction, settings.factor * clip.start(settings.window))
    if found := sustained(clip, above=limit, window=settings.window):
        return Hit("warning", f"The share of clipped tokens rose {found.move(percent)}.", found)
    found = sustained(clip, above=settings.fraction, window=settings.window, must_change=False)
    if found is None:
        return None
    text = f"{percent(found.mean)} of tokens are clipped, much as at the start."
    return Hit("info", f"{text} That may be by design.", found)


CLIP_SATURATION = Signature(
    id="CLIP_SATURATION",
    title="Much of each update is clipped away",
    check=check_clipping,
    settings=ClipSettings,
    needs="The policy's clip fraction, in the trainer's metrics.",
    mechanism="The policy being trained is so far from the one that sampled the batch that many "
    "tokens give no gradient.",
    rule="The clip fraction stays above `fraction`. A warning if it grew by `factor` to get there; "
    "info if it was always high, as with tight or sequence-level clipping.",
    false_positives=["A clip range that was narrowed in the middle of the run."],
    remedies=[
        "Take fewer updates on each batch, or lower the learning rate.",
        "Check how stale the sampler's weights are, and that its log-probabilities match.",
    ],
)


@dataclass(frozen=True)
class ValueSettings(Windowed):
    factor: Factor = setting(3.0, "The value loss must pass this many times its median so far.")


def check_value(inputs: Inputs, settings: ValueSettings) -> Hit | None:
    explained = inputs.optional("explained_variance", 2 * settings.window)
    if explained is not None:
        return _unexplained(inputs, explained, settings.window)
    if not inputs.logged_all("value_loss"):
        if inputs.logged_all("explained_variance"):
            inputs.series("explained_variance", 2 * settings.window)
        raise Missing("a critic's explained variance or value loss in the trainer's metrics")
    loss = inputs.series("value_loss", 2 * settings.window)
    usual = np.maximum(median_so_far(loss.values, settings.window), 0)
    limit = settings.factor * np.maximum(usual, loss.start(settings.window))
    found = sustained(loss, above=limit, window=settings.window)
    if found is None:
        return None
    text = f"The value loss rose {found.move()}."
    scale = inputs.optional("reward_std") or inputs.optional("reward")
    if scale is not None and found.level < found.before * _growth(scale, found) ** 2:
        return Hit("info", f"{text} Rewards grew enough to explain that.", found)
    return Hit("warning", text, found)


def _unexplained(inputs: Inputs, explained: Series, window: int) -> Hit | None:
    found = sustained(explained, below=0.0, window=window, must_change=False)
    if found is None:
        return None
    spread = inputs.optional("reward_std")
    if spread is not None and spread.now(window) < trailing_median(spread.values, window).max() / 3:
        return None
    if found.from_start and (len(explained) < 4 * window or explained.change().z >= FLAT_Z):
        return None  # the critic is still warming up
    text = f"The critic's explained variance is {number(found.mean)} from step {found.first_step}: "
    text += "it predicts returns worse than their mean does."
    if spread is None and at_ceiling(inputs):
        return Hit("info", f"{text} At the reward's ceiling there may be little to predict.", found)
    return Hit("warning", text, found)


def _growth(series: Series, found: Episode) -> float:
    """By what factor a series grew in size over an episode; at least 1."""
    change = series.change(found.first_step)
    return max(abs(change.after / change.before), 1.0) if change.before else math.inf


VALUE_DIVERGENCE = Signature(
    id="VALUE_DIVERGENCE",
    title="The critic is not tracking returns",
    check=check_value,
    settings=ValueSettings,
    needs="A critic's explained variance or value loss, in the trainer's metrics.",
    mechanism="A critic that is worse than a constant adds noise and bias to every advantage.",
    rule="Explained variance stays under 0, other than while the critic warms up or when returns "
    "hardly vary. If it is not logged: the value loss stays above `factor` times both its start "
    "and its median so far. A warning; info if the growth of the rewards explains the loss.",
    false_positives=["A critic that was reset, or new tasks that it has yet to learn."],
    remedies=[
        "Warm the critic up before the policy, and tune its learning rate on its own.",
        "Normalise returns, and check the value clip range against their scale.",
    ],
)


@dataclass(frozen=True)
class ThroughputSettings(Windowed):
    factor: Factor = setting(1.4, "Steps must take this many times as long as at the start.")


def check_throughput(inputs: Inputs, settings: ThroughputSettings) -> Hit | None:
    time = inputs.series("step_time", 2 * settings.window)
    limit = np.full(len(time), settings.factor * time.start(settings.window))
    length = inputs.optional("length", settings.window)
    if length is not None and length.start(settings.window) > 0:
        limit *= np.maximum(length.at(time.steps) / length.start(settings.window), 1)
    found = sustained(time, above=limit, window=settings.window)
    if found is None:
        return None
    text = f"Step time went {found.move()}."
    return Hit("info", text + (" Longer responses do not explain it." if length else ""), found)


THROUGHPUT_ROT = Signature(
    id="THROUGHPUT_ROT",
    title="Steps are slowing down",
    check=check_throughput,
    settings=ThroughputSettings,
    needs="Step times in the trainer's metrics, or rollout timings in the dump.",
    mechanism="A leak, a fragmented cache or a slow grader takes more of each step.",
    rule="Step time stays above `factor` times its start, after allowing for longer responses. "
    "Always info.",
    false_positives=["Other jobs on the same hardware.", "A batch size that was raised."],
    remedies=["Compare the trainer's timings of generation, grading and update across the onset."],
)
