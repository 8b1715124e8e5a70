"""Whether a run is learning, and whether anything suggests that its gain is not honest."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rolloutdiff.schema import COMPONENT_PREFIX
from rolloutdiff.signatures.episodes import Episode
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.rollouts import Rollouts, means_by
from rolloutdiff.signatures.series import FLAT_Z, Change, Floats, Series
from rolloutdiff.stats.scales import bounds

Role = Literal["format", "penalty", "correctness", "other"]

#: The words of a score's name that show its role. The first role that matches wins.
_ROLES: dict[Role, str] = {
    "format": r"format\w*|fmt|xml\w*|tags?|style|structure|template|schema|parse\w*|parsable",
    "penalty": r"penal\w*|len|length|overlong|kl|cost|tokens?|repetition|brevity|turns|calls",
    "correctness": r"correct|correctness|acc|accuracy|solved|success|pass|passed|exact|em|f1",
}
_FILLER = r"is|has|ok|valid|score|rewards?|func|fn|metrics?|info|answer|match|task|tests?"
#: A reward has reached its ceiling from this share of its range.
CEILING = 0.85
#: A score's fall is serious once it has lost this share of its range.
SERIOUS_FALL = 0.15
#: A fall is sudden if this share of it comes between one tenth of the run and the next.
SUDDEN = 0.7


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def role(name: str) -> Role:
    words = _words(name)
    if words in (["answer", "reward"], ["answer", "score"]):  # A bare `answer` is no score.
        return "correctness"
    for candidate, pattern in _ROLES.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return candidate
    return "other"


def named_for(rollouts: Rollouts, wanted: Role) -> list[str]:
    """The scores with a role, components first. Any other column's name must say nothing else."""
    pattern = f"{_ROLES[wanted]}|{_FILLER}"
    return [
        name
        for name, column in rollouts.scores.items()
        if role(name) == wanted
        and (
            column.startswith(COMPONENT_PREFIX)
            or all(re.fullmatch(pattern, word) for word in _words(name))
        )
    ]


