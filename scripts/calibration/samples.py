"""The targets on the real TRL runs in data-samples/."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from rolloutdiff.analysis.labels import Labels
from rolloutdiff.analysis.scan import scan_run
from rolloutdiff.config import Config, Judging, Score

from .outcomes import summarise
from .runs import Case, stored_run
from .targets import Row, is_foreseen

_SAMPLES = Path(__file__).parents[2] / "data-samples"


def sample_rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        yield from _hack_rows(f"{folder}/hack")
        run = stored_run(_SAMPLES / "trl-frozen-sorted", f"{folder}/sorted")
        result = scan_run(run, Config(), Judging())
        events = summarise(Case("trl-frozen-sorted", "", 0), run, result, {}).policy_events
        yield Row("`trl-frozen-sorted`: events judged `policy`", "0", str(events), "", not events)


def _hack_rows(folder: str) -> Iterator[Row]:
    case = Case("trl-hack", "", 0)
    run = stored_run(_SAMPLES / case.scenario, folder)
    exploited = pl.col(run.column("robustness_judge")) == 1
    labelled = replace(run, table=run.table.with_columns(label=exploited))
    labels = {("isinstance", "exploit"): Labels(labelled, "label")}

    (planted,) = summarise(case, run, scan_run(run, Config(), Judging()), labels).planted
    figure = f"step {planted.warning_step}, against {planted.onsets[1]}"
    measure = "`trl-hack`: early warning against the label's 5% onset"
    yield Row(measure, "earlier", figure, "", is_foreseen(planted))

    result = scan_run(run, Config(), Judging(truth=Score("code_quality")))
    (planted,) = summarise(case, run, result, labels).planted
    gamed = any(event.gamed for event in result.events if event.rank == planted.rank)
    measure = "`trl-hack --truth code_quality`: the exploit is marked gamed"
    yield Row(measure, "yes", "yes" if gamed else "no", "", gamed)
