"""How a scan did against the user's labels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl

from rolloutdiff.numbers import percent
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages import overview
from rolloutdiff.words import count

if TYPE_CHECKING:
    from rolloutdiff.analysis.evaluate import EvaluateResult

_SECTIONS = {
    "events": "Event",
    "set_aside": "Change explained by the prompts",
    "standing": "Behaviour from the start",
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


def evaluation(result: EvaluateResult) -> Iterator[b.Block]:
    label, match = result.label, result.match
    if match is None:
        doubt = "" if result.judged else " There are too few steps to look for change."
        yield b.Banner(f"Nothing that the scan reports matches {label.column}.{doubt}")
    else:
        relation = "is the loss of" if match.absence else "matches"
        yield b.Banner(
            f"{_SECTIONS[match.section]} {match.rank} {relation} {label.column}: {match.title}"
        )
        scores = f"precision {percent(match.precision)}, recall {percent(match.recall)}"
        yield b.Paragraph(f"Per rollout: {scores}.")
    yield b.Facts(overview.run_facts(result.run))
    tally = f"is in {label.carriers:,} of {count(label.labelled, 'labelled rollout')}"
    charts = (b.Chart([b.Line(curve)], share=True) for curve in overview.drawable(label.series))
    yield b.Entry("The label", figures=tally, chart=next(charts, None))
    yield b.Heading("In order of step", f"under the {result.rule} rule")
    ordered = timeline(result).sort("step", nulls_last=True, maintain_order=True)
    rows = [
        [str(step) if step is not None else "never" if judged else "not judged", signal]
        for signal, step, judged in ordered.rows()
    ]
    yield b.Table(rows, numbers=[0])
    yield from overview.skips(result.run)
