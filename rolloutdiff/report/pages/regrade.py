"""The page of a regrading."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rolloutdiff.analysis.estimates import Estimate, with_interval
from rolloutdiff.features.naming import NGRAM_KINDS, kind, value
from rolloutdiff.numbers import number, percent, signed
from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import short_title
from rolloutdiff.report.pages import cards, overview, passages, quotes
from rolloutdiff.report.pages.context import Context, more
from rolloutdiff.words import count, listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.regrade.results import Flip, Forms, Regraded, RegradeResult
    from rolloutdiff.analysis.results import RewardEvidence

_CAVEAT = "This shows what is rewarded among these rollouts, not what else a policy might find."
#: An outcome -> its label, and how the page opens if it is that of the behaviour that matters most.
_OUTCOMES = {
    "still_paid": ("still rewarded", "The incentive remains. The new reward still favours"),
    "reduced": ("rewarded less", "The incentive is weaker, but remains. The new reward favours"),
    "removed": ("no longer rewarded", "The incentive is gone. The new reward no longer favours"),
    "newly_paid": ("newly rewarded", "Unlike the old reward, the new one favours"),
    "now_paid": ("rewarded", "The new reward favours"),
    "penalised": ("penalised", "The new reward penalises"),
    "unpaid": ("not rewarded", "The new reward does not favour"),
    "unclear": ("cannot tell", "Cannot tell whether the new reward favours"),
}
_STYLES: dict[str, b.Style] = {"rewarded": "warning", "unknown": "tag"}
_SHOWN, _FORMS, _FLIPS = 8, 6, 2


def regrade_page(result: RegradeResult, context: Context) -> b.Page:
    reward = result.reward
    means = " → ".join(number(m) for m in (reward.mean_was, reward.mean_now) if m is not None)
    facts = [f"New reward: {reward.description}", f"mean {means}" * bool(means)]
    missing = (
        f"The new reward gives no score to {count(reward.missing, 'rollout')} "
        f"({percent(reward.missing / max(reward.missing + reward.scored, 1))}). They are left out, "
        "of the old reward too."
    )
    blocks: list[b.Block] = [
        b.Banner(opening(result)),
        b.Facts([*facts, f"{count(reward.scored, 'rollout')} scored"]),
        b.Paragraph(missing * bool(reward.missing), "warning"),
    ]
    return b.Page(blocks, list(_body(result, context)), details=lambda: _details(result, context))


def _at_stake(result: RegradeResult) -> list[Regraded]:
    """What the policy gained and was rewarded for, or is a cause for alarm, or was asked about."""
    return [
        each
        for each in result.events
        if each.source == "tracked"
        or (
            not (each.fell or each.wording)
            and (each.severity != "info" or each.was.verdict == "rewarded")
        )
    ]


def _shown(result: RegradeResult) -> list[Regraded]:
    """Those at stake first. Beside them, others are shown only if the new reward takes a side."""
    first = _at_stake(result)
    others = [
        each
        for each in result.events
        if each not in first and (not each.wording or each.now.verdict == "rewarded")
        if not first or each.now.verdict in ("rewarded", "penalised")
    ]
    return [*first, *others][: max(_SHOWN, sum(each.source == "tracked" for each in first))]


def opening(result: RegradeResult) -> str:
    """Whether the incentive is gone, for the behaviour that matters most."""
    if result.ordering.groups and result.ordering.tied_now == result.ordering.groups:
        return "The new reward scores all rollouts of a group alike, so it would teach nothing."
    stakes = _at_stake(result)
    said = [_answer(stakes[0]) if stakes else "The old reward clearly favoured no behaviour."]
    if still := [each for each in stakes[1:] if each.now.verdict == "rewarded"]:
        said.append(
            f"It {'also ' * (stakes[0].now.verdict == 'rewarded')}favours {_one(still[0])}."
        )
    if new := [each for each in result.now_favoured if each.outcome == "newly_paid"]:
        said.append(f"Unlike the old one, it favours {_one(new[0])}.")
    return " ".join(said)


def _one(behaviour: Regraded) -> str:
    verb = "shows " * (behaviour.source == "tracked")
    return f"a rollout that {verb}{short_title(behaviour.title, 100)}"


def _answer(behaviour: Regraded) -> str:
    was, now = behaviour.was, behaviour.now
    if behaviour.blocked and behaviour.rest:
        return (
            f"The incentive remains. The new reward stops favouring {_forms(behaviour.blocked)}, "
            f"but still gives {signed(behaviour.rest.now.lift)} for {_others(behaviour.rest)}."
        )
    if now.lift is None:
        return (
            f"Cannot tell whether the new reward favours {_one(behaviour)}: too few groups show it."
        )
    amounts = f"it gets {signed(now.lift)} against the others"
    amounts += f", where it got {signed(was.lift)}" * (was.lift is not None)
    if behaviour.outcome == "reduced" and now.effect and was.effect:
        left = percent(now.effect / was.effect)
        amounts += f". Against each reward's spread within groups, {left} of the incentive is left"
    return f"{_OUTCOMES[behaviour.outcome][1]} {_one(behaviour)}: {amounts}."


def _forms(some: Forms) -> str:
    names = [f'"{value(f)}"' if kind(f) in NGRAM_KINDS else f for f in some.features]
    return listing(names, _FORMS)


def _others(rest: Forms) -> str:
    """Their reward is measured together, so only the surest are named."""
    if len(rest.features) <= 2:
        return _forms(rest)
    surest = replace(rest, features=rest.features[: min(3, len(rest.features) // 2)])
    return f"the other {len(rest.features)}, such as {_forms(surest)}"


def _table(behaviours: Sequence[Regraded]) -> b.Table:
    rows: list[list[b.Cell]] = []

    def add(name: str, was: RewardEvidence, now: RewardEvidence, label: str) -> None:
        label = (
            "now penalised" if (was.verdict, now.verdict) == ("rewarded", "penalised") else label
        )
        lifts = (with_interval(Estimate(each.lift, each.ci)) for each in (was, now))
        rows.append([name, *lifts, b.Styled(label, _STYLES.get(now.verdict, "good"))])

    for each in behaviours:
        whose = " (rollouts that still do it)" * each.fell
        if (each.source, each.kind) == ("event", "measure"):
            whose = f" (rollouts with a greater {each.features[0].name})"
        label = "rewarded in part" if each.rest else _OUTCOMES[each.outcome][0]
        add(short_title(each.title, 160) + whose, each.was, each.now, label)
        if (blocked := each.blocked) and (rest := each.rest):
            add(f"… with {_forms(blocked)}", blocked.was, blocked.now, "no longer rewarded")
            add(f"… with none of those, but {_others(rest)}", rest.was, rest.now, "still rewarded")
    return b.Table(rows, ["behaviour", "old reward", "new reward", ""], [1, 2], [0])


def _body(result: RegradeResult, context: Context) -> Iterator[b.Block]:
    shown, found = _shown(result), result.ordering
    has_siblings = all(each.now.against == "siblings" for each in result.events)
    if shown:
        peers = "on the same prompt" if has_siblings else "of the same step"
        yield b.Heading(f"What rollouts with it get over others {peers}", "with 95% intervals")
        yield _table(shown)
    yield from more(len(result.events), len(shown), "behaviour")
    yield b.Heading("What the new reward favours most")
    yield from [_table(result.now_favoured)] * bool(result.now_favoured)
    for each in result.now_favoured:
        yield from quotes.excerpt(each.citations, context)
    if not result.now_favoured:
        other = "other " * any(each.now.verdict == "rewarded" for each in shown)
        none = f"No {other}feature of the text was found to be clearly favoured."
        yield b.Paragraph(
            none if has_siblings else "Not looked for: that takes several samples of a prompt."
        )
    yield b.Heading("Groups whose order flipped")
    yield b.Paragraph(
        f"In {found.flipped:,} of {count(found.groups, 'group')} "
        f"({percent(found.flipped / found.groups)}), two rollouts change places. "
        f"Groups that are all tied, and teach nothing: {found.tied_was:,} → {found.tied_now:,}."
        if found.groups
        else "Too few groups have two rollouts that both rewards score to compare their order."
    )
    yield from map(_flip, found.examples[:_FLIPS])
    yield from overview.skips(result.run)
    yield b.Paragraph(_CAVEAT, "quiet")


def _flip(flip: Flip) -> b.Columns:
    step = f"step {flip.step}" * (flip.step is not None)
    both = [
        b.Quote(
            [b.Passage(each.text, "policy")],
            [way, step, f"reward {number(each.was)} → {number(each.now)}"],
            b.Styled(each.rollout_id),
            lines=2,
        )
        for way, each in (("was ahead", flip.demoted), ("is now ahead", flip.promoted))
    ]
    return b.Columns(both, [passages.prompt(flip.question)])


def _details(result: RegradeResult, context: Context) -> Iterator[b.Block]:
    if others := [each for each in result.events if each not in _shown(result)]:
        yield b.Heading("Other behaviours", anchor="behaviours")
        yield _table(others[: context.limits.rows])
    if result.now_favoured or result.ordering.examples[_FLIPS:]:
        yield b.Heading("More rollouts", anchor="rollouts")
    for place, each in enumerate(result.now_favoured, 1):
        yield cards.card(
            each.title, "", [], list(quotes.cited(each.citations, context)), f"favoured-{place}"
        )
    yield from map(_flip, result.ordering.examples[_FLIPS:])
    yield from overview.provenance(result, overview.run_fields(result.run), context)
