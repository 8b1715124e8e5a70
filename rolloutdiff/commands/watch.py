"""Follows a live run, and tells of each early warning, alert and finding once."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from rolloutdiff import store as stores
from rolloutdiff.analysis.gate import judge, scan_gate, tracked_severities
from rolloutdiff.analysis.results import Alert, ScanResult, Tracked
from rolloutdiff.analysis.scan import scan_run
from rolloutdiff.analysis.screen.live import live_alerts
from rolloutdiff.analysis.tracked import follow_all
from rolloutdiff.commands.dumps import within_steps
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.tracking.growing import GrowingMarks
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.features.naming import describe
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.schema import SEVERITIES, SKIPPED, DumpInfo, Severity
from rolloutdiff.signatures import Finding, run_signatures
from rolloutdiff.store.growth import GrowingIndex
from rolloutdiff.store.run import Run

#: The newest step is complete once it has as many rollouts as any of this many before it.
_RECENT_STEPS = 5


@dataclass(frozen=True)
class Notice:
    """One line of `watch --json`."""

    kind: Literal["early_warning", "alert", "finding"]
    #: The step at which `scan` dates it. None for a finding that has no onset.
    step: int | None
    title: str
    #: Of an early warning or an alert.
    feature: str | None = None
    direction: Literal["rise", "fall"] | None = None
    #: Of a finding. A tracked behaviour has a severity too.
    signature_id: str | None = None
    severity: Severity | None = None
    explanation: str | None = None


@dataclass(frozen=True)
class Update:
    notices: list[Notice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Set when a full scan was made.
    result: ScanResult | None = None


class Watcher:
    """`gate` holds the verdict on everything that has been read so far."""

    def __init__(
        self, dump: str, options: Options, fail_on: str | None = None, always_scan: bool = False
    ) -> None:
        self._dump, self._options = dump, options
        self._fail_on, self._always_scan = fail_on, always_scan
        self._told: set[object] = set()
        self._rows_seen: object = None
        self._metrics: pl.DataFrame | None = None
        self._step_hashes: dict[int, int] = {}
        self._scanned_steps = 0
        self._index = GrowingIndex()
        self._marks = GrowingMarks(options)
        #: The step up to which every alert has been told, and whether there was any.
        self._alerts_told: int | None = None
        self._alerted = False
        self._behind = False
        self.last_change = time.monotonic()
        self.last_step: int | None = None
        #: What the latest reading of the dump established.
        self.info: DumpInfo | None = None
        self.gate = judge(fail_on, [], "no complete step was read")

    def follow(
        self,
        interval: float,
        idle_timeout: float | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> Iterator[Update]:
        """Updates until the gate trips, or the dump has not changed for `idle_timeout` seconds."""
        while True:
            try:
                yield from self.poll()
            except DumpError as error:
                yield Update(notes=self._new([f"Waiting for rollouts. {error}"]))
            if self.gate.outcome == "tripped":
                return
            left = interval
            if idle_timeout is not None:
                left = self.last_change + idle_timeout - time.monotonic()
                if left <= 0:
                    yield from self.poll(last=True)
                    return
            sleep(min(interval, left))

    def poll(self, last: bool = False) -> Iterator[Update]:
        """Reads what is new. Notices come first, since a full scan may follow and takes longer.

        The `last` poll does not wait for a newest step that is merely short.
        """
        options = self._options
        store = stores.ingest(
            self._dump, options.reading, options.execution, settings=options.config.features
        )
        metrics, notes = self._read_metrics(store)
        self.info = store.info
        rows = (store.content_hash, store.info.skipped_rows, store.info.skipped_files)
        changed = rows != self._rows_seen or not _same(metrics, self._metrics)
        if not changed and not (last and (self._behind or self._marks.behind)):
            return
        self._rows_seen, self._metrics, self._behind = rows, metrics, True
        try:
            table = self._select(store)
            # What was skipped is told below, where a half-written step is not taken for damage.
            general = [note for note in store.info.notes if not note.startswith(SKIPPED)]
            notes += self._new(general) + self._rewrites(table)
            complete = self._last_complete(store, table, last)
            self._behind = complete != table["step"].max()
            yield Update(notes=notes + self._skips(store.info, table, complete))
            if complete is not None:
                selection = options.selection
                if self._behind:
                    selection = replace(selection, last_step=complete)
                run = store.load(selection, options.config.screen.min_groups, self._index)
                self.last_step = complete
                marks = self._marks.mark(store, selection, last)
                yield from self._judge(run, marks, last)
        finally:
            if changed:
                self.last_change = time.monotonic()

    def _select(self, store: stores.Store) -> pl.DataFrame:
        """Steps that the run has yet to reach are waited for, as is a first match of --where."""
        selection = self._options.selection
        first, last = selection.first_step, selection.last_step
        reached = store.table()["step"][-1]
        if first is not None and store.info.has_steps and first > reached:
            raise DumpError(f"--steps starts at {first}, and the dump has reached step {reached}.")
        if not selection.where:
            return store.table(selection)
        from rolloutdiff.store.where import matching_ids

        table = store.table(replace(selection, where=None))
        ids = matching_ids(store.folder, store.manifest, selection.where, store.late_features)
        selected = table.join(ids, on="rollout_id", how="semi", maintain_order="left")
        if selected.is_empty():
            is_over = last is not None and reached > last
            raise (UsageError if is_over else DumpError)(
                f"None of the {table.height:,} rollouts so far meets --where {selection.where}. "
                "Look at the values with: rolloutdiff sql DUMP 'summarize rollouts'"
            )
        return selected

    def _last_complete(self, store: stores.Store, table: pl.DataFrame, last: bool) -> int | None:
        """Whole steps are measured, since the share of one that meets --where comes and goes."""
        whole = store.table(replace(self._options.selection, where=None))
        complete = _last_complete_step(whole, store.info, last)
        steps = table.filter(pl.col("step") <= pl.lit(complete, pl.Int64))["step"]
        return steps[-1] if len(steps) else None

    def _judge(self, run: Run, marks: list[Marks], last: bool) -> Iterator[Update]:
        config, judging = self._options.config, self._options.judging
        alerts = live_alerts(run, config, judging, self._alerts_told)
        self._alerts_told, self._alerted = self.last_step, self._alerted or bool(alerts)
        findings = run_signatures(run, self._metrics, config, judging.truth).findings
        notices = [
            Notice(alert.kind, alert.step, _title(alert.feature), alert.feature, alert.direction)
            for alert in alerts
            if self._is_new((alert.kind, alert.feature, alert.direction))
        ]
        notices += [_finding_notice(found) for found in findings if self._is_new_finding(found)]
        tracked = follow_all(run, marks, config, replace(judging, truth=None))
        self._alerted |= any(each.alerts for each in tracked)
        notices += [
            notice
            for each in tracked
            for notice in _tracked_notices(each)
            if self._is_new((notice.kind, notice.feature, notice.direction))
        ]
        notes = self._new([f"{each.name}: {note}" for each in tracked for note in each.notes])
        yield Update(sorted(notices, key=lambda notice: notice.step or 0), notes)

        steps = run.table["step"].n_unique()
        found = [(finding.severity, finding.signature_id) for finding in findings]
        found += tracked_severities(tracked, live=True)
        # Without a live alert only a standing behaviour can trip the gate, and those stay put.
        due = self._alerted or last or steps >= 2 * self._scanned_steps
        if self._always_scan or (self._fail_on and due):
            result = scan_run(run, config, judging, self._metrics, marks)
            self._scanned_steps = steps
            self.gate = scan_gate(result, self._fail_on, live=True)
            yield Update(result=result)
        elif self._fail_on:
            self.gate = judge(self._fail_on, found, self.gate.reason or None)
            self._behind = True

    def _read_metrics(self, store: stores.Store) -> tuple[pl.DataFrame | None, list[str]]:
        """A metrics file that is missing or half-written must not hold up the alerts."""
        try:
            metrics = store.metrics(self._options.metrics)
        except DumpError as error:
            return self._metrics, self._new([f"Going on without new metrics. {error}"])
        return None if metrics is None else within_steps(metrics, self._options.selection), []

    def _rewrites(self, table: pl.DataFrame) -> list[str]:
        earlier = self._step_hashes
        sums = table.group_by("step").agg(pl.col("rollout_id").hash().sum())
        self._step_hashes = dict(sums.iter_rows())
        read = [step for step in earlier if self.last_step is not None and step <= self.last_step]
        rewritten = [step for step in read if earlier[step] != self._step_hashes.get(step)]
        # A step that arrives late changes the history of every later one, as a rewrite does.
        if rewritten or any(
            step < max(read, default=step) for step in self._step_hashes.keys() - earlier
        ):
            self._alerts_told = None
        if not rewritten:
            return []
        return [f"The dump was rewritten from step {min(rewritten)}. Nothing is reported twice."]

    def _skips(self, info: DumpInfo, table: pl.DataFrame, complete: int | None) -> list[str]:
        """What could not be read: it is damaged if its step is complete, else maybe unfinished."""
        done = set(table.filter(pl.col("step") <= pl.lit(complete, pl.Int64))["source_file"])
        damaged = [f"Skipped {s.file}:{s.row}: {s.reason}" for s in info.skips if s.file in done]
        unfinished = [
            f"Leaving {skip.file} for later, as it may be half-written: {skip.reason}"
            for skip in info.skips
            if skip.file not in done
        ]
        return [note for note in damaged if self._is_new(note)] + self._new(unfinished)

    def _is_new_finding(self, finding: Finding) -> bool:
        """A fault is told of again only if it gets more severe, whichever signature leads it."""
        ids = [finding.signature_id, *finding.also]
        is_new = not any((name, finding.severity) in self._told for name in ids)
        levels = SEVERITIES[: SEVERITIES.index(finding.severity) + 1]
        self._told.update((name, level) for name in ids for level in levels)
        return is_new

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._told
        self._told.add(key)
        return is_new

    def _new(self, notes: list[str]) -> list[str]:
        """The notes not given before. One that differs only in its figures has been."""
        return [note for note in notes if self._is_new("".join(c for c in note if not c.isdigit()))]


def _last_complete_step(table: pl.DataFrame, info: DumpInfo, last: bool) -> int | None:
    """The newest step, or the one before it while the newest may still be being written."""
    sizes = table.group_by("step").len().sort("step")
    steps: list[int] = sizes["step"].to_list()
    if not steps:
        return None
    *earlier, size = sizes["len"].tail(_RECENT_STEPS + 1).to_list()
    if earlier and size >= max(earlier):
        return steps[-1]
    newest = table.filter(pl.col("step") == steps[-1])
    ends = dict(newest.group_by("source_file").agg(pl.col("source_row").max()).iter_rows())
    is_cut = any(skip.row and skip.row > ends.get(skip.file, skip.row) for skip in info.skips)
    if last and not (is_cut and earlier):
        return steps[-1]
    return steps[-2] if earlier else None


def _same(first: pl.DataFrame | None, second: pl.DataFrame | None) -> bool:
    return first is second if first is None or second is None else first.equals(second)


def _title(name: str) -> str:
    return describe(name)


def _tracked_notices(tracked: Tracked) -> Iterator[Notice]:
    """Its live alerts, and its first carrier if its mere presence has a severity."""
    title = f"the tracked behaviour {tracked.name}"
    alerts = tracked.alerts
    if tracked.when == "present" and tracked.carriers:
        alerts = [Alert(tracked.feature, tracked.citations[0].step or 0, "alert"), *alerts]
    for alert in alerts:
        yield Notice(
            alert.kind, alert.step, title, alert.feature, alert.direction, severity=tracked.severity
        )


def _finding_notice(finding: Finding) -> Notice:
    return Notice(
        "finding",
        finding.first_step,
        finding.title,
        signature_id=finding.signature_id,
        severity=finding.severity,
        explanation=finding.explanation,
    )
