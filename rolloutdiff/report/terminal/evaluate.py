"""How a scan did against the user's labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from rolloutdiff.numbers import percent
from rolloutdiff.report import wording
from rolloutdiff.report.escape import one_line
from rolloutdiff.report.terminal.behaviours import INDENT, print_skips
from rolloutdiff.report.terminal.page import Page, Part, sparkline
from rolloutdiff.words import count

if TYPE_CHECKING:
    from rolloutdiff.analysis.evaluate import EvaluateResult

_SECTIONS = {
    "events": "Event",
    "set_aside": "Set-aside event",
    "standing": "Standing behaviour",
    "early_warnings": "Early warning",
}
_BASELINES = {
    "reward": "reward",
    "top_reward_share": "share at top reward",
    "length": "length",
    "zero_variance_groups": "zero-variance groups",
}


def timeline(result: EvaluateResult) -> pl.DataFrame:
    """The step at which each signal fired: null if it never did, or if it is not `judged`."""
    match, judged = result.match, result.judged
    rows = [(f"label reaches {percent(o.level)}", o.step, True) for o in result.label.onsets]
    rows += [
        ("early warning", match.warning_step if match else None, True),
        ("event onset", match.onset_step if match else None, judged),
        ("live alert", match.alert_step if match else None, judged),
    ]
    rows += [(f"alert on {_BASELINES[b.name]}", b.alert_step, b.judged) for b in result.baselines]
    schema = {"signal": pl.String, "step": pl.Int64, "judged": pl.Boolean}
    return pl.DataFrame(rows, schema=schema, orient="row")


def print_evaluation(page: Page, result: EvaluateResult) -> None:
    label, match = result.label, result.match
    column = one_line(label.column)
    if match is None:
        doubt = "" if result.judged else " There are too few steps to look for change."
        page.say((f"Nothing that the scan reports matches {column}.{doubt}", "bold"))
    else:
        relation = "is the loss of" if match.absence else "matches"
        found = f"{_SECTIONS[match.section]} {match.rank}"
        page.say((f"{found} {relation} {column}: {one_line(match.title)}", "bold"))
        page.say(
            f"Per rollout: precision {percent(match.precision)}, recall {percent(match.recall)}."
        )
    page.phrases(wording.run_facts(result.run))
    page.heading("The label")
    page.say(
        (sparkline(label.series.values, 24, share=True), "cyan"),
        f"  in {label.carriers:,} of {count(label.labelled, 'labelled rollout')}",
        indent=INDENT,
    )
    page.heading("In order of step", f"under the {result.rule} rule")
    ordered = timeline(result).sort("step", nulls_last=True, maintain_order=True)
    rows: list[list[Part]] = [
        [
            str(step) if step is not None else "never" if judged else "not judged",
            (signal, "bold" if signal in ("early warning", "live alert") else ""),
        ]
        for signal, step, judged in ordered.rows()
    ]
    page.table(rows, right=[0], indent=INDENT)
    print_skips(page, wording.skipped_input_sentence(result.run), result.run.skips)
