"""The summary of a scan."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rolloutdiff.report import wording
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.terminal.behaviours import (
    DETAILED,
    INDENT,
    print_behaviour_headline,
    print_event_lines,
    print_events,
    print_excerpt,
    print_findings,
    print_skips,
)
from rolloutdiff.report.terminal.page import Page
from rolloutdiff.words import count

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import EarlyWarning, ScanResult, Standing


def print_scan(page: Page, result: ScanResult) -> None:
    _print_verdict(page, result)
    print_events(page, result.events)
    if result.gap is not None:
        page.heading(
            "Is the gain real?", one_line(f"{result.gap.proxy} against {result.gap.truth}")
        )
        page.say(one_line(result.gap.explanation), indent=INDENT)
    if warnings := wording.open_warnings(result):
        page.heading("Early warnings", "rare, but the reward favours them")
        for warning in warnings:
            _print_behaviour(page, warning)
    if result.standing:
        page.heading("Standing behaviours", "common from the first step")
        for standing in result.standing:
            _print_behaviour(page, standing)
    if result.findings:
        page.heading("Known failure signatures")
        print_findings(page, result.findings, result.events, remedies=False)
    if sentence := wording.set_aside_sentence(result.set_aside):
        page.blank()
        page.say(sentence)
        print_event_lines(page, result.set_aside[:DETAILED], numbered=False)
    print_skips(page, wording.skipped_input_sentence(result.run), result.run.skips)
    if result.skipped:
        page.blank()
        unchecked = count(len(result.skipped), "failure signature")
        page.say((f"Not checked for lack of input: {unchecked}; `doctor` says which.", "dim"))


def _print_verdict(page: Page, result: ScanResult) -> None:
    if hidden := wording.hidden_by_reward(result.truth):
        page.say((one_line(hidden), "bold"))
    page.say((wording.verdict(result), "bold"))
    if trend := wording.reward_trend(result.run):
        page.say(trend)
    page.phrases(wording.run_facts(result.run))


def _print_behaviour(page: Page, behaviour: EarlyWarning | Standing) -> None:
    print_behaviour_headline(page, behaviour)
    page.say(one_line(" ".join(wording.behaviour_evidence(behaviour))), indent=INDENT)
    for citation in wording.telling(behaviour.citations):
        print_excerpt(page, citation)
