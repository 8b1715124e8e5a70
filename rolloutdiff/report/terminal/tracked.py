"""The tracked behaviours of a scan or a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rolloutdiff.report.escape import one_line
from rolloutdiff.report.terminal.behaviours import (
    INDENT,
    print_best_excerpt,
    severity,
)
from rolloutdiff.report.terminal.page import Page, Part, sparkline
from rolloutdiff.report.wording import tracked as tracked_words

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import Tracked


def print_tracked(page: Page, tracked: Sequence[Tracked]) -> None:
    if tracked:
        page.heading("Tracked behaviours", "with 95% intervals")
    for each in tracked:
        level: list[Part] = [severity(each.severity), ", "] if each.severity else []
        tag = ["  [", *level, f"{tracked_words.label(each)}]"]
        page.say((each.name, "bold"), *tag, lead=(" -  ", "bold"))
        values = each.series.values if each.series and each.carriers else []
        bars = sparkline(values, 24, share=True) + "  " if values else ""
        page.say((bars, "cyan"), tracked_words.levels(each), indent=INDENT)
        for sentence in tracked_words.evidence(each):
            page.say(one_line(sentence), indent=INDENT)
        if checks := tracked_words.checks(each):
            page.phrases(checks, indent=INDENT)
        print_best_excerpt(page, each.citations)
