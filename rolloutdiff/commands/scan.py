"""`scan`: analyse an open dump, and record the result in its store for `show` and `sql`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from rolloutdiff.analysis.results import ScanResult
from rolloutdiff.commands.checkpoints import with_checkpoint
from rolloutdiff.commands.dumps import Opened
from rolloutdiff.commands.records import event_frames, to_json_line
from rolloutdiff.commands.reuse import analyse_once, inputs_key
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.stats.arrays import Bools
from rolloutdiff.store import added, scans
from rolloutdiff.store.run import Run


@dataclass(frozen=True)
class Scanned:
    result: ScanResult
    load: Callable[[], Run]
    #: A tracked feature -> for each row, whether it is known if the rollout has it.
    known: Mapping[str, Bools]

    @cached_property
    def run(self) -> Run:
        """With the features that the scan added. It is loaded only when first asked for."""
        return self.load()


def scan_opened(opened: Opened, record: bool = True) -> Scanned:
    options, metrics = opened.options, opened.metrics()
    marks, summarizer = _marks(opened), None
    if options.summarize:
        from rolloutdiff.commands.summarize import Summarizer

        summarizer = Summarizer(options)
        marks += summarizer.propose([opened.side])
    key = inputs_key(opened, metrics)
    analysis, run = analyse_once(opened, metrics, key, marks)
    features = pl.read_parquet(analysis.added)
    result = with_checkpoint(analysis.result, opened.store.dump)
    if summarizer:
        (result,), notes = summarizer.finish([result])
        result = replace(result, notes=[*result.notes, *notes])

    def load() -> Run:
        from rolloutdiff.analysis.tracked import as_feature

        # The table leaves out a behaviour that no rollout has.
        return run or added.restore(opened.run(), features).with_features(*map(as_feature, marks))

    if record:
        frames, store = event_frames(result.events, result.set_aside), opened.store
        tables = {name: frames[name] for name in scans.TABLES} | {scans.ADDED: features}
        if marks:
            held = (pl.Series(m.definition.feature, m.values, nan_to_null=True) == 1 for m in marks)
            tables[scans.TRACKED] = pl.DataFrame([opened.table()["rollout_id"], *held])
        content = to_json_line(result).encode()
        scans.save(store.folder, store.manifest, options.remembered(), tables, content, key)
    return Scanned(result, load, {each.definition.feature: each.known for each in marks})


def _marks(opened: Opened) -> list[Marks]:
    if not opened.options.track:
        return []
    from rolloutdiff.commands.tracking.marking import mark_rollouts

    return mark_rollouts(opened.options, [opened.side])
