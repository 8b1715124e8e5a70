"""What a run's shape leaves unjudged. Missing evidence must never read as a clean result."""

from __future__ import annotations

import shlex

import numpy as np

from rolloutdiff.analysis.core.data import RunData, step_of
from rolloutdiff.analysis.verdict.story import Story
from rolloutdiff.config import Judging
from rolloutdiff.numbers import number
from rolloutdiff.signatures.gold import Gold
from rolloutdiff.words import count, listing

#: With fewer groups than this, only a change of tens of points can be told from noise.
FEW_GROUPS = 60
NAMED_OUTLIERS = 3


def limits_of(data: RunData, judging: Judging, story: Story, gold: Gold | None) -> list[str]:
    return [
        *_limits_of_time(data, judging),
        *odd_rewards(data),
        *_limits_of_reward(data),
        *_env_hint(data, story),
        *unplaced(story),
        *(
            [f"The gold answers in {gold.column} are not used: {gold.doubt}."]
            if gold and gold.doubt
            else []
        ),
    ]


def too_few_steps(data: RunData) -> str | None:
    """Why no change can be looked for, and what to do about it."""
    steps, needed = len(data.periods), data.config.screen.min_steps
    if steps >= needed:
        return None
    has, fix = f"only {count(steps, 'step')}", "To set"
    if not data.run.info.has_steps:
        has, fix = "no steps", "If a column holds them, add --map step=COLUMN. To set"
    return (
        f"The dump has {has}, and a change needs {needed} to be seen. "
        f"{fix} two snapshots side by side, use `compare`."
    )


def unplaced(story: Story) -> list[str]:
    note = (
        f"{story.unplaced:,} more features changed than fit in the events listed. "
        "They are the weakest; narrow the run with --steps or --where to see them."
    )
    return [note] if story.unplaced else []


def _env_hint(data: RunData, story: Story) -> list[str]:
    """Where an alarming change began cannot be told until the column for that is named."""
    if data.periods.environments or set(story.severity.values()) <= {"info"}:
        return []
    if not (found := [each.column for each in data.prompt_columns]):
        return []
    option = f"--env {shlex.quote(found[0])}"
    others = f" ({listing(found[1:], 2)} would do too)" if found[1:] else ""
    return [f"To see among which prompts a change began, add {option}{others}."]


def _limits_of_time(data: RunData, judging: Judging) -> list[str]:
    groups, config = data.periods.groups, data.config
    if few := too_few_steps(data):
        return [few]
    notes = []
    settings = config.alerts
    needed = settings.warmup_steps
    if judging.rule == "classic":
        needed = settings.classic_baseline_steps + settings.classic_run
    if groups.steps < needed:
        notes.append(f"Live alerts start at {needed} steps, so none could be raised.")
    if not groups.opens_batch.all():
        notes.append(
            f"{int(groups.repeats.sum()):,} of {groups.steps:,} steps reuse the prompts of the "
            "step before. Each such batch counts once as evidence of change."
        )
    if groups.count < FEW_GROUPS:
        notes.append(f"With only {groups.count} groups, only very large changes can be seen.")
    if 1 / (config.screen.permutations + 1) > config.screen.level:
        notes.append(
            f"{config.screen.permutations} permutations cannot reach a level of "
            f"{config.screen.level}, so no event can be found. Raise `permutations`."
        )
    elif 1 / (config.screen.permutations + 1) > config.events.severe_p:
        notes.append(
            f"{config.screen.permutations} permutations cannot reach a p-value of "
            f"{config.events.severe_p}, so every event is `info`. Raise `permutations`."
        )
    return notes


def odd_rewards(data: RunData) -> list[str]:
    """Outliers and second scales, which every figure on the reward allows for."""
    scales, reward, notes = data.rewards.signal.scales, data.run.numbers("reward"), []
    if (rows := np.flatnonzero(scales.outlier)).size:
        ids, ranked = (
            data.run.table["rollout_id"],
            rows[np.argsort(-abs(reward[rows]), kind="stable")],
        )
        named = []
        for row in ranked[:NAMED_OUTLIERS].tolist():
            step = "" if step_of(data.run, row) is None else f" at step {step_of(data.run, row)}"
            named.append(f"{number(reward[row])}{step} ({ids[row]})")
        notes.append(
            f"{count(len(rows), 'reward is an outlier', 'rewards are outliers')}"
            f"{', such as' if len(rows) > len(named) else ':'} {listing(named)}. "
            "No verdict on the reward rests on an outlier."
        )
    if scales.count > 1:
        factors = [
            f"dividing by {number(ratio)}" if ratio > 1 else f"multiplying by {number(1 / ratio)}"
            for ratio in scales.ratio[1:]
        ]
        notes.append(
            f"Rewards come on {scales.count} scales, and each group is judged on its own. Curves "
            f"and verdicts put the others on the commonest, {listing(factors)}."
        )
    return notes


def _limits_of_reward(data: RunData) -> list[str]:
    groups, outcome = data.periods.groups, data.rewards.outcome
    unjudged = "Whether a behaviour is rewarded cannot be judged, and there are no early warnings."
    if not outcome.known.any():
        return [f"The dump has no reward. {unjudged}"]
    notes = []
    if missing := int(np.isnan(data.run.numbers(data.rewards.basis)).sum()):
        lack = count(missing, "rollout has", "rollouts have")
        notes.append(f"{lack} no {data.rewards.basis}. Figures on the reward leave them out.")
    if not data.rewards.peers.are_siblings:
        return [
            *notes,
            "With about one sample a prompt, a rollout is set against the others of its step. "
            "That is "
            "weaker evidence, and gives no early warnings.",
        ]
    if not outcome.deviation:
        return [f"Siblings always have the same reward. {unjudged}"]
    # A prompt can at most double the evidence, which must reach at least 100 / level.
    needed = int(np.ceil(np.log2(100 / data.config.early_warnings.level)))
    if groups.prompts < needed:
        notes.append(
            f"An early warning needs at least {needed} different prompts, so none could be raised."
        )
    elif groups.steps > 1 and np.median(groups.per_step) == 1:
        notes.append(
            "With one prompt a step, evidence builds too slowly for a warning to come early."
        )
    return notes
