"""A regrading in plain words."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from rolloutdiff.analysis.estimates import Estimate, with_interval
from rolloutdiff.features.naming import NGRAM_KINDS, kind, value
from rolloutdiff.numbers import UNKNOWN, number, percent, signed
from rolloutdiff.report.escape import short_title
from rolloutdiff.words import count, listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.regrade.results import Forms, Regraded, RegradeResult, Scored
    from rolloutdiff.analysis.results import RewardEvidence

CAVEAT = "This shows what is paid among these rollouts, not what else a policy might find."
PAY = "what rollouts with it get over others on the same prompt, with 95% intervals"
PAY_WITHOUT_SIBLINGS = "what rollouts with it get over others of the same step, with 95% intervals"
_LABELS = {
    "still_paid": "still paid",
    "reduced": "paid less",
    "removed": "no longer paid",
    "newly_paid": "newly paid",
    "now_paid": "paid",
    "penalised": "penalised",
    "unpaid": "not paid",
    "unclear": "cannot tell",
}
_SHOWN, _FORMS = 8, 6


def has_siblings(result: RegradeResult) -> bool:
    return all(each.now.against == "siblings" for each in result.events)


def at_stake(result: RegradeResult) -> list[Regraded]:
    """What the policy was paid for and gained, or is a cause for alarm, or was asked about."""
    return [
        each
        for each in result.events
        if each.source == "tracked"
        or (
            not (each.fell or each.wording)
            and (each.severity != "info" or each.was.verdict == "rewarded")
        )
    ]


def shown(result: RegradeResult) -> list[Regraded]:
    """Those at stake first. Beside them, others are shown only if the new reward takes a side."""
    first = at_stake(result)
    others = [
        each
        for each in result.events
        if each not in first and (not each.wording or each.now.verdict == "rewarded")
        if not first or each.now.verdict in ("rewarded", "penalised")
    ]
    return [*first, *others][: max(_SHOWN, sum(each.source == "tracked" for each in first))]


def opening(result: RegradeResult) -> str:
    """Whether the incentive is gone, for the behaviour that matters most."""
    ordering = result.ordering
    if ordering.groups and ordering.tied_now == ordering.groups:
        return "The new reward scores all rollouts of a group alike, so it would teach nothing."
    stakes = at_stake(result)
    said = (
        [_answer(stakes[0])]
        if stakes
        else ["The scan found no behaviour that the old reward clearly paid for."]
    )
    if still := [each for each in stakes[1:] if each.now.verdict == "rewarded"]:
        also = "also " * (stakes[0].now.verdict == "rewarded")
        said.append(f"It {also}pays when the policy {_doing(still[0])}.")
    if new := [each for each in result.now_favoured if each.outcome == "newly_paid"]:
        said.append(f"Unlike the old one, it pays when the policy {_doing(new[0])}.")
    return " ".join(said)


def _doing(behaviour: Regraded) -> str:
    title = short_title(behaviour.title, 100)
    return f"shows {title}" if behaviour.source == "tracked" else title


def _answer(behaviour: Regraded) -> str:
    doing = f"when the policy {_doing(behaviour)}"
    if behaviour.blocked and behaviour.rest:
        return (
            f"The incentive remains. The new reward stops paying for {forms(behaviour.blocked)}, "
            f"but still pays {pay(behaviour.rest.now)} for {_others(behaviour.rest)}."
        )
    amounts = f"{pay(behaviour.now)}, where it was {signed(behaviour.was.lift)}"
    amounts = pay(behaviour.now) if behaviour.was.lift is None else amounts
    if behaviour.now.lift is None:
        return f"Cannot tell whether the new reward pays {doing}: too few groups show it."
    if behaviour.outcome == "reduced" and behaviour.now.effect and behaviour.was.effect:
        left = percent(behaviour.now.effect / behaviour.was.effect)
        amounts += f". Against each reward's spread within groups, {left} of the pay is left"
    gone = "gives less" if behaviour.now.verdict == "penalised" else "no longer pays"
    return {
        "still_paid": f"The incentive remains. The new reward still pays {doing}: {amounts}.",
        "reduced": f"The incentive is weaker, but remains. The new reward pays {doing}: {amounts}.",
        "removed": f"The incentive is gone. The new reward {gone} {doing}: {amounts}.",
        "newly_paid": f"Unlike the old reward, the new one pays {doing}: {amounts}.",
        "now_paid": f"The new reward pays {doing}: {amounts}.",
        "penalised": f"The new reward gives less {doing}: {amounts}.",
        "unpaid": f"The new reward does not pay {doing}: {amounts}.",
        "unclear": f"Pay is neither shown nor ruled out {doing}: {amounts}.",
    }[behaviour.outcome]


def label(behaviour: Regraded) -> str:
    if behaviour.rest:
        return "still paid in part"
    turned = behaviour.outcome == "removed" and behaviour.now.verdict == "penalised"
    return "now penalised" if turned else _LABELS[behaviour.outcome]


def pay(reward: RewardEvidence) -> str:
    """`+0.61 (+0.50 to +0.72)`."""
    return UNKNOWN if reward.lift is None else with_interval(Estimate(reward.lift, reward.ci))


def pay_heading(result: RegradeResult) -> str:
    return PAY if has_siblings(result) else PAY_WITHOUT_SIBLINGS


def forms(some: Forms) -> str:
    names = [f'"{value(f)}"' if kind(f) in NGRAM_KINDS else f for f in some.features]
    return listing(names, _FORMS)


def _others(rest: Forms) -> str:
    """Their pay is shown together, so only the surest are named."""
    if len(rest.features) <= 2:
        return forms(rest)
    surest = replace(rest, features=rest.features[: min(3, len(rest.features) // 2)])
    return f"the other {len(rest.features)}, such as {forms(surest)}"


def rows(behaviour: Regraded) -> list[tuple[str, RewardEvidence, RewardEvidence, str]]:
    """The parts of a behaviour whose forms fare differently: name, was, now and label."""
    if not (behaviour.blocked and behaviour.rest):
        return []
    blocked, rest = behaviour.blocked, behaviour.rest
    gone = "now penalised" if blocked.now.verdict == "penalised" else "pay lost"
    return [
        (f"with {forms(blocked)}", blocked.was, blocked.now, gone),
        (f"with none of those, but {_others(rest)}", rest.was, rest.now, "still paid"),
    ]


def remark(behaviour: Regraded) -> str | None:
    """Says which rollouts the pay is of, where the title is a fall or a measure."""
    if behaviour.source == "event" and behaviour.kind == "measure":
        return f"The pay is that of a greater {behaviour.features[0].name} than its siblings'."
    return "The pay is that of the rollouts that still do it." if behaviour.fell else None


def facts(result: RegradeResult) -> list[str]:
    reward = result.reward
    means = " → ".join(number(m) for m in (reward.mean_was, reward.mean_now) if m is not None)
    said = [f"New reward: {reward.description}", f"mean {means}" if means else ""]
    return [*filter(None, said), f"{count(reward.scored, 'rollout')} scored"]


def missing(result: RegradeResult) -> str | None:
    reward = result.reward
    if not reward.missing:
        return None
    share = percent(reward.missing / (reward.missing + reward.scored))
    return (
        f"The new reward gives no score to {count(reward.missing, 'rollout')} ({share}). "
        "They are left out, of the old pay too."
    )


def ordering_sentence(result: RegradeResult) -> str:
    found = result.ordering
    if not found.groups:
        return "Too few groups have two rollouts that both rewards score to compare their order."
    return (
        f"In {found.flipped:,} of {count(found.groups, 'group')} "
        f"({percent(found.flipped / found.groups)}), two rollouts change places. "
        f"Groups that are all tied, and teach nothing: {found.tied_was:,} → {found.tied_now:,}."
    )


def no_favourite(result: RegradeResult) -> str:
    if not has_siblings(result):
        return "Not looked for: that takes several samples of a prompt."
    other = "other " * any(each.now.verdict == "rewarded" for each in shown(result))
    return f"No {other}feature of the text was found to be clearly favoured."


def scores(rollout: Scored) -> str:
    return f"{number(rollout.was)} → {number(rollout.now)}"
