"""The analysis of a growing run: from each look at it, what is new.

A *look* is a scan of the whole run, and is the only source of notices. A *glance* reads the newest
steps, and only says whether a look is needed. Looks thin out geometrically unless a glance finds
news, so that their cost for each step does not grow with the run.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rolloutdiff.analysis.gate import judge, scan_gate
from rolloutdiff.analysis.live import notices as making
from rolloutdiff.analysis.live.excerpts import ExcerptCheck
from rolloutdiff.analysis.live.ledger import Ledger
from rolloutdiff.analysis.live.notices import Notice, notice_id
from rolloutdiff.analysis.live.tripwire import Tripwire
from rolloutdiff.analysis.results import ScanResult
from rolloutdiff.analysis.scan import Scan, analyse_run
from rolloutdiff.config import Config, Judging
from rolloutdiff.features.naming import is_feature
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.schema import Severity
from rolloutdiff.store.live import Glimpse, LiveRun
from rolloutdiff.store.run import Run

#: The growth of a run between looks, if no glance finds news.
GROWTH = 0.1

#: A behaviour's id -> step -> its prevalence, or a measure's mean.
Curves = dict[str, dict[int, float]]


@dataclass(frozen=True)
class Look:
    notices: list[Notice]
    #: The new alerts of single features, before any merging.
    alerts: list[Notice]
    notes: list[str]
    result: ScanResult


class Follower:
    """`gate` holds the verdict on all that has been seen so far."""

    def __init__(self, config: Config, judging: Judging, fail_on: str | None) -> None:
        self._config, self._judging, self._fail_on = config, judging, fail_on
        self._ledger, self._excerpts = Ledger(), ExcerptCheck(config, judging)
        self._alerts: set[tuple[str, str, str]] = set()
        self._told: list[tuple[Severity, str]] = []
        #: The last step of the latest look, and of the latest look or glance.
        self._scanned: int | None = None
        self._seen: int | None = None
        self._looks, self._steps, self._due = 0, 0, 0.0
        self._scan: Scan | None = None
        self._tripwire: Tripwire
        self.gate = judge(fail_on, [], "no complete step was read")

    @property
    def is_behind(self) -> bool:
        """Whether some steps have been glanced at but not scanned, or were scanned as one look of
        many, whose bars are higher than those of a last one."""
        return self._scanned != self._seen or self._looks > 1

    def look(
        self, run: Run, metrics: pl.DataFrame | None, marks: Sequence[Marks], is_last: bool
    ) -> Look:
        """At the whole run. The last look has the verdict of `scan`."""
        self._looks = 1 if is_last else self._looks + 1
        self._scan = scan = analyse_run(
            run, self._config, self._judging, metrics, marks, self._looks
        )
        result, now = scan.result, int(run.table["step"][-1])
        # The result's own findings name events by their rank, which a notice has not.
        kept = {finding.signature_id for finding in result.findings}
        found = [
            *making.of_scan(result, scan.run),
            *(making.of_finding(f, now) for f in scan.diagnosis.findings if f.signature_id in kept),
            *(notice for each in result.tracked for notice in making.of_tracked(each)),
        ]
        notices = self._ledger.news(_dated(found, self._scanned, now))
        alerts = [a for a in result.alerts if (a.kind, a.feature, a.direction) not in self._alerts]
        self._alerts |= {(alert.kind, alert.feature, alert.direction) for alert in alerts}
        self._scanned = self._seen = now
        self._steps, self._due = result.run.steps, result.run.steps * (1 + GROWTH)
        self._excerpts.whole_run_has(scan.diagnosis.findings)
        self._judge(result, notices)
        notes = [f"{each.name}: {note}" for each in result.tracked for note in each.notes]
        return Look(notices, [making.of_alert(alert, scan.run) for alert in alerts], notes, result)

    def prepare(self, live: LiveRun, metrics: pl.DataFrame | None) -> None:
        """Lets `live` follow the dump from the latest look on, if glances can serve from there."""
        scan, self._scan = self._scan, None
        if (
            scan
            and self._scanned is not None
            and self._steps + 1 < self._due
            and live.follow(self._scanned)
        ):
            self._tripwire = Tripwire(scan)
            self._excerpts.has_news(live.glimpse(self._scanned).excerpt, metrics, self._steps)

    def glance(self, glimpse: Glimpse, metrics: pl.DataFrame | None) -> bool:
        """Whether the newest steps alone show that there is nothing to tell. If not, `look`."""
        steps = self._steps + (glimpse.new.table["step"].n_unique() if glimpse.new else 0)
        if steps >= self._due or (glimpse.new and self._tripwire.trips(glimpse.new)):
            return False
        if self._excerpts.has_news(glimpse.excerpt, metrics, steps):
            return False
        self._steps, self._seen = steps, glimpse.excerpt.table["step"][-1]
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

    def _judge(self, result: ScanResult, notices: Sequence[Notice]) -> None:
        """Whatever has been told counts, even if the latest scan no longer has it."""
        self._told += [(n.severity or "info", n.signature_id or n.title) for n in notices]
        self.gate, told = scan_gate(result, self._fail_on), judge(self._fail_on, self._told)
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
