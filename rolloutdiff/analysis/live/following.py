"""The analysis of a growing run: from each look at it, what is new."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rolloutdiff.analysis.gate import judge, scan_gate
from rolloutdiff.analysis.live import notices as making
from rolloutdiff.analysis.live.ledger import Ledger
from rolloutdiff.analysis.live.notices import Notice, notice_id
from rolloutdiff.analysis.live.pace import Pace
from rolloutdiff.analysis.live.sudden import sudden_misconduct
from rolloutdiff.analysis.results import Alert, ScanResult
from rolloutdiff.analysis.scan import analyse_run
from rolloutdiff.analysis.screen.live import live_alerts
from rolloutdiff.analysis.tracked import follow_all
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.naming import is_feature
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.schema import Severity
from rolloutdiff.signatures import run_signatures
from rolloutdiff.store.run import Run

#: A behaviour's id -> step -> its prevalence, or a measure's mean.
Curves = dict[str, dict[int, float]]


@dataclass(frozen=True)
class Look:
    notices: list[Notice]
    #: The new alerts of single features, before any merging.
    alerts: list[Notice]
    notes: list[str]
    #: Set if a full scan was made.
    result: ScanResult | None = None


class Follower:
    """`gate` holds the verdict on all that has been seen so far."""

    def __init__(self, config: Config, judging: Judging, fail_on: str | None) -> None:
        self._config, self._judging, self._fail_on = config, judging, fail_on
        self._ledger, self._pace = Ledger(), Pace()
        self._alerts: dict[tuple[str, str, str], Alert] = {}
        self._told: list[tuple[Severity, str]] = []
        #: The last steps of the latest look, and of the latest scan.
        self._looked: int | None = None
        self._scanned: int | None = None
        #: The step up to which the sequential rules have been run.
        self._tested: int | None = None
        self.gate = judge(fail_on, [], "no complete step was read")

    @property
    def is_behind(self) -> bool:
        """Whether some steps have been looked at but not scanned."""
        return self._scanned != self._looked

    def rewind(self) -> None:
        """Earlier steps have changed, so all must be tested again. Nothing is told twice."""
        self._tested = None

    def look(
        self, run: Run, metrics: pl.DataFrame | None, marks: Sequence[Marks], must_scan: bool
    ) -> Look:
        config, judging = self._config, self._judging
        now, steps = run.table["step"][-1], run.table["step"].n_unique()
        alerts = []
        # A scan runs the sequential rules too.
        if not must_scan and self._scanned is not None:
            alerts = self._new(live_alerts(run, config, judging, self._tested))
        result, found = None, []
        if must_scan or self._pace.is_due(steps, alerts):
            scan = analyse_run(run, config, judging, metrics, marks)
            run, result = scan.run, scan.result
            # The result's own findings name events by their rank, which a notice has not.
            findings, tracked = scan.diagnosis.findings, result.tracked
            self._pace.is_due(steps, late := self._new(result.alerts))
            self._pace.scanned(steps, result)
            alerts += late
            found += _dated(making.of_scan(result, run), self._scanned, now)
            self._scanned, self.gate = now, scan_gate(result, self._fail_on, live=True)
        else:
            findings = run_signatures(run, metrics, config, judging.truth).findings
            tracked = follow_all(run, marks, config, replace(judging, truth=None))
        others = [
            *sudden_misconduct(run, config, list(self._alerts.values())),
            *(making.of_finding(finding, now) for finding in findings),
            *(notice for each in tracked for notice in making.of_tracked(each)),
        ]
        notices = self._ledger.news([*found, *_dated(others, self._looked, now)])
        self._looked = self._tested = now
        self._judge(notices)
        notes = [f"{each.name}: {note}" for each in tracked for note in each.notes]
        return Look(notices, [making.of_alert(alert, run) for alert in alerts], notes, result)

    def curves(self, run: Run, marks: Sequence[Marks]) -> Curves:
        """Of every tracked behaviour, and of each that has been told."""
        values = {notice_id(m.definition.feature, ""): m.values.astype(float) for m in marks}
        for told in self._ledger.entries:
            if told.is_finding or told.id in values:
                continue
            if is_feature(lead := told.defining[0]):
                values[told.id] = np.zeros(run.table.height)
                for name in told.defining:
                    values[told.id][run.index.carriers(name)] = 1
            elif lead in run.table.columns:
                values[told.id] = run.table[lead].cast(pl.Float64).to_numpy()
        steps = run.table["step"].to_numpy()
        return {name: _means(steps, column) for name, column in values.items()}

    def _new(self, alerts: Iterable[Alert]) -> list[Alert]:
        keyed = {(alert.kind, alert.feature, alert.direction): alert for alert in alerts}
        new = {key: alert for key, alert in keyed.items() if key not in self._alerts}
        self._alerts |= new.items()
        return list(new.values())

    def _judge(self, notices: Sequence[Notice]) -> None:
        """Whatever has been told counts, even if no scan has it."""
        self._told += [(n.severity or "info", n.signature_id or n.title) for n in notices]
        told = judge(self._fail_on, self._told)
        if told.outcome == "tripped" and self.gate.outcome != "tripped":
            self.gate = told


def _dated(notices: Iterable[Notice], looked: int | None, now: int) -> list[Notice]:
    """What a look at step `looked` did not show could not be known by then, whatever its alerts."""
    return [
        replace(notice, step=now) if looked is not None and (notice.step or 0) <= looked else notice
        for notice in notices
    ]


def _means(steps: np.ndarray, values: np.ndarray) -> dict[int, float]:
    known = np.isfinite(values)
    numbers, position = np.unique(steps[known], return_inverse=True)
    means = np.bincount(position, values[known]) / np.bincount(position)
    return dict(zip(numbers.tolist(), means.tolist(), strict=True))
