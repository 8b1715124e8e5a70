"""`runs`: scan each run, and measure in all of them whatever any of the scans found."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rolloutdiff import store
from rolloutdiff.analysis.gate import Gate, judge, runs_gate
from rolloutdiff.analysis.results import SCHEMA_VERSION, ScanResult
from rolloutdiff.analysis.runs import grouping
from rolloutdiff.analysis.runs.results import RunColumn, RunsResult
from rolloutdiff.analysis.runs.table import ScannedRun, tabulate
from rolloutdiff.commands.dumps import Dump, Opened, split_window
from rolloutdiff.commands.last_scan import scan_as_asked
from rolloutdiff.commands.request import Request
from rolloutdiff.commands.scan import Scanned, scan_opened
from rolloutdiff.commands.sides import naming, open_sides, side_names
from rolloutdiff.commands.sweeps import expand_runs, unread_runs
from rolloutdiff.config import recorded_settings
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.readers.files import uncompressed_name
from rolloutdiff.readers.settings import RunSettings, read_settings
from rolloutdiff.version import __version__
from rolloutdiff.words import listing, shared_notes


@dataclass(frozen=True)
class Tabulated:
    result: RunsResult
    #: In the order of `result.runs`, as are `scans`.
    dumps: list[Dump]
    opened: list[Opened]
    scans: list[ScanResult]

    def gate(self, fail_on: str | None) -> Gate:
        names = (run.name for run in self.result.runs)
        gate = runs_gate(dict(zip(names, self.scans, strict=True)), fail_on)
        return judge(fail_on, [], self.result.doubt) if gate.outcome == "passed" else gate


def compare_runs(request: Request) -> Tabulated:
    """The options of a dump go for all the runs in its folder."""
    by, progress = request.options.by, request.progress
    notes: list[str] = []
    found = expand_runs(request, len(request.dumps) == 1, notes)
    runs = [run for run, _ in found]
    if len(runs) < 2:
        if runs:  # If it cannot be read, that is the better thing to say.
            open_sides(found, progress)
        raise UsageError(
            "`runs` needs two runs or more: name each, or a folder that holds them. "
            "For one run, use `scan`."
        )
    names = run_names(runs)
    settings = settings_of(names, runs, notes, strict=by is not None)
    if by is not None:
        by = grouping.find_setting(by, names, [own.values for own in settings])
    opened, scans = list(open_sides(found, progress).values()), []
    for name, own, (_, options) in zip(names, opened, found, strict=True):
        with naming(name):
            is_whole = own.options.selection == options.selection
            scans.append(scan_as_asked(own) if is_whole else scan_opened(own, record=False))
    result = tabulate_scans(names, opened, scans, settings, by)
    paths = [run for run in runs if isinstance(run, str)]
    unread = [name for dump in request.names for name in unread_runs(dump, paths)]
    result = replace(result, notes=[*notes, *result.notes], unread=unread)
    return Tabulated(result, runs, opened, [scan.result for scan in scans])


def tabulate_scans(
    names: Sequence[str],
    opened: Sequence[Opened],
    scans: Sequence[Scanned],
    settings: Sequence[RunSettings],
    by: str | None = None,
) -> RunsResult:
    """The table of runs that are open and scanned already. `by` is a setting's whole name."""
    config, judging = opened[0].options.config, opened[0].options.judging
    pooled = store.load([each.side for each in opened], config.screen.min_groups)
    # What an earlier scan tracked in one run, the others may lack.
    scans = [
        scan_opened(own, record=False) if scan.result.tracked and not own.options.track else scan
        for own, scan in zip(opened, scans, strict=True)
    ]
    runs = [
        ScannedRun(name, s.result, s.run, [s.known[each.feature] for each in s.result.tracked])
        for name, s in zip(names, scans, strict=True)
    ]
    behaviours, notes = tabulate(runs, pooled, config, judging)
    varied = grouping.differing([own.values for own in settings])
    columns = [
        RunColumn(
            name=run.name,
            verdict=run.result.verdict,
            settings={name: (own.values or {}).get(name) for name in varied},
            settings_files=own.files,
            run=run.result.run,
            reward_series=run.result.reward_series,
            gain=run.result.gain,
            headlines={each.id: each.title for each in run.result.events if each.headline},
        )
        for run, own in zip(runs, settings, strict=True)
    ]
    grouped = None
    if by is not None:
        grouped, behaviours = grouping.group_runs(by, columns, behaviours, config.screen.seed)
    noted = shared_notes([(r.name, r.result.notes) for r in runs], lambda some: listing(some, 4))
    return RunsResult(
        schema_version=SCHEMA_VERSION,
        runs=columns,
        behaviours=behaviours,
        by=grouped,
        notes=[*_repeats(names, opened), *noted, *notes],
        settings=recorded_settings(config, judging),
        version=__version__,
    )


def run_names(dumps: Sequence[Dump]) -> list[str]:
    """The names of sides, less the endings and last parts that they all share."""
    names = side_names([split_window(dump) for dump in dumps])
    if len({os.path.basename(name) for name in names}) == 1:
        shorter = [os.path.dirname(name) for name in names]
    else:
        shorter = [
            os.path.splitext(uncompressed_name(name))[0] if os.path.isfile(str(dump)) else name
            for name, dump in zip(names, dumps, strict=True)
        ]
    return shorter if all(shorter) and len(set(shorter)) == len(names) else names


def settings_of(
    names: Sequence[str], dumps: Sequence[Dump], notes: list[str], strict: bool = False
) -> list[RunSettings]:
    """A file that cannot be read is an error if `strict`, and otherwise a note."""
    paths = [split_window(dump)[0] for dump in dumps]
    found = []
    for name, path in zip(names, paths, strict=True):
        own = RunSettings(None, [])
        try:
            if isinstance(path, str):
                with naming(name):
                    own = read_settings(
                        path, [p for p in paths if isinstance(p, str) and p != path]
                    )
        except DumpError as error:
            if strict:
                raise
            notes.append(f"{error} The run is shown without settings.")
        found.append(own)
    return found


def _repeats(names: Sequence[str], opened: Sequence[Opened]) -> list[str]:
    same: dict[Any, list[str]] = {}
    for name, own in zip(names, opened, strict=True):
        same.setdefault((own.store.content_hash, own.options.selection), []).append(name)
    return [
        f"{listing(copies)} hold the same rollouts, so their agreement is no replication."
        for copies in same.values()
        if len(copies) > 1
    ]
