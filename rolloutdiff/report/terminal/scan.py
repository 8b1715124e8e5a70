"""The summary of a scan."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rolloutdiff.report import story, wording
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.terminal.behaviours import (
    INDENT,
    print_behaviour_headline,
    print_best_excerpt,
    print_findings,
    print_set_aside,
    print_skips,
)
from rolloutdiff.report.terminal.page import Page
from rolloutdiff.report.terminal.story import (
    print_example,
    print_headlines,
    print_opening,
    print_other_events,
)
from rolloutdiff.report.terminal.tracked import print_tracked
from rolloutdiff.words import count

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import EarlyWarning, ScanResult, Standing


def print_scan(page: Page, result: ScanResult) -> None:
    _print_verdict(page, result)
    print_headlines(page, result.events, quoted=result.example is None)
    print_tracked(page, result.tracked)
    if result.example:
        print_example(page, result.example)
    print_other_events(page, result.events)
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
        since = "from the first step" if result.run.steps > 1 else "in this snapshot"
        page.heading("Standing behaviours", f"common {since}")
        for standing in result.standing:
            _print_behaviour(page, standing)
    if result.findings:
        page.heading("Known failure signatures")
        print_findings(page, result.findings, result.events, remedies=False)
    print_set_aside(page, result.set_aside, listed=not result.events)
    print_skips(page, wording.skipped_input_sentence(result.run), result.run.skips)
    page.blank()
    unchecked = count(len(result.skipped), "failure signature")
    doctor = f"Not checked for lack of input: {unchecked} (`doctor`). " * bool(result.skipped)
    page.say((f"{doctor}`view` opens the rollouts.", "dim"))


def _print_verdict(page: Page, result: ScanResult) -> None:
    print_opening(page, result.verdict.status, story.opening(result))
    if hidden := wording.hidden_by_reward(result.truth):
        page.say((one_line(hidden), "bold"))
    trends = wording.reward_trend(result.run), wording.trainer_trends(result.run)
    if course := " ".join(filter(None, [*trends, story.phases(result)])):
        page.say(one_line(course))
    page.phrases(story.facts(result))


def _print_behaviour(page: Page, behaviour: EarlyWarning | Standing) -> None:
    print_behaviour_headline(page, behaviour)
    page.say(one_line(" ".join(wording.behaviour_evidence(behaviour))), indent=INDENT)
    print_best_excerpt(page, behaviour.citations)
