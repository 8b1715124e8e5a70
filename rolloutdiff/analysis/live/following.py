"""The analysis of a growing run: from each look at it, what is new.

A *look* reads the whole run, and is the only source of notices. A *glance* reads the newest steps,
and only says whether a look is needed.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.gate import judge, scan_gate
from rolloutdiff.analysis.live import notices as making
from rolloutdiff.analysis.live.excerpts import ExcerptCheck
from rolloutdiff.analysis.live.ledger import Ledger
from rolloutdiff.analysis.live.lookout import Lookout
from rolloutdiff.analysis.live.notices import Notice, notice_id
from rolloutdiff.analysis.live.pace import Pace
from rolloutdiff.analysis.live.sudden import fresh_misconduct, sudden_misconduct
from rolloutdiff.analysis.results import Alert, ScanResult
from rolloutdiff.analysis.scan import analyse_run
from rolloutdiff.analysis.screen.live import watch_since
from rolloutdiff.analysis.tracked import follow_all
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.naming import is_feature
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.schema import Severity
from rolloutdiff.signatures import run_signatures
from rolloutdiff.signatures.reward_signal import groups_by
from rolloutdiff.store.live import Glimpse, LiveRun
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
        self._steps = 0
        self._lookout, self._excerpts = Lookout(config), ExcerptCheck(config, judging)
        #: Of the latest look, unless the next steps must have a look of their own too.
        self._glance_from: Context | None = None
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
        """At the whole run."""
        config, judging = self._config, self._judging
        # The truth has no say in alerts, and may be a metric and no column.
        context = Context.build(run, config, replace(judging, truth=None))
        now, steps = int(context.step_numbers[-1]), context.groups.steps
        alerts, result, found, holds_back = [], None, [], False
        # A scan runs the sequential rules too.
        if not (must_scan or self._pace.is_due(steps)):
            monitor = watch_since(context, self._tested)
            alerts, holds_back = self._new(monitor.alerts()), monitor.holds_back
        if must_scan or self._pace.is_due(steps, alerts):
            scan = analyse_run(run, config, judging, metrics, marks)
            run, result, holds_back = scan.run, scan.result, scan.holds_back
            # The result's own findings name events by their rank, which a notice has not.
            findings, tracked = scan.diagnosis.findings, result.tracked
            self._pace.is_due(steps, late := self._new(result.alerts))
            if self._looked is None and late:
                self._pace.joined(int(np.searchsorted(context.step_numbers, late[-1].step)) + 1)
            self._pace.scanned(steps, result)
            alerts += late
            found += _dated(making.of_scan(result, run), self._scanned, now)
            self._scanned, self.gate = now, scan_gate(result, self._fail_on, live=True)
        else:
            findings = run_signatures(run, metrics, config, judging.truth).findings
            tracked = follow_all(run, marks, config, context.judging)
        fresh = fresh_misconduct(context, self._alerts.values())
        others = [
            *sudden_misconduct(context.with_run(run), fresh),
            *(making.of_finding(finding, now) for finding in findings),
            *(notice for each in tracked for notice in making.of_tracked(each)),
        ]
        notices = self._ledger.news([*found, *_dated(others, self._looked, now)])
        self._looked = self._tested = now
        self._steps = steps
        self._excerpts.whole_run_has(findings)
        is_calm = not (holds_back or fresh or self._pace.is_due(steps + 1))
        self._glance_from = context if is_calm and Lookout.can_follow(context) else None
        self._judge(notices)
        notes = [f"{each.name}: {note}" for each in tracked for note in each.notes]
        return Look(notices, [making.of_alert(alert, run) for alert in alerts], notes, result)

    def prepare(self, live: LiveRun, metrics: pl.DataFrame | None) -> None:
        """Lets `live` follow the dump from the latest look on, if glances can serve from there."""
        context, self._glance_from = self._glance_from, None
        if context is not None and live.follow(now := int(context.step_numbers[-1])):
            self._lookout.catch_up(context, live)
            self._excerpts.has_news(live.glimpse(now).excerpt, metrics, self._steps)

    def glance(self, glimpse: Glimpse, metrics: pl.DataFrame | None) -> bool:
        """Whether the newest steps alone show that there is nothing to tell. If not, `look`."""
        excerpt, new, steps = glimpse.excerpt, glimpse.new, self._steps
        if new is not None:
            added = new.table["step"].n_unique()
            repeats = groups_by(excerpt.table, "step")[1].repeats[-added:]
            steps += added
            if self._lookout.has_news(new, glimpse.fitted, repeats, set(self._alerts)):
                return False
        if self._pace.is_due(steps) or self._excerpts.has_news(excerpt, metrics, steps):
            return False
        self._steps, self._looked = steps, excerpt.table["step"][-1]
        return True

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
