"""What the name of a column says about what it holds."""

from __future__ import annotations

import re

#: The usual names of each field, likeliest first.
USUAL_NAMES: dict[str, list[str]] = {
    field: names.split()
    for field, names in {
        "step": "global_step training_step train_step trainer_step step global_steps gen_step "
        "iteration iter update policy_step",
        "prompt": "prompt input question query instruction problem prompt_text input_text "
        "user_prompt input_prompt prompt_messages prompts inputs questions queries",
        "completion": "completion response output generation generated_text model_output "
        "model_response completion_text response_text output_text output_response "
        "assistant_response reply completions responses outputs generations",
        "messages": "messages conversation conversations traj trajectory chat dialogue transcript "
        "history turns",
        "reasoning": "reasoning_content reasoning thinking chain_of_thought cot",
        "problem_id": "problem_id prompt_id example_id question_id task_id instance_id item_id "
        "query_id qid problem_idx prompt_idx prompt_index example_idx question_idx doc_id",
        "group_key": "group_id group_key group_idx group_index group_uid",
        "split": "split phase mode",
        "reward": "reward total_reward reward_total final_reward episode_reward score total_score "
        "final_score return rewards scores",
        "advantage": "advantage adv advantages",
        "truncated": "truncated is_truncated finish_reason stop_reason",
    }.items()
}
#: Names that often mean something else, and are taken only when nothing better is there.
LAST_RESORTS: dict[str, list[str]] = {
    "step": ["checkpoint", "ckpt", "round", "epoch"],
    "prompt": ["task", "context", "user"],
    "completion": [
        "samples",
        "rollouts",
        "message",
        "assistant",
        "model_answer",
        "prediction",
        "text",
        "content",
        "answer",
    ],
}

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

#: Keys under which a file keeps its settings, beside its results.
SETTINGS_KEYS = ("config", "args", "settings", "params", "options", "hparams", "meta", "metadata")
_ID_WORDS = {"id", "uid", "uuid", "idx", "index", "seed", "timestamp", "sku", "asin", "hash", "pid"}


def names_an_id(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(words(name)[-1:])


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
