"""`scan`: analyse an open dump, and record the result in its store for `show` and `sql`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from rolloutdiff.analysis.results import ScanResult
from rolloutdiff.analysis.scan import analyse_run
from rolloutdiff.commands.checkpoints import with_checkpoint
from rolloutdiff.commands.dumps import Opened
from rolloutdiff.commands.records import event_frames, to_json_line
from rolloutdiff.commands.tracking.marking import mark_rollouts
from rolloutdiff.stats.arrays import Bools
from rolloutdiff.store import tracked
from rolloutdiff.store.run import Run


@dataclass(frozen=True)
class Scanned:
    result: ScanResult
    #: With the features that the scan added.
    run: Run
    #: A tracked feature -> for each row, whether it is known if the rollout has it.
    known: Mapping[str, Bools]


def scan_dump(opened: Opened) -> ScanResult:
    return scan_opened(opened).result


def scan_opened(opened: Opened, record: bool = True) -> Scanned:
    options, metrics = opened.options, opened.metrics()
    marks = mark_rollouts(options, [(opened.store, options.selection)])
    scan = analyse_run(opened.run(), options.config, options.judging, metrics, marks)
    result = with_checkpoint(scan.result, opened.store.dump)
    if options.summarize:
        from rolloutdiff.commands.summarize import summarize

        result = summarize(result, options.config.summarize)
    scanned = Scanned(result, scan.run, {each.definition.feature: each.known for each in marks})
    if not record:
        return scanned
    tables = event_frames(result.events, result.set_aside)
    values = {each.definition.feature: each.values for each in marks}
    opened.store.save_scan(
        options.remembered(),
        tables["events"],
        tables["event_features"],
        tables["citations"],
        to_json_line(result).encode(),
        scan.run,
        tracked.to_table(scan.run.table["rollout_id"], values) if values else None,
    )
    return scanned
