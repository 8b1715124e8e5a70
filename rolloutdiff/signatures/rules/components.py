"""One part of the reward that is earned while the task is not done."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.config import Share
from rolloutdiff.numbers import percent
from rolloutdiff.signatures.base import Hit, Missing, Signature, Windowed, setting
from rolloutdiff.signatures.harm import confirmed_collapse, is_task
from rolloutdiff.signatures.inputs import Inputs, at_least
from rolloutdiff.signatures.levels import Episode, is_share, risen
from rolloutdiff.signatures.quantity import Quantity
from rolloutdiff.signatures.roles import named_for, role
from rolloutdiff.signatures.rollouts import scaled
from rolloutdiff.signatures.shares import MIN_PROMPTS, common

FAULT = "side reward"
#: A score is full within this share of the top of its range, and nil within it of the bottom.
MARGIN = 0.1


@dataclass(frozen=True)
class GamingSettings(Windowed):
    rise: Share = setting(0.3, "The maxed component must have risen by this share of its range.")
    top: Share = setting(0.9, "It is maxed from this share of its range.")
    stalled: Share = setting(0.7, "A flat component is stalled under this share of its range.")


def check_gaming(inputs: Inputs, settings: GamingSettings) -> Hit | None:
    parts = inputs.components
    if len(parts) < 2:
        raise Missing("two or more reward components, in the dump or the trainer's metrics")
    at_least(max(parts, key=len), 2 * settings.window)
    hits = []
    for part in (each for each in parts if role(each.name) in ("format", "other")):
        top = part.range[0] + settings.top * part.span
        found = risen(part, top, settings.rise * part.span, settings.window)
        if found is None or found.end_step is not None:
            continue
        tasks = [task for task in parts if is_task(task) and task is not part]
        if not any(task.latest.way > 0 for task in tasks):
            hits += [hit for task in tasks if (hit := _left_behind(inputs, found, task, settings))]
    return max(hits, key=lambda hit: hit.severity != "info", default=None)


def _left_behind(
    inputs: Inputs, found: Episode, task: Quantity, rule: GamingSettings
) -> Hit | None:
    maxed = found.series
    text = f"{maxed.name} rose to its ceiling, {found.move()}, while {task.name}"
    hit = Hit("info", text, found, {"maxed": maxed.name, "stalled": task.name}, series=[task])
    if maxed.source == "dump":
        late = np.flatnonzero(inputs.rollouts.during(found.late) & inputs.rollouts.signal.top)
        hit = replace(hit, citations=inputs.rollouts.examples(late))
    if fall := confirmed_collapse(inputs, task):
        return replace(hit, severity="warning", explanation=f"{text} fell {fall.move()}.")
    low, high = (0, 1) if task.source == "metrics" and is_share(task) else task.range
    unused = np.ptp(task.values) == 0 and role(task.name) != "correctness"
    if (
        role(maxed.name) != "format"
        or unused
        or task.overall.level >= low + rule.stalled * (high - low)
    ):
        return None
    return replace(hit, explanation=f"{text} went {task.overall.move()}.")


FORMAT_GAMING = Signature(
    id="FORMAT_GAMING",
    title="One reward component is maxed and another is left behind",
    check=check_gaming,
    settings=GamingSettings,
    fault=FAULT,
    needs="Two or more reward components, in the dump or the trainer's metrics.",
    mechanism="The policy collects the easy part of the reward, and gives up on the task.",
    rule="A component that is not named for correctness or as a penalty rises by `rise` and stays "
    "above `top`, and no task component rises. A warning if one collapsed; info if the maxed one "
    "is named for format and one is `stalled`.",
    false_positives=["A task so hard that it has yet to move, long after its format was learned."],
    remedies=[
        "Read the rollouts that max the component, and check that they deserve it.",
        "Reward format only when the answer is right, or lower its weight.",
    ],
)


@dataclass(frozen=True)
class FormatOnlySettings:
    pay: Share = setting(0.6, "A wrong rollout must earn this share of what a right one does.")
    share: Share = setting(0.05, "This share of rollouts must be rewarded so.")
    format: str | None = setting(None, "The format column, if its name does not say.")
    correctness: str | None = setting(None, "The correctness column, if its name does not say.")


def check_format_only(inputs: Inputs, settings: FormatOnlySettings) -> Hit | None:
    rollouts, correctness = inputs.rollouts, inputs.correctness(settings.correctness)
    names = [settings.format] if settings.format else named_for(rollouts, "format")
    if not names or correctness is None:
        raise Missing("a format score and a correctness score; name them in [FORMAT_ONLY_WINS]")
    reward, (name, score) = rollouts.reward, correctness
    formatted = np.mean([scaled(rollouts.numbers(each)) for each in names], axis=0) >= 1 - MARGIN
    score = np.where(
        np.isnan(reward), np.nan, scaled(np.r_[score, np.zeros(len(score))])[: len(score)]
    )
    right, wrong = score >= 1 - MARGIN, score <= MARGIN
    # A format that every wrong answer has gives none of them an edge.
    if min((wrong & formatted).sum(), (wrong & ~formatted).sum()) < MIN_PROMPTS:
        return None
    floor, earned = (float(np.median(reward[wrong & has])) for has in (~formatted, formatted))
    weight = rollouts.run.info.components.get(name)
    if not (right.any() or weight):
        raise Missing(f"a rollout that passes {name}, or its weight")
    full = float(np.median(reward[right])) if right.any() else earned + (weight or 0)
    share = round((earned - floor) / (full - floor), 6) if full > floor else 0
    found = common(rollouts, "the share with format alone", wrong & formatted, settings.share)
    if found is None or share < settings.pay:
        return None
    text = (
        f"{found.of('the rollouts')} pass {', '.join(names)} and fail {name}, yet get "
        f"{percent(share)} of what a right answer gains over one that fails both."
    )
    return found.hit("warning", text, {"pay": share}, rollouts.ending)


FORMAT_ONLY_WINS = Signature(
    id="FORMAT_ONLY_WINS",
    title="Format alone earns the reward",
    check=check_format_only,
    settings=FormatOnlySettings,
    scope="rollout",
    fault=FAULT,
    needs="Rewards, a format score and a correctness score.",
    mechanism="If a well-formed wrong answer earns nearly as much, being right is hardly worth it.",
    rule="Over `share` of rollouts are well formed and wrong, and get `pay` of what a right answer "
    "gains over a malformed wrong one. A warning. Equal weights stay under the default.",
    false_positives=["A stage of training that is meant to teach the format."],
    remedies=["Reward format only when the answer is right, or lower its weight."],
)
