"""Follows a live run, and tells of each behaviour and finding once."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from rolloutdiff import store as stores
from rolloutdiff.analysis.gate import Gate
from rolloutdiff.analysis.live.following import Curves, Follower
from rolloutdiff.analysis.live.notices import Notice
from rolloutdiff.analysis.results import ScanResult, Verdict
from rolloutdiff.commands.dumps import within_steps
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.progress import Judged, last_complete_step
from rolloutdiff.commands.told import Told, news
from rolloutdiff.commands.tracking.growing import GrowingMarks
from rolloutdiff.config import Selection
from rolloutdiff.errors import DumpError, RolloutdiffError
from rolloutdiff.features.naming import kind
from rolloutdiff.schema import SEVERITIES, SKIPPED, DumpInfo, Severity
from rolloutdiff.store.contents import NoMatchError
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.inventory import DamagedFileError
from rolloutdiff.store.live import LiveRun
from rolloutdiff.store.tail import NotJustGrownError, Tail

_HINDSIGHT = (
    "Each notice is dated when it could first be known. Its figures and rollouts are of all steps "
    "up to {}."
)


@dataclass(frozen=True)
class Update:
    notices: list[Notice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Set when a full scan was made.
    result: ScanResult | None = None
    #: The scan's verdict, if it is news.
    verdict: Verdict | None = None
    #: The new alerts of single features, before any merging.
    alerts: list[Notice] = field(default_factory=list)
    #: Whole, from the first step. Empty unless the watcher was asked for them.
    curves: Curves = field(default_factory=dict)
    #: False if it only holds notes on the reading.
    is_judged: bool = False

    @property
    def raw(self) -> list[Notice]:
        """The alerts, with the notices that no merging has touched."""
        own = [n for n in self.notices if n.signature_id or kind(n.feature or "") == "track"]
        return sorted([*self.alerts, *own], key=lambda notice: notice.step or 0)


class Watcher:
    def __init__(
        self,
        dump: str,
        options: Options,
        fail_on: str | None = None,
        always_scan: bool = False,
        curves: bool = False,
        min_severity: Severity = "info",
    ) -> None:
        self._dump, self._options, self._fail_on = dump, options, fail_on
        self._with_curves = curves
        self._follower = Follower(options.config, options.judging, fail_on)
        self._wanted = SEVERITIES[SEVERITIES.index(min_severity) :]
        self._told: set[object] = set()
        self._rows_seen: object = None
        self._metrics: pl.DataFrame | None = None
        self._judged = Judged()
        self._curves: Curves = {}
        self._live = LiveRun(dump, options.reading, options.execution, options.config.features)
        # A condition may look at any row, and a tracked behaviour is tested on all steps.
        is_open_ended = options.selection == Selection(options.selection.first_step)
        self._may_glance = is_open_ended and not (always_scan or options.track)
        self._marks = GrowingMarks(options)
        self._behind = False
        self.last_change = time.monotonic()
        self.last_step: int | None = None
        #: What the latest reading of the dump established.
        self.info: DumpInfo | None = None
        #: Once a step has been judged: the store's folder, and the rollouts of the latest look.
        self.folder: Folder | None = None
        self.rollouts = pl.DataFrame()
        self._given = Told()
        self._grounds: object = None

    @property
    def gate(self) -> Gate:
        """The verdict on all that has been read. After the last look, it is a scan's or worse."""
        return self._follower.gate

    def follow(
        self,
        interval: float,
        idle_timeout: float | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> Iterator[Update]:
        """Updates until the gate trips, or the dump has not changed for `idle_timeout` seconds."""
        while True:
            yield from self.poll_or_wait()
            if self.gate.outcome == "tripped":
                return
            left = interval
            if idle_timeout is not None:
                left = self.last_change + idle_timeout - time.monotonic()
                if left <= 0:
                    yield from self.poll(last=True)
                    return
            sleep(min(interval, left))

    def poll_or_wait(self) -> Iterator[Update]:
        """As `poll`, but a dump that cannot be read yet is only noted."""
        try:
            yield from self.poll()
        except DumpError as error:
            yield Update(notes=self._new([f"Waiting for rollouts. {error}"]))

    def poll(self, last: bool = False) -> Iterator[Update]:
        """Reads what is new. The `last` poll does not wait for a step that is merely short."""
        if not last and self._live.tail is not None:
            excerpt = self._read_tail(self._live.tail)
            if excerpt is not None:
                metrics, notes = self._read_metrics(excerpt)
                if notes:
                    yield Update(notes=notes)
                if (updates := self._glance(excerpt, metrics)) is not None:
                    yield from updates
                    return
        yield from self._look(last)

    def _read_tail(self, tail: Tail) -> stores.Store | None:
        """None if the whole dump must be read, which also explains any error."""
        try:
            if tail.read():
                self.last_change = time.monotonic()
        except (NotJustGrownError, RolloutdiffError):
            return None
        return tail.excerpt()

    def _glance(self, excerpt: stores.Store, metrics: pl.DataFrame | None) -> list[Update] | None:
        """None unless the end of the dump shows that there is nothing to tell."""
        complete = last_complete_step(excerpt.table(), excerpt.info)
        if complete is None or self.last_step is None:
            return None
        if complete <= self.last_step and _same(metrics, self._metrics):
            return []
        step, self._behind = max(complete, self.last_step), True
        try:
            glimpse = self._live.glimpse(step)
            if glimpse.new is not None:
                self._judged.add(glimpse.new.table)
            if not self._follower.glance(glimpse, metrics) or self._live.needs_refit:
                return None
        except DamagedFileError:  # another command has tidied the store
            return None
        if self._with_curves and glimpse.new is not None:
            added = self._follower.curves(glimpse.new, [])
            self._curves = {name: old | added.get(name, {}) for name, old in self._curves.items()}
        self.last_step, self._metrics, self.last_change = step, metrics, time.monotonic()
        return [Update(curves=self._curves, is_judged=True)]

    def _look(self, last: bool) -> Iterator[Update]:
        options = self._options
        was_following = self._live.tail is not None
        store = self._live.ingest()
        metrics, notes = self._read_metrics(store)
        self.info = store.info
        rows = (store.content_hash, store.info)
        changed = rows != self._rows_seen or not _same(metrics, self._metrics)
        behind = self._behind or self._marks.behind or self._follower.is_behind
        if not (changed or (behind if last else was_following)):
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
                run = self._live.load(selection, options.config.screen.min_groups)
                is_first, self.last_step = self.last_step is None, complete
                self._judged.add(run.table)
                marks = self._marks.mark(store, selection, last)
                self.folder = store.folder
                self.rollouts = store.table(
                    Selection(last_step=complete) if self._behind else Selection()
                )
                look = self._follower.look(run, metrics, marks, last)
                self._curves = self._follower.curves(run, marks) if self._with_curves else {}
                notices, notes = self._news(look.notices), self._new(look.notes)
                if is_first and any((each.step or complete) < complete for each in notices):
                    notes.append(_HINDSIGHT.format(complete))
                verdict = self._new_verdict(look.result.verdict) if look.result else None
                yield Update(notices, notes, look.result, verdict, look.alerts, self._curves, True)
                if self._may_glance and not last:
                    self._follower.prepare(self._live, metrics)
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
        try:
            return store.table(selection)
        except NoMatchError as error:
            if last is not None and reached > last:
                raise
            raise DumpError(str(error)) from error

    def _last_complete(self, store: stores.Store, table: pl.DataFrame, last: bool) -> int | None:
        """Whole steps are measured, since the share of one that meets --where comes and goes."""
        whole = store.table(replace(self._options.selection, where=None))
        complete = last_complete_step(whole, store.info, last)
        steps = table.filter(pl.col("step") <= pl.lit(complete, pl.Int64))["step"]
        return steps[-1] if len(steps) else None

    def _news(self, notices: list[Notice]) -> list[Notice]:
        """A behaviour is new to someone who was spared its earlier notices, and so is one that
        comes up in rollouts that have replaced those of its notice."""
        wanted = [notice for notice in notices if notice.severity in self._wanted]
        found = list(news(wanted, self._given.of_run(self.rollouts))) if wanted else []
        for notice in found:
            self._given.add(notice, self.rollouts)
        return found

    def _new_verdict(self, verdict: Verdict) -> Verdict | None:
        """Its figures move at every look, so it is told again only if its grounds changed.
        Like a notice, it is left out below the least severity."""
        grounds = verdict.status, [cause.kind for cause in verdict.causes[:1]]
        levels = {"info", *(cause.severity for cause in verdict.causes)}
        if grounds == self._grounds or levels.isdisjoint(self._wanted):
            return None
        self._grounds = grounds
        return verdict

    def _read_metrics(self, store: stores.Store) -> tuple[pl.DataFrame | None, list[str]]:
        """A metrics file that is missing or half-written must not hold up the alerts."""
        try:
            metrics = store.metrics(self._options.metrics)
        except DumpError as error:
            return self._metrics, self._new([f"Going on without new metrics. {error}"])
        return None if metrics is None else within_steps(metrics, self._options.selection), []

    def _rewrites(self, table: pl.DataFrame) -> list[str]:
        if (rewritten := self._judged.first_rewritten(table)) is None:
            return []
        options = self._options
        self._follower = Follower(options.config, options.judging, self._fail_on)
        return [f"The dump was rewritten from step {rewritten}, and is judged anew."]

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

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._told
        self._told.add(key)
        return is_new

    def _new(self, notes: list[str]) -> list[str]:
        """The notes not given before. One that differs only in its figures has been."""
        return [note for note in notes if self._is_new("".join(c for c in note if not c.isdigit()))]


def _same(first: pl.DataFrame | None, second: pl.DataFrame | None) -> bool:
    return first is second if first is None or second is None else first.equals(second)
