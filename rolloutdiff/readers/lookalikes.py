"""Columns whose names are not the usual ones, but say that they hold the step or the reward."""

from __future__ import annotations

import re

#: Words for a point in training. Their plurals count something else, such as an agent's turns.
_STEP_WORDS = {"step", "iter", "iteration", "itr", "update", "ckpt", "checkpoint"}
#: Words that may stand beside one of those, and leave it a step.
_STEP_QUALIFIERS = {"number", "num", "no", "nr", "n", "idx", "index", "id", "i", "count", "current"}
_STEP_QUALIFIERS |= {"cur", "global", "train", "training", "trainer", "policy", "model", "learner"}
_STEP_QUALIFIERS |= {"rl", "rlhf", "grpo", "ppo", "dpo", "kto", "rloo", "dapo", "gspo", "reinforce"}
_STEP_QUALIFIERS |= {"outer", "rollout", "eval", "at", "actor", "log", "logged"}
#: These count the optimiser's updates, of which one batch of rollouts may get several.
_INNER_QUALIFIERS = {"optimizer", "optimiser", "optim", "opt", "gradient", "grad"}

_REWARD_WORDS = {"reward", "rew", "rwd", "return", "score"}
#: Words that may stand beside one of those, and leave it the whole reward.
_TOTAL_QUALIFIERS = {"traj", "trajectory", "episode", "ep", "rollout", "sample", "sequence", "seq"}
_TOTAL_QUALIFIERS |= {"total", "final", "overall", "sum", "combined", "cumulative", "scalar"}
_TOTAL_QUALIFIERS |= {"value", "rl", "train", "rm", "grader", "response", "completion"}

#: Words that make a column worth offering for a field, though not safe to take unasked.
_HINTS = {
    "step": _STEP_WORDS | {"steps", "it", "batch"},
    "reward": _REWARD_WORDS | {"total"},
}
_COUNTS = {"size", "num", "n", "max", "tokens", "ms", "time", "seconds", "calls", "cost", "length"}


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def counts_updates(name: str) -> bool:
    """Whether a column, such as `optimizer_step`, may advance several times within a step."""
    return looks_like("step", name) and not _INNER_QUALIFIERS.isdisjoint(words(name))


def looks_like(field: str, name: str) -> bool:
    """Whether every word of a name is a word for the `step` or `reward`, or leaves it one.

    So `iteration_number` and `traj_rew` do, and `step_time` and `toxicity_score` do not.
    """
    found = set(words(name))
    if field == "step":
        others = _STEP_QUALIFIERS | _INNER_QUALIFIERS
        return bool(found & _STEP_WORDS) and found <= _STEP_WORDS | others
    return bool(found & _REWARD_WORDS) and found <= _REWARD_WORDS | _TOTAL_QUALIFIERS


def might_be(field: str, name: str) -> bool:
    """Whether a name has a word for the `step` or `reward`, and none for a count."""
    found = set(words(name))
    return bool(found & _HINTS[field]) and not found & _COUNTS
