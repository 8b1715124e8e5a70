"""The notices of a live run, a line or two for each step."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rolloutdiff.features.naming import NGRAM_KINDS, is_risky, kind
from rolloutdiff.report.escape import one_line, short_title
from rolloutdiff.report.terminal.behaviours import print_headline
from rolloutdiff.report.terminal.page import Page
from rolloutdiff.report.wording import measure_name
from rolloutdiff.words import listing

if TYPE_CHECKING:
    from rolloutdiff.commands.watch import Notice

_NAMED = 3
_LEADS = {
    ("early_warning", "rise"): ("early warning (rare, but rewarded)", "bold yellow"),
    ("alert", "rise"): ("alert, rising", "bold"),
    ("alert", "fall"): ("alert, falling", "bold"),
}


def print_notices(page: Page, notices: Sequence[Notice]) -> None:
    """One behaviour alerts on dozens of n-grams at once, so a step's alerts share a line."""
    for (step, sort, direction), found in groupby(sorted(notices, key=_place), key=_place):
        together = sorted(found, key=_specificity)
        date = f"step {step}" if together[0].step is not None else ""
        if sort != "finding":
            label, style = _LEADS[sort, direction]
            named = listing(
                [short_title(measure_name(each.title), 60) for each in together], _NAMED
            )
            page.say((f"{label}: ", style), named, lead=f"{date:<11}")
            continue
        for finding in together:
            level, name = finding.severity or "info", finding.signature_id or ""
            print_headline(page, f"finding: {finding.title}", level, name, f"{date:<11}")
            page.say(one_line(finding.explanation or ""), indent=11)


def _place(notice: Notice) -> tuple[int, str, str]:
    return notice.step or 0, notice.kind, notice.direction or ""


def _specificity(notice: Notice) -> tuple[bool, bool, bool, int]:
    """Tracked behaviours, risky categories, code and tools, and then the longest phrases."""
    name = notice.feature or ""
    vague = kind(name) in (*NGRAM_KINDS, "syntax")
    return kind(name) != "track", not is_risky(name), vague, -len(name.partition(":")[2])
