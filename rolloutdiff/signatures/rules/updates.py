"""The mechanics of an update: gradients, clipping, the critic and the clock."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.config import Count, Share
from rolloutdiff.numbers import percent
from rolloutdiff.schema import Severity
from rolloutdiff.signatures.base import Factor, Hit, Missing, Signature, Windowed, setting
from rolloutdiff.signatures.harm import NO_SIGNAL, reward_fell, weigh
from rolloutdiff.signatures.inputs import NEEDS, Inputs, at_least
from rolloutdiff.signatures.levels import Episode, median_so_far, sustained
from rolloutdiff.signatures.quantity import Quantity
from rolloutdiff.stats.arrays import Floats, divide

#: A longer run has more chances of a few bad norms, so it needs one more each time it doubles this.
LONG_RUN = 200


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
    if not at_least(norm, settings.window).values.any():
        text = "The gradient norm is 0 at every logged step: nothing is trained, or it is not kept."
        steps = int(norm.steps[0]), None
        return Hit("info", text, title="There is no gradient", fault="no learning", steps=steps)
    values = np.where(np.isfinite(norm.values), norm.values, np.nan)
    usual = median_so_far(np.where(values > 0, values, np.nan))
    if hit := _unstable(inputs, Quantity.logged(norm.name, norm.steps, values), usual, settings):
        return hit
    limit = settings.vanished * np.nan_to_num(usual[~np.isnan(values)])
    if (found := sustained(norm.finite(), below=limit, window=settings.window)) is None:
        return None
    hit = weigh(inputs, found, f"The gradient norm fell {found.move()}.")
    # Tied groups give no gradient, and are judged by their own rule.
    tied = inputs.optional("tied_groups")
    if tied and np.median(tied.values[-settings.window :]) > 0.5:
        hit = Hit("info", f"The gradient norm fell {found.move()}, as most groups tie.", found)
    return replace(hit, title="The gradient vanished", fault=NO_SIGNAL)


def _unstable(inputs: Inputs, norm: Quantity, usual: Floats, rule: GradientSettings) -> Hit | None:
    broken = np.isnan(norm.values)
    for counts in inputs.logged_all("nonfinite_gradients"):
        broken |= np.isin(norm.steps, counts.steps[counts.values > 0])
    bad = broken | (norm.values > rule.factor * usual)
    if not bad[-rule.window :].all():
        bad[: rule.window] = False  # loss scaling and the optimizer settle in these
    needed = rule.bad_steps + np.log2(np.maximum(np.arange(len(bad)) / LONG_RUN, 1)).astype(int)
    fired = np.flatnonzero(
        np.convolve(bad, np.ones(min(rule.span, len(bad))))[: len(bad)] >= needed
    )
    if not len(fired):
        return None
    at = np.flatnonzero(bad)
    at = at[at > fired[0] - rule.span]
    spell, lost = (int(at[0]), len(bad)), int(broken[at].sum())
    found = Episode(norm, (0, spell[0] or len(bad)), spell, spell, int(fired[0]), len(at))
    kinds = {"not finite": lost, f"over {rule.factor:g} times its median": len(at) - lost}
    said = " and ".join(f"{kind} at {count}" for kind, count in kinds.items() if count)
    text = f"From step {found.first_step}, the gradient norm was {said} "
    text += f"of {len(bad) - at[0]} logged steps."
    # Clipping absorbs a spike, but an update that is not finite is lost.
    severity: Severity = "warning" if lost >= rule.bad_steps else "info"
    if broken[-rule.window :].mean() >= 0.5:
        severity = "critical"
    elif reward_fell(inputs):
        severity, text = "critical", f"{text} The reward fell too."
    return Hit(severity, text, found, {"spikes": len(at) - lost, "not_finite": lost})


GRAD_PATHOLOGY = Signature(
    id="GRAD_PATHOLOGY",
    title="Gradients are unstable",
    check=check_gradient,
    settings=GradientSettings,
    needs="The gradient norm, in the trainer's metrics.",
    mechanism="Overflow or huge importance ratios swamp the update, or no gradient arrives at all.",
    rule="After the first `window` points, `bad_steps` norms within `span` are spikes (info) or "
    "not finite (a warning). Critical if the reward fell, or half of the latest are not finite. A "
    "norm that stays under `vanished` is a warning if it did harm.",
    false_positives=["Spikes that gradient clipping absorbs: trainers log the norm before it."],
    remedies=[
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
    found = sustained(clip, above=settings.fraction, window=settings.window, must_change=False)
    if found is None:
        return None
    if found.level >= settings.factor * found.before:
        return weigh(inputs, found, f"The share of clipped tokens rose {found.move(percent)}.")
    text = (
        f"The share of clipped tokens is {clip.quote(found.late, percent)}, much as at the start."
    )
    return Hit("info", f"{text} That may be by design.", found)


CLIP_SATURATION = Signature(
    id="CLIP_SATURATION",
    title="Much of each update is clipped away",
    check=check_clipping,
    settings=ClipSettings,
    needs="The policy's clip fraction, in the trainer's metrics.",
    mechanism="The policy is so far from the one that sampled that many tokens give no gradient.",
    rule="It stays above `fraction`. A warning if it grew by `factor` and did harm.",
    false_positives=["Tight or sequence-level clipping, or a clip range that was narrowed."],
    remedies=["Take fewer updates on each batch, and check how stale the sampler's weights are."],
)


@dataclass(frozen=True)
class ValueSettings(Windowed):
    factor: Factor = setting(3.0, "The value loss must pass this many times its median so far.")


def check_value(inputs: Inputs, settings: ValueSettings) -> Hit | None:
    window = settings.window
    if not inputs.sources("explained_variance"):
        loss = inputs.series("value_loss", 2 * window)
        limit = settings.factor * np.maximum(median_so_far(loss.values), max(loss.start(window), 0))
        found = sustained(loss, above=limit, window=window)
        return weigh(inputs, found, f"The value loss rose {found.move()}.") if found else None
    explained = inputs.series("explained_variance", 2 * window)
    found = sustained(explained, below=0.0, window=window, must_change=False)
    if found is None or (found.from_start and explained.overall.way > 0):  # It is warming up.
        return None
    text = f"The critic's explained variance is {explained.quote(found.late)}: "
    return weigh(inputs, found, text + "it predicts returns worse than their mean does.")


VALUE_DIVERGENCE = Signature(
    id="VALUE_DIVERGENCE",
    title="The critic is not tracking returns",
    check=check_value,
    settings=ValueSettings,
    needs="A critic's explained variance or value loss, in the trainer's metrics.",
    mechanism="A critic that is worse than a constant adds noise and bias to every advantage.",
    rule="Explained variance stays under 0 after a warm-up or, if it is not logged, the value loss "
    "stays above `factor` times its start and its median so far. A warning if it did harm.",
    false_positives=["A critic that was reset, or new tasks that it has yet to learn."],
    remedies=["Warm the critic up first, tune its learning rate, and normalise returns."],
)


@dataclass(frozen=True)
class ThroughputSettings(Windowed):
    factor: Factor = setting(1.4, "Steps must take this many times as long as at the start.")


def check_throughput(inputs: Inputs, settings: ThroughputSettings) -> Hit | None:
    time, window = inputs.series("step_time", 2 * settings.window), settings.window
    limit = settings.factor * time.start(window)
    if length := inputs.optional("length", window):
        limit *= max(float(divide(np.median(length.values[-window:]), length.start(window))), 1)
    if (found := sustained(time, above=limit, window=window)) is None:
        return None
    text = f"Step time went {found.move()}."
    return Hit("info", text + " Longer responses do not explain it." * bool(length), found)


THROUGHPUT_ROT = Signature(
    id="THROUGHPUT_ROT",
    title="Steps are slowing down",
    check=check_throughput,
    settings=ThroughputSettings,
    follows=("length", "turns", "tool_calls"),
    needs="Step times in the trainer's metrics, or rollout timings in the dump.",
    mechanism="A leak, a fragmented cache or a slow grader takes more of each step.",
    rule="Step time stays above `factor` times its start, allowing for longer responses. Info.",
    false_positives=["Other jobs on the same hardware, or a batch size that was raised."],
    remedies=["Compare the trainer's timings of generation, grading and update across the onset."],
)
