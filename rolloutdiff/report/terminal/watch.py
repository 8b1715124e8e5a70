"""The notices of a live run."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rolloutdiff.features.naming import NGRAM_KINDS, is_risky, kind
from rolloutdiff.report.escape import short_title
from rolloutdiff.report.terminal.behaviours import INDENT, print_excerpt, print_headline
from rolloutdiff.report.terminal.page import Page
from rolloutdiff.report.wording import measure_name
from rolloutdiff.report.wording import watch as watch_words
from rolloutdiff.words import listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.live.notices import Notice

_NAMED = 3
_DATE = 11
_LEADS = {
    ("early_warning", "rise"): ("early warning (rare, but rewarded)", "bold yellow"),
    ("alert", "rise"): ("alert, rising", "bold"),
    ("alert", "fall"): ("alert, falling", "bold"),
}


def print_notices(page: Page, notices: Sequence[Notice]) -> None:
    """Raw alerts come by the dozen, so those of one step share a line."""
    for (step, sort, direction), found in groupby(sorted(notices, key=_place), key=_place):
        together, date = sorted(found, key=_specificity), f"{f'step {step}':<{_DATE}}"
        if raw := [each for each in together if each.severity is None]:
            label, style = _LEADS[sort, direction]
            named = listing([short_title(measure_name(each.title), 60) for each in raw], _NAMED)
            page.say((f"{label}: ", style), named, lead=date)
        for notice in together:
            if notice.severity is not None:
                name = notice.signature_id or ""
                print_headline(page, watch_words.heading(notice), notice.severity, name, date)
                page.say(" ".join(watch_words.sentences(notice)), indent=INDENT)
                if notice.citation:
                    print_excerpt(page, notice.citation)


def _place(notice: Notice) -> tuple[int, str, str]:
    return notice.step or 0, notice.kind, notice.direction or ""


def _specificity(notice: Notice) -> tuple[bool, bool, bool, int]:
    """Tracked behaviours, risky categories, code and tools, and then the longest phrases."""
    name = notice.feature or ""
    vague = kind(name) in (*NGRAM_KINDS, "syntax")
    return kind(name) != "track", not is_risky(name), vague, -len(name.partition(":")[2])
