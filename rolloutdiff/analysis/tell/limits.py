"""What a run's shape leaves unjudged. Missing evidence must never read as a clean result."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

import numpy as np

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.core.environments import possible_environments
from rolloutdiff.analysis.results import Event
from rolloutdiff.numbers import number
from rolloutdiff.words import count, listing

#: With fewer groups than this, only a change of tens of points can be told from noise.
FEW_GROUPS = 60
NAMED_OUTLIERS = 3


def limits_of(context: Context) -> list[str]:
    return [*_limits_of_time(context), *odd_rewards(context), *_limits_of_reward(context)]


def env_hint(context: Context, events: Sequence[Event]) -> list[str]:
    """Where an alarming change began cannot be told until the column for that is named."""
    if context.environments or all(event.severity == "info" for event in events):
        return []
    if not (found := possible_environments(context.run, context.groups)):
        return []
    option = f"--env {shlex.quote(found[0])}"
    others = f" ({listing(found[1:], 2)} would do too)" if found[1:] else ""
    return [f"To see among which prompts a change began, add {option}{others}."]


def _limits_of_time(context: Context) -> list[str]:
    groups, config = context.groups, context.config
    if groups.steps < config.screen.min_steps:
        has, mend = f"only {count(groups.steps, 'step')}", "To set"
        if not context.run.info.has_steps:
            has, mend = "no steps", "If a column holds them, add --map step=COLUMN. To set"
        return [
            f"The dump has {has}, and a change needs {config.screen.min_steps} to be seen. "
            f"{mend} two snapshots side by side, use `compare`."
        ]
    notes = []
    settings = config.alerts
    needed = settings.warmup_steps
    if context.judging.rule == "classic":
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


def odd_rewards(context: Context) -> list[str]:
    """Outliers and second scales, which every figure on the reward allows for."""
    scales, notes = context.signal.scales, []
    if (rows := np.flatnonzero(scales.outlier)).size:
        ids, ranked = (
            context.run.table["rollout_id"],
            rows[np.argsort(-abs(context.reward[rows]), kind="stable")],
        )
        named = []
        for row in ranked[:NAMED_OUTLIERS].tolist():
            step = "" if context.step_of(row) is None else f" at step {context.step_of(row)}"
            named.append(f"{number(context.reward[row])}{step} ({ids[row]})")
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


def _limits_of_reward(context: Context) -> list[str]:
    groups, payoff = context.groups, context.payoff
    unjudged = "Whether a behaviour is rewarded cannot be judged, and there are no early warnings."
    if not payoff.known.any():
        return [f"The dump has no reward. {unjudged}"]
    notes = []
    if missing := int(np.isnan(context.run.numbers(context.basis)).sum()):
        lack = count(missing, "rollout has", "rollouts have")
        notes.append(f"{lack} no {context.basis}. Figures on the reward leave them out.")
    if context.peers.kind == "same_step":
        return [
            *notes,
            "With about one sample a prompt, pay is judged against the others of a step. That is "
            "weaker evidence, and gives no early warnings.",
        ]
    if not payoff.deviation:
        return [f"Siblings always have the same reward. {unjudged}"]
    # A prompt can at most double the evidence, which must reach at least 100 / level.
    needed = int(np.ceil(np.log2(100 / context.config.early_warnings.level)))
    if groups.prompts < needed:
        notes.append(
            f"An early warning needs at least {needed} different prompts, so none could be raised."
        )
    elif groups.steps > 1 and np.median(groups.per_step) == 1:
        notes.append(
            "With one prompt a step, evidence builds too slowly for a warning to come early."
        )
    return notes
