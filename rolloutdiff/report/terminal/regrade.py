"""The summary of a regrading."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rolloutdiff.excerpts import abridge
from rolloutdiff.numbers import percent
from rolloutdiff.report import wording
from rolloutdiff.report.escape import one_line, short_title
from rolloutdiff.report.terminal.behaviours import (
    INDENT,
    print_best_excerpt,
    print_skips,
    short_id,
)
from rolloutdiff.report.terminal.page import Page
from rolloutdiff.report.wording import regrade as words
from rolloutdiff.words import count

if TYPE_CHECKING:
    from rolloutdiff.analysis.regrade.results import Regraded, RegradeResult
    from rolloutdiff.analysis.results import RewardEvidence

_FLIPS = 2


def print_regrading(page: Page, result: RegradeResult) -> None:
    page.say((one_line(words.opening(result)), "bold"))
    page.phrases(map(one_line, words.facts(result)))
    if missing := words.missing(result):
        page.say((missing, "yellow"))
    if shown := words.shown(result):
        page.heading("Pay", words.pay_heading(result))
    for each in shown:
        _print_behaviour(page, each)
    if more := len(result.events) - len(shown):
        page.say((f"{count(more, 'more behaviour')}: --csv has them all.", "dim"), indent=1)
    page.heading("What the new reward favours most")
    for each in result.now_favoured:
        _print_behaviour(page, each)
        print_best_excerpt(page, each.citations)
    if not result.now_favoured:
        page.say(words.no_favourite(result), indent=INDENT)
    _print_ordering(page, result)
    print_skips(page, wording.skipped_input_sentence(result.run), result.run.skips)
    page.blank()
    page.say((words.CAVEAT, "dim"))


def _print_behaviour(page: Page, behaviour: Regraded) -> None:
    common = "" if behaviour.prevalence is None else f"  in {percent(behaviour.prevalence)}"
    page.say((short_title(behaviour.title, 160), "bold"), (common, "dim"), lead=" -  ")
    _print_pay(page, behaviour.was, behaviour.now, words.label(behaviour), INDENT)
    for name, was, now, label in words.rows(behaviour):
        page.say(one_line(name), indent=INDENT)
        _print_pay(page, was, now, label, INDENT + 2)
    if remark := words.remark(behaviour):
        page.say((one_line(remark), "dim"), indent=INDENT)


def _print_pay(
    page: Page, was: RewardEvidence, now: RewardEvidence, label: str, indent: int
) -> None:
    style = {"rewarded": "yellow", "unknown": "dim"}.get(now.verdict, "green")
    amounts = f"was {words.pay(was)}, now {words.pay(now)}  "
    page.say(amounts, (label, style), indent=indent)


def _print_ordering(page: Page, result: RegradeResult) -> None:
    page.heading("Groups whose order flipped")
    page.say(words.ordering_sentence(result), indent=INDENT)
    for flip in result.ordering.examples[:_FLIPS]:
        page.blank()
        step = "" if flip.step is None else f"step {flip.step}  "
        page.line((step, "dim"), one_line(flip.question), indent=INDENT)
        for way, each in (("↓", flip.demoted), ("↑", flip.promoted)):
            lead = (f"{way} {words.scores(each):<12} {short_id(each.rollout_id)}  ", "dim")
            text = abridge(one_line(each.text), [], 200)[0]
            page.say(text or "(empty)", indent=INDENT, lead=lead)
