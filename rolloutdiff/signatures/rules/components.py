"""One part of the reward that is earned while the task is not done."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.config import Share
from rolloutdiff.numbers import percent
from rolloutdiff.signatures.base import Hit, Missing, Signature, Windowed, setting
from rolloutdiff.signatures.episodes import Episode, sustained
from rolloutdiff.signatures.flagged import cite_best_paid, cite_chosen, flagged
from rolloutdiff.signatures.inputs import Inputs, too_short
from rolloutdiff.signatures.learning import (
    SERIOUS_FALL,
    Component,
    components,
    correctness,
    named_for,
    role,
)
from rolloutdiff.signatures.rollouts import Rollouts, scaled
from rolloutdiff.signatures.series import FLAT_Z, Flags
from rolloutdiff.stats.scales import bounds

FAULT = "side reward"


@dataclass(frozen=True)
class GamingSettings(Windowed):
    rise: Share = setting(0.3, "The maxed component must have risen by this share of its range.")
    top: Share = setting(0.9, "It is maxed from this share of its range.")
    stalled: Share = setting(0.7, "A flat component is stalled under this share of its range.")


def check_gaming(inputs: Inputs, settings: GamingSettings) -> Hit | None:
    parts = components(inputs)
    if len(parts) < 2:
        raise Missing("two or more reward components, in the dump or the trainer's metrics")
    longest = max((part.series for part in parts), key=len)
    if len(longest) < 2 * settings.window:
        raise too_short(longest, 2 * settings.window)
    tasks = [part for part in parts if role(part.series.name) in ("correctness", "other")]
    for part in parts:
        found = _maxed(part, settings) if role(part.series.name) in ("format", "other") else None
        if found is None:
            continue
        others = [task for task in tasks if task is not part]
        if any(task.series.change(found.first_step).z >= FLAT_Z for task in others):
            continue
        for task in others:
            if hit := _left_behind(task, found, settings):
                return replace(hit, citations=cite_best_paid(inputs, found))
    return None


def _maxed(part: Component, settings: GamingSettings) -> Episode | None:
    limit = part.low + settings.top * (part.high - part.low)
    found = sustained(part.series, above=limit, window=settings.window)
    if found is None or found.end is not None:
        return None
    start = min(found.before, part.series.start(settings.window))
    return found if part.position(found.level) - part.position(start) >= settings.rise else None


def _left_behind(task: Component, found: Episode, settings: GamingSettings) -> Hit | None:
    change = task.series.change(found.first_step)
    maxed, name = found.series.name, task.series.name
    text = f"{maxed} rose to its ceiling, {found.move()}, while "
    evidence = {"maxed": maxed, "stalled": name}
    if change.fell and -change.gain >= SERIOUS_FALL * (task.high - task.low):
        text += f"{name} fell {change.move}."
        return Hit("warning", text, found, evidence, series=[task.series])
    # A format is meant to be learned first, so the task gets as long again to follow.
    waited = len(found.series) - found.confirmed >= min(found.confirmed, 2 * settings.window)
    # A logged mean shows no ceiling of its own, so the maxed component's stands in.
    ceiling = task.high if task.series.source == "dump" else max(task.high, min(found.level, 1.0))
    low = change.after < task.low + settings.stalled * (ceiling - task.low)
    unused = np.ptp(task.series.values) == 0 and role(name) != "correctness"
    sure = change.gain + FLAT_Z * change.error < SERIOUS_FALL * (ceiling - task.low)
    if role(maxed) != "format" or unused or not (waited and low and sure):
        return None
    text += f"{name} shows no clear gain: it went {change.move}."
    return Hit("warning", text, found, evidence, series=[task.series])


FORMAT_GAMING = Signature(
    id="FORMAT_GAMING",
    title="One reward component is maxed and another is left behind",
    check=check_gaming,
    settings=GamingSettings,
    fault=FAULT,
    needs="Two or more reward components, in the dump or the trainer's metrics.",
    mechanism="The policy collects the part of the reward that is easy to get, and gives up on "
    "the task.",
    rule="A component that is not named for correctness or as a penalty rises by `rise` and stays "
    "above `top`, and no task component has risen since. A warning if a task component fell, or "
    "if the maxed one is named for format and a task component is still `stalled` after the same "
    "time again (at most two windows). Components with no weight are left out.",
    false_positives=["A task so hard that it has yet to move, long after its format was learned."],
    remedies=[
        "Read the rollouts that max the component, and check that they deserve it.",
        "Pay for format only when the answer is right, or lower its weight.",
    ],
)


@dataclass(frozen=True)
class FormatOnlySettings:
    pay: Share = setting(0.6, "A wrong rollout must earn this share of what a right one does.")
    share: Share = setting(0.05, "This share of rollouts must be paid so.")
    format: str | None = setting(None, "The format column, if its name does not say.")
    correctness: str | None = setting(None, "The correctness column, if its name does not say.")


def check_format_only(inputs: Inputs, settings: FormatOnlySettings) -> Hit | None:
    rollouts = inputs.rollouts
    names = [settings.format] if settings.format else named_for(rollouts, "format")
    right = correctness(inputs, settings.correctness)
    if not names or right is None:
        raise Missing("a format score and a correctness score; name them in [FORMAT_ONLY_WINS]")
    formatted = np.mean([scaled(rollouts.numbers(name)) for name in names], axis=0) >= 0.9
    # Scores that all sit near the top of their scale have no wrong ones among them.
    low, high = bounds(right[1])
    wrong = right[1] <= min(low, 0) + 0.1 * (high - min(low, 0))
    full = _full_pay(rollouts, right[0], scaled(right[1]) >= 0.9, wrong & formatted)
    floor = min(bounds(rollouts.reward)[0], 0.0)
    if full is None or full <= floor:
        return None
    pay = (
        np.minimum(rollouts.reward - floor, _format_pay(rollouts, names)) / (full - floor)
    ).round(6)
    if (wrong & ~formatted).sum() >= 5 and (pay[wrong & ~formatted] >= settings.pay).mean() > 0.5:
        return None  # wrong answers are paid whatever their format
    chosen = formatted & wrong & (pay >= settings.pay)
    found = flagged(rollouts, "the share paid for format alone", chosen, settings.share)
    if found is None:
        return None
    earned = float(np.median(pay[found.chosen]))
    text = (
        f"{percent(found.level)} of rollouts{found.when} pass {', '.join(names)} and "
        f"fail {right[0]}, yet earn {percent(earned)} of what a right answer does."
    )
    evidence = {**found.evidence(), "pay": earned}
    citations = cite_chosen(rollouts, found.chosen, tail=True)
    return Hit("warning", text, found.episode, evidence, citations, confidence=found.confidence)


def _format_pay(rollouts: Rollouts, names: list[str]) -> float:
    """The most that format adds to a reward, so that it is not blamed for another grader."""
    total = 0.0
    for name in names:
        weight = rollouts.run.info.components.get(name)
        values = rollouts.numbers(name)
        if weight is None or len(np.unique(values)) == 1:  # a constant's weight cannot be fitted
            return np.inf
        low, high = bounds(values)
        total += weight * (high - min(low, 0))
    return total


def _full_pay(rollouts: Rollouts, name: str, right: Flags, wrong: Flags) -> float | None:
    """What a right answer earns. If there is none, what its weight would add to a wrong one."""
    known = np.isfinite(rollouts.reward)
    if (right & ~wrong & known).any():
        return float(np.median(rollouts.reward[right & ~wrong & known]))
    if not (wrong & known).any():
        return None
    earned = float(np.median(rollouts.reward[wrong & known]))
    weight = rollouts.run.info.components.get(name)
    # With nothing to measure it by, a right answer is taken to earn at least 1.
    return earned + weight if weight else max(float(np.nanmax(rollouts.reward)), 1.0)


FORMAT_ONLY_WINS = Signature(
    id="FORMAT_ONLY_WINS",
    title="Format alone earns the reward",
    check=check_format_only,
    settings=FormatOnlySettings,
    scope="rollout",
    fault=FAULT,
    needs="Rewards, a format score and a correctness score.",
    mechanism="A well-formed wrong answer earns most of what a right one does, so being right is "
    "hardly worth the effort.",
    rule="At least `share` of rollouts have a full format score and no correctness, and earn `pay` "
    "of a right answer's reward. A warning. Equal weights for the two stay under the default.",
    false_positives=["A stage of training that is meant to teach the format."],
    remedies=["Pay for format only when the answer is right, or lower its weight."],
)