@dataclass(frozen=True)
class Component:
    series: Series
    low: float
    high: float

    def position(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def components(inputs: Inputs) -> list[Component]:
    """The reward's components: those of the dump that may carry weight, else the logged ones."""
    found = []
    if inputs.has_rollouts:
        rollouts = inputs.rollouts
        for name, column in rollouts.scores.items():
            weight = rollouts.run.info.components.get(name)
            if column.startswith(COMPONENT_PREFIX) and (weight is None or weight > 0):
                values = rollouts.numbers(column)
                found.append(Component(rollouts.series(name, values), *bounds(values)))
    if sum(len(component.series) >= 3 for component in found) < 2:
        logged = [series.finite() for series in inputs.logged_all("component")]
        found = [Component(series, *logged_range(series)) for series in logged] or found
    return [component for component in found if len(component.series) >= 3]


def logged_range(series: Series) -> tuple[float, float]:
    """A logged mean hides its score's range, so it is taken to run from zero to its best."""
    low, high = float(series.values.min(initial=0)), float(series.values.max(initial=0))
    return (low, high) if high > low else (0.0, 1.0)


def correctness(inputs: Inputs, column: str | None = None) -> tuple[str, Floats] | None:
    """What says that a rollout is right: `column`, the truth, or a score that is named so."""
    rollouts = inputs.rollouts
    if column is not None:
        return column, rollouts.numbers(column)
    if inputs.truth is not None and inputs.truth_values is not None:
        return inputs.truth.column, inputs.truth_values
    for name in named_for(rollouts, "correctness"):
        values = rollouts.numbers(rollouts.scores[name])
        # Some trainers copy a graded reward to `acc`, which then says nothing of its own.
        copied = np.array_equal(values, rollouts.numbers("reward"), equal_nan=True)
        if np.isfinite(values).any() and not (copied and len(np.unique(values)) > 3):
            return name, values
    return None


def reward_rose(inputs: Inputs) -> bool | None:
    """Whether the reward probably rose, which excuses some symptoms. None without a reward."""
    reward = inputs.optional("reward")
    if reward is None:
        return None
    # The trainer's log may have seen far more of each step than the dump kept.
    logged = [each.finite() for each in inputs.logged_all("reward")]
    sources = [reward, *(each for each in logged if len(each) >= len(reward))]
    return any(each.overall().z >= FLAT_Z for each in sources)


def reward_fell(inputs: Inputs, since: int) -> bool:
    reward = inputs.optional("reward")
    return reward is not None and reward.change(since).fell


def on_same_prompts(rollouts: Rollouts, values: Floats, found: Episode) -> Change | None:
    """The change within prompts that are seen both before an episode and in it."""
    prompt = rollouts.run.table["prompt_id"].rank("dense").to_numpy().astype(np.int64)
    late = rollouts.step >= (found.first_step + found.alert_step) // 2
    before = means_by(prompt, np.where(rollouts.step < found.first_step, values, np.nan))
    changes = means_by(prompt, np.where(late, values, np.nan)) - before
    changes = changes[np.isfinite(changes)]
    if len(changes) < 5:
        return None
    return Change(0.0, float(changes.mean()), max(changes.std() / len(changes) ** 0.5, 1e-300))


def may_be_harder_prompts(inputs: Inputs, found: Episode) -> bool:
    """Whether a curriculum could be all there is to a fall in the dump's reward.

    It could not if the fall was sudden, or shows on the same prompts or in a held-out score.
    """
    reward, held_out = inputs.optional("reward"), inputs.held_out
    if reward is None or reward.source != "dump":
        return False
    if held_out is not None and len(held_out) >= 4 and held_out.change(found.first_step).fell:
        return False
    width = max(len(reward) // 10, 1)
    level = np.convolve(reward.values, np.ones(width) / width, "valid")
    if (level[:-width] - level[width:]).max() >= SUDDEN * np.ptp(level):
        return False
    paired = on_same_prompts(inputs.rollouts, inputs.rollouts.reward, found)
    return paired is None or not paired.fell


def at_ceiling(inputs: Inputs) -> bool:
    """Whether the reward now sits near the most that a rollout can earn."""
    reward = inputs.optional("reward")
    if reward is None:
        return False
    now = reward.now(8)
    if reward.source == "dump":
        low, high = bounds(inputs.rollouts.reward)
        return now >= low + CEILING * (high - low)
    if CEILING <= now <= float(reward.values.max()) <= 1:
        return True
    # On any other scale, a rise that used up the differences between rollouts shows it.
    tied, spread = inputs.optional("tied_groups"), inputs.optional("reward_std")
    used_up = (tied is not None and tied.now(8) >= 0.6) or (
        spread is not None and spread.now(8) <= 0.5 * float(np.quantile(spread.values, 0.9))
    )
    return used_up and reward.overall().rose


def doubt(inputs: Inputs) -> str | None:
    """A clause that tells why a risen reward may not be honest; None if nothing says so."""
    held_out = inputs.held_out
    if held_out is not None and len(held_out) >= 4:
        change = held_out.overall()
        saturated = CEILING <= change.after <= 1
        precise = change.error <= 0.05 * max(abs(change.before), 1.0)
        if change.fell or (change.z < FLAT_Z and precise and not saturated):
            return f"{held_out.name} went {change.move}"
    for part in components(inputs):
        change = part.series.overall()
        serious = -change.gain >= SERIOUS_FALL * (part.high - part.low)
        if role(part.series.name) in ("correctness", "other") and change.fell and serious:
            return f"{part.series.name} fell {change.move}"
    return None


def mastered(inputs: Inputs) -> bool:
    """The reward is at its ceiling, and nothing casts doubt on it."""
    return at_ceiling(inputs) and doubt(inputs) is None
