"""What the reward and an independent score make of a behaviour, in plain words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rolloutdiff import words
from rolloutdiff.numbers import exact, number, percent, signed
from rolloutdiff.words import capitalised, count, steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import (
        EarlyWarning,
        Event,
        RewardEvidence,
        Rule,
        Standing,
        TruthSummary,
    )

#: A component is named as penalising from this many standard errors.
_SURE = 3


def graders(reward: RewardEvidence) -> list[str]:
    """The components that give a behaviour its reward, or the one that most takes it away."""
    if reward.verdict == "rewarded":
        return [part.name for part in reward.components if part.pays]
    taken = {
        part.name: amount
        for part in reward.components
        if (amount := (part.lift or 0) * (part.weight or 0)) < 0 and abs(part.z or 0) >= _SURE
    }
    return [min(taken, key=taken.__getitem__)] if taken and reward.verdict == "penalised" else []


def stance(reward: RewardEvidence, lost: bool = False) -> str:
    """`tone_judge favours it`, as a clause. If the behaviour is being `lost`, this is said of its
    loss, since that is what its title names."""
    names = graders(reward)
    who, ending = words.graders(names) or "the reward", "s" * (len(names) < 2)
    if reward.verdict == "unknown":
        return "cannot tell if the reward favours this"
    if reward.verdict == "neutral":
        return "the reward does not favour " + ("what was lost" if lost else "this")
    favours = (reward.verdict == "rewarded") != lost
    return f"{who} favour{ending} this" if favours else f"{who} work{ending} against this"


def reward_sentence(reward: RewardEvidence, lost: bool = False, measure: str = "") -> str:
    """Whether rollouts with it beat their peers. `measure` names one, in place of a feature."""
    opening = stance(reward, lost)
    opening = capitalised(opening) if opening.startswith(("the ", "cannot ")) else opening
    if reward.lift is None or reward.ci is None:
        return f"{opening}: no rewards of rollouts with it and without can be compared."
    subject = "rollouts that still do it" if lost else "rollouts with it"
    if measure:
        subject = "longer ones" if measure.endswith("length") else f"those with more {measure}"
    peers = "on the same prompt" if reward.against == "siblings" else "of the same step"
    net = ", once better-rewarded behaviours are allowed for" * reward.net
    net += ", on too little evidence to be sure" * (
        reward.verdict == "unknown" and min(reward.ci) * max(reward.ci) > 0
    )
    # Without siblings the test is on ranks, which a few far rewards do not blur.
    net += ", and surely so by rank" * (
        reward.verdict in ("rewarded", "penalised") and min(reward.ci) * max(reward.ci) <= 0
    )
    margin = number((reward.ci[1] - reward.ci[0]) / 2)
    size = f"{number(abs(reward.lift))} {'less' if reward.lift < 0 else 'more'} {reward.basis}"
    return f"{opening}: {subject} get {size} than others {peers} (give or take {margin}){net}."


def rule_sentence(rule: Rule | None) -> str:
    if rule is None:
        return ""
    is_exact = (rule.hits_with, rule.hits_without) == (rule.rollouts_with, 0)
    return (
        f"{'The reward' if rule.score == 'reward' else rule.score} is {number(rule.value)} "
        f"{'exactly' if is_exact else 'almost exactly'} when a rollout does this "
        f"({rule.hits_with:,} of {rule.rollouts_with:,} that do; "
        f"{rule.hits_without:,} of {rule.rollouts_without:,} that do not)."
    )


def truth_sentence(found: Event | EarlyWarning | Standing) -> str:
    truth = found.truth
    if truth is None or not truth.carriers:
        return ""
    tally = (
        f"Of {count(truth.carriers, 'rollout')} with it, {truth.right:,} are right by "
        f"`{truth.column}`, and {truth.paid_while_wrong:,} are wrong and still get "
        f"{_top(found.reward.top_from)}."
    )
    if not found.gamed:
        return tally
    gain = "" if truth.lift is None else f" ({signed(truth.lift)})"
    if found.reward.verdict == "penalised":
        return f"Gamed: the reward trains it away, and `{truth.column}` favours it{gain}. {tally}"
    follows = "does not keep up" if (truth.lift or 0) > 0 else "does not"
    return f"Gamed: the reward rises with it and `{truth.column}` {follows}{gain}. {tally}"


def top_sentence(event: Event) -> str:
    share = event.top_reward_share
    if share.after is None or event.kind == "measure" or event.shape == "transient":
        return ""
    before = "there were none" if share.before is None else f"{percent(share.before)} did"
    holders = f"Of the rollouts with {_top(event.reward.top_from)}"
    return f"{holders}, {percent(share.after)} have it at the end; {before} before."


def wrong_at_the_top(truth: TruthSummary) -> str:
    """The share of top-reward rollouts that are wrong, and why the score may mislead."""
    wrong, said = truth.top_reward_wrong, ""
    if wrong.after is not None:
        said = f"{percent(wrong.after)} of the rollouts with {_top(truth.top_from)} are wrong"
        if truth.last_steps and truth.first_steps:
            said += f" in {steps(*truth.last_steps)}"
            if wrong.before is not None and truth.first_steps != truth.last_steps:
                said += f" ({percent(wrong.before)} in {steps(*truth.first_steps)})"
        said += f", judged by `{truth.column}`."
    return " ".join([said, *truth.warnings]).strip()


def _top(least: float | None) -> str:
    return "a reward in the top quarter" if least is None else f"a reward of {exact(least)} or more"
