"""What the name of a column says about what it holds."""

from __future__ import annotations

import re
from functools import lru_cache


def _set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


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
        "reasoning": "reasoning_content reasoning thinking chain_of_thought cot think thought",
        "problem_id": "problem_id prompt_id example_id question_id task_id instance_id item_id "
        "query_id qid problem_idx prompt_idx prompt_index example_idx question_idx doc_id",
        "group_key": "group_id group_key group_idx group_index group_uid",
        "reward": "reward total_reward reward_total final_reward episode_reward score total_score "
        "final_score return rewards scores",
        "advantage": "advantage adv advantages",
        "truncated": "truncated is_truncated finish_reason stop_reason",
    }.items()
}

#: Words for what a model wrote, which need no sentence in the column to bear them out.
OUTPUT_WORDS = _set(
    "completion response resp reply output generation generated decoded prediction pred "
    "continuation"
)
#: Words that say whose text a column holds.
MODEL_WORDS = OUTPUT_WORDS | _set(
    "model policy actor agent assistant student llm gen out sample sampled rollout action"
)
PROMPT_WORDS = _set("prompt question query querie instruction problem input task q user request")
OTHER_WORDS = _set(
    "gold gt ref reference target truth label expected correct canonical system baseline teacher "
    "judge grader critic critique feedback rubric verifier monitor error traceback usage config "
    "arg setting param hparam option path file dir url name id reason base stdout stderr tool "
    "execution"
)
#: Lists whose items may have an `input` or an `output`, and are parts of one rollout.
PART_WORDS = _set("call tool turn event test case demo shot doc document passage context token")
#: A number after one of these words tells runs apart; after those, items, sizes or models.
RUN_WORDS = _set("run seed exp experiment trial model version v lr kl beta temp job")
ITEM_WORDS = _set(
    "prompt problem question q task example sample item case id idx level difficulty fold split "
    "file page env group top k n len bs llama qwen gpt gemma phi"
)
#: Words for the policy before training, and after it.
FIRST_WORDS = _set("base baseline init initial untrained pretrained")
LAST_WORDS = _set("final last")
#: Words for a stretch of training, or of something else. The values have to tell which.
PERIOD_WORDS = _set("batch epoch round episode stage cycle generation gen it t")

#: For the step and the reward: the words for it, and those that may stand beside one of them.
_WORDS = {
    "step": _set("step iter iteration itr update ckpt checkpoint"),
    "reward": _set("reward rew rwd return score rm"),
}
_QUALIFIERS = {
    "step": _set(
        "number num no nr n idx index id i count current cur global train training trainer policy "
        "model learner rl rlhf grpo ppo dpo kto rloo dapo gspo reinforce outer rollout eval at "
        "actor log logged"
    ),
    "reward": _set(
        "traj trajectory episode ep rollout sample sequence seq total final overall sum combined "
        "cumulative scalar value rl train grader response completion logit model policy"
    ),
}
#: One batch of rollouts may get several of the optimiser's updates, and a reward several forms.
_LESSER = {
    "step": _set("optimizer optimiser optim opt gradient grad"),
    "reward": _set("raw normalized normalised scaled shaped clipped"),
}

#: Keys under which a file keeps its settings, beside its results.
SETTINGS_KEYS = ("config", "args", "settings", "params", "options", "hparams", "meta", "metadata")
_ID_WORDS = _set("id uid uuid idx index seed timestamp sku asin hash pid")


def names_an_id(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(words(name)[-1:])


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


@lru_cache(maxsize=4096)
def singulars(name: str) -> tuple[str, ...]:
    return tuple(word.removesuffix("s") for word in words(name))


def is_lesser(field: str, name: str) -> bool:
    """Whether a column, such as `optimizer_step`, is the field only for want of a better one."""
    return not _LESSER[field].isdisjoint(words(name))


def looks_like(field: str, name: str) -> bool:
    """Whether every word of a name is a word for the `step` or `reward`, or leaves it one.

    So `iteration_number` and `traj_rew` do, and `step_time` and `toxicity_score` do not.
    """
    found = set(words(name))
    allowed = _WORDS[field] | _QUALIFIERS[field] | _LESSER[field]
    return bool(found & _WORDS[field]) and found <= allowed
