"""What the trainers' names for their metrics mean.

Names mislead, so each is matched whole. `completions/clipped_ratio` and
`response_length/clip_ratio` are truncation, not policy clipping; `actor/ppo_kl` and `mismatch_kl`
are not against the reference; `critic/score/mean` is the reward, with or without a critic.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from rolloutdiff.readers.values import plain_name

#: Quantity -> patterns for `key(name)`, the preferred first.
QUANTITIES: dict[str, tuple[str, ...]] = {
    "reward": (
        "critic_score",
        "critic_rewards",
        "raw_rewards?",  # beside it, slime's `rewards` are normalised
        "(total_|episode_)?rewards?",
        "(env|agent)_reward(_total)?",
        "scores?",
    ),
    "reward_std": ("(group_)?rewards?_(std|sd|stdev)", "std_rewards?", "critic_score_std"),
    "kl": (
        "kl",
        "kl_loss",
        "reward_kl_penalty",
        "(ref|reference|objective)_kl|kl_(ref|div|divergence|policy_base)",
    ),
    "entropy": ("(policy_|token_|objective_|optim_)?entropy(_avg)?", "entropy_loss"),
    "grad_norm": ("(optim_|policy_)?grad(ient)?_norm",),
    "nonfinite_gradients": ("(grad_)?(nan|inf|nan_inf|nonfinite)(_grads?)?_count",),
    "clip_fraction": (
        "clip_ratio_region|pg_clipfrac",
        "(ppo_|policy_)?clip_?(frac|fraction|ratio)(_avg)?",
        "cispo_clip_ratio",
    ),
    "truncation": (
        "completions_clipped_ratio|response_length_clip_ratio",
        "(agent_)?(is_)?truncat(ed|ion)(_(rate|ratio|frac|fraction|share))?",
    ),
    "longest": ("completions_max_length|response_length_max",),
    "length": (
        "completions_mean_length|response_length",
        "(completion|response|decode|output|gen|generation)_(token_)?(len|lengths?|tokens)|length",
        "(agent_)?num_output_tokens|env_ac_tokens_per_turn",
    ),
    "tied_groups": (
        "frac_reward_zero_std",
        "(frac_)?(zero_(std|var|variance)|tied|degenerate)(_groups?)?(_(frac|fraction|share|rate))?",
    ),
    "advantage_std": ("(critic_)?adv(antages?)?_(std|sd)|std_adv(antages?)?",),
    "value_loss": ("critic_vf_loss", "(vf|value|critic)_loss|loss_value(_avg)?"),
    "explained_variance": ("critic_vf_explained_var", "(vf_|value_)?explained_var(iance)?"),
    "repetition": ("repetition(_(rate|ratio|frac|fraction))?",),
    "step_time": (
        "step_time(_(s|sec|secs|seconds))?|timing_s_step",
        "perf_(time_per_step|step_time)|time_(per_)?step|step_seconds|time_total",
    ),
    "eval": (
        r"val_core_.+_acc_mean@\d+",
        r"val_core_.+_mean@\d+|val_test_score_.+",
        r"(eval|val|validation|test|held_?out)_(acc|accuracy|score|success(_rate)?|pass@\d+)",
        r"(eval|val|validation|test|held_?out)_(?!.*(format|token)).+_(acc|accuracy)",
        r"eval_.+_(avg@\d+|pass@1)",
        r"(eval|val|validation|test)_(?!.*(std|min|max|format)_)(.+_)?reward(_total)?",
    ),
    "component": ("(rewards?_components?|components?)_.+",),
    "kl_position": (r"kl_(by_|per_)?(pos|position|bucket|quartile|q)s?(_buckets?)?_?\d+",),
}
#: Quantities that several series share. Any other goes to one series only.
SEVERAL = ("eval", "component", "kl_position", "nonfinite_gradients")
_TRL_COMPONENT = re.compile(r"(?:train/)?rewards/(?!(?:mean|std|min|max)$)[^/]+(?:/mean)?")


def key(name: str) -> str:
    """A name without its logger's folder, its punctuation, or a word that only says "mean"."""
    words = re.sub(r"[/._]+", "_", plain_name(name))
    words = re.sub(r"^((train|training|actor|rollout|agg|all|mean|avg)_)+", "", words)
    return re.sub(r"(_all)?(_mean)?$", "", words).replace("_all_", "_")


def quantities(names: Iterable[str]) -> dict[str, str]:
    """Name -> quantity, for the names that are recognised."""
    keys = {name: key(name) for name in sorted(names)}
    found = {name: "component" for name in keys if _TRL_COMPONENT.fullmatch(name)}
    for quantity, patterns in QUANTITIES.items():
        for pattern in patterns:
            matches = [n for n, k in keys.items() if n not in found and re.fullmatch(pattern, k)]
            found.update(dict.fromkeys(matches if quantity in SEVERAL else matches[:1], quantity))
            if matches:
                break
    return found
