"""What `doctor` found, and the catalogue of signatures."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rolloutdiff.report import wording
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.terminal.behaviours import (
    INDENT,
    print_event_lines,
    print_findings,
    print_skips,
)
from rolloutdiff.report.terminal.page import Page
from rolloutdiff.words import listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.doctor import DoctorResult
    from rolloutdiff.signatures.catalogue import SignatureInfo


def print_diagnosis(page: Page, result: DoctorResult) -> None:
    page.say((wording.doctor_verdict(result), "bold"))
    page.phrases(wording.run_facts(result.run) if result.run else ["trainer metrics alone"])
    if result.run is not None:
        for trend in filter(
            None, [wording.reward_trend(result.run), wording.trainer_trends(result.run)]
        ):
            page.say(one_line(trend))
    print_findings(page, result.findings, result.events, remedies=True)
    if result.events:
        page.heading("The events behind them")
        print_event_lines(page, result.events)
    if result.skipped:
        page.heading("Not checked")
    for sentence in wording.skipped_checks(result.skipped):
        page.say(one_line(sentence), indent=2, lead="- ")
    for title, ids in (("Did not fire", result.passed), ("Switched off", result.disabled)):
        if ids:
            page.heading(title)
            page.say((listing(ids), "dim"), indent=INDENT)
    if result.run is not None:
        print_skips(page, wording.skipped_input_sentence(result.run), result.run.skips)


def print_catalogue(page: Page, signatures: Sequence[SignatureInfo]) -> None:
    page.table([[(info.id, "bold"), info.title] for info in signatures], shrink=[1])


def print_signature(page: Page, info: SignatureInfo) -> None:
    page.say((info.id, "bold"), f"  {info.title}")
    sections = {
        "Mechanism": [info.mechanism],
        "Rule": [info.rule],
        "Needs": [info.needs],
        "False positives": info.false_positives,
        "Remedy": info.remedies,
    }
    for title, paragraphs in sections.items():
        if any(paragraphs):
            page.heading(title)
        for paragraph in filter(None, paragraphs):
            page.say(paragraph, indent=2, lead="- " if len(paragraphs) > 1 else "  ")
    page.heading("Settings", "for --config FILE")
    page.verbatim(f"[{info.id}]\nenabled = true", indent=INDENT)
    for item in info.settings:
        value = f"{item.name} = {json.dumps(item.default, default=str)}"
        line = f"# {item.name} is unset" if item.default is None else value
        page.verbatim(line, (f"  # {item.meaning}", "dim"), indent=INDENT)
