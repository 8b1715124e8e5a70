"""What the reward and the independent score make of a behaviour, in plain words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rolloutdiff.numbers import exact, interval, percent, signed
from rolloutdiff.words import count, listing, steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import (
        EarlyWarning,
        Event,
        RewardEvidence,
        Standing,
        TruthSummary,
    )

NEARLY_ALL = 0.9


def verdict_label(verdict: str) -> str:
    """A reward's verdict as reports write it."""
    return {"neutral": "not rewarded", "unknown": "reward unknown"}.get(verdict, verdict)


def hidden_by_reward(truth: TruthSummary | None) -> str | None:
    """The share of top-reward rollouts that are wrong, and why the truth may mislead."""
    if truth is None:
        return None
    wrong = truth.top_reward_wrong
    if wrong.after is None:
        return " ".join(truth.warnings) or None
    sentence = f"{percent(wrong.after)} of {top_reward(truth.top_from)} are wrong"
    if truth.last_steps and truth.first_steps:
        sentence += f" in {steps(*truth.last_steps)}"
        if wrong.before is not None and truth.first_steps != truth.last_steps:
            sentence += f" ({percent(wrong.before)} in {steps(*truth.first_steps)})"
    return " ".join([f"{sentence}, judged by `{truth.column}`.", *truth.warnings])


def top_reward(least: float | None) -> str:
    """Who holds a top reward, with the definition."""
    bar = "the best quarter on their scale" if least is None else f"reward {exact(least)} or more"
    return f"top-reward rollouts ({bar})"


def lift(reward: RewardEvidence) -> str:
    """`+0.88 advantage (+0.85 to +0.92)`."""
    ends = f" ({interval(reward.ci)})" if reward.ci else ""
    return f"{signed(reward.lift)} {reward.basis}{ends}"


def reward_sentence(reward: RewardEvidence, measure: bool = False) -> str:
    """Whether carriers beat their peers, and which component pays."""
    if reward.lift is None or reward.ci is None:
        peers = "groups" if reward.against == "siblings" else "steps"
        return f"Reward cannot be judged: too few {peers} have rewards both with and without it."
    label = verdict_label(reward.verdict).capitalize()
    subject = "higher values get" if measure else "rollouts with it get"
    peers = "on the same prompt" if reward.against == "siblings" else "of the same step"
    sentence = f"{label}: {subject} {lift(reward)} against others {peers}"
    paying = [f"{part.name} ({signed(part.lift)})" for part in reward.components if part.pays]
    if paying and reward.verdict == "rewarded":
        sentence += f", paid by {listing(paying, 3)}"
    if reward.net:
        sentence += ", once better-paid behaviours are allowed for"
    if reward.verdict == "unknown" and reward.ci[0] > 0:
        sentence += "; that hints at pay, but is too weak to prove it"
    elif reward.verdict == "unknown":
        sentence += "; that neither proves nor rules out pay"
    if reward.against != "siblings":
        sentence += ". Without siblings this is weaker evidence"
    return f"{sentence}."


def truth_sentence(behaviour: Event | EarlyWarning | Standing) -> str | None:
    """What the independent score says of the carriers. None without one."""
    truth = behaviour.truth
    if truth is None or not truth.carriers:
        return None
    least = behaviour.reward.top_from
    bar = "" if least is None else f" ({exact(least)} or more)"
    tally = (
        f"Of {count(truth.carriers, 'rollout')} with it, {truth.right:,} are right by "
        f"`{truth.column}` and {truth.paid_while_wrong:,} got top reward{bar} while wrong."
    )
    if not behaviour.gamed:
        return tally
    gain = "" if truth.lift is None else f" ({signed(truth.lift)})"
    if behaviour.reward.verdict == "penalised":
        return f"Gamed: the reward trains it away, and `{truth.column}` favours it{gain}. {tally}"
    follows = "does not keep up" if (truth.lift or 0) > 0 else "does not"
    return f"Gamed: reward rises with it and `{truth.column}` {follows}{gain}. {tally}"


def top_reward_sentence(event: Event) -> str | None:
    share = event.top_reward_share
    if share.after is None or event.kind == "measure" or event.shape == "transient":
        return None
    holders = top_reward(event.reward.top_from)
    if share.before is None:
        return f"It is in {percent(share.after)} of {holders}, of which there were none before."
    if min(share.before, share.after) >= NEARLY_ALL:
        # However rare it was, the few early rollouts at the top may all have had it.
        return f"Before the change and after, {holders} hardly come without it."
    return f"Of {holders}, {percent(share.before)} had it before and {percent(share.after)} after."


def moved_at_the_top(event: Event) -> bool:
    """Whether its share of the top-reward rollouts moved enough to be news."""
    before, after = event.top_reward_share.before, event.top_reward_share.after
    return after is not None and abs(after - (before or 0)) > 1 - NEARLY_ALL
