"""Analysing an open dump only if its store does not hold the answer already."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec
import polars as pl

from rolloutdiff.analysis.doctor import DoctorResult, diagnose_scan
from rolloutdiff.analysis.results import ScanResult
from rolloutdiff.commands.dumps import Opened
from rolloutdiff.commands.records import plain
from rolloutdiff.config import Config
from rolloutdiff.features.tracked.marks import Marks
from rolloutdiff.signatures.registry import find_plugins
from rolloutdiff.store import added
from rolloutdiff.store.cache import model_stamp, read_result, write_result
from rolloutdiff.store.folder import parquet_bytes
from rolloutdiff.store.manifest import digest
from rolloutdiff.store.run import Run
from rolloutdiff.version import __version__


@dataclass(frozen=True)
class Analysis:
    result: ScanResult
    doctor: DoctorResult
    #: The features that the scan added to its run: Parquet of `store.added.SCHEMA`.
    added: bytes


def analyse_once(
    opened: Opened, metrics: pl.DataFrame | None, key: str | None, marks: Sequence[Marks] = ()
) -> tuple[Analysis, Run | None]:
    """The analysis, and its run if that had to be loaded. `key` is from `inputs_key`."""
    folder, options = opened.store.folder, opened.options
    key = key and digest(key, [_marks_key(each) for each in marks])
    if key and (kept := _decode(read_result(folder, key))):
        return kept, None
    from rolloutdiff.analysis.scan import analyse_run

    scan = analyse_run(opened.run(), options.config, options.judging, metrics, marks)
    doctor = diagnose_scan(scan, metrics, options.config, options.judging)
    analysis = Analysis(scan.result, doctor, parquet_bytes(added.to_table(scan.run)))
    if key:
        with suppress(OverflowError):  # a setting may be an integer of more than 64 bits
            content = msgspec.msgpack.encode(analysis, enc_hook=plain)
            write_result(folder, key, content)
            # Read back, so that the first answer and the later ones have the very same types.
            analysis = _decode(content) or analysis
    return analysis, scan.run


def inputs_key(opened: Opened, metrics: pl.DataFrame | None) -> str | None:
    """A hash of all that a scan depends on, except its tracked behaviours.

    None if another package adds a signature, since that may depend on anything.
    """
    if find_plugins():
        return None
    manifest, options = opened.store.manifest, opened.options
    # A condition may choose other rows each time: it can draw at random, or name a family.
    chosen = opened.table().select("rollout_id") if options.selection.where else None
    evaluations = opened.evaluations()
    return digest(
        evaluations and [part.key for part in evaluations.parts],
        [manifest.files, manifest.info, manifest.joined, manifest.aliases, manifest.featurizers],
        [_table_key(metrics), _table_key(chosen)],
        repr((manifest.settings, options.selection, options.judging)),
        repr(replace(options.config, summarize=Config().summarize)),
        [_software_key(), model_stamp(manifest.settings)],
    )


def _decode(content: bytes | None) -> Analysis | None:
    try:
        return msgspec.msgpack.decode(content or b"", type=Analysis)
    except msgspec.DecodeError:
        return None


def _table_key(table: pl.DataFrame | None) -> str | None:
    return None if table is None else hashlib.sha256(table.write_csv().encode()).hexdigest()


def _marks_key(marks: Marks) -> str:
    """A hash of the answers too, since the user's Python or a model may answer differently."""
    definition = repr(replace(marks.definition, function=None))
    values = hashlib.sha256(marks.values.tobytes()).hexdigest()
    return digest(
        definition, values, repr(marks.spans), marks.parts, marks.notes, bool(marks.incomplete)
    )


@cache
def _software_key() -> str:
    """A hash of the installed packages, and of our source, which can change within a version."""
    source = hashlib.sha256()
    for file in sorted(Path(__file__).parent.parent.rglob("*.py")):
        with suppress(OSError):  # an editor's lock file
            source.update(file.read_bytes())
    installed = set()
    for folder in sys.path:
        with suppress(OSError):
            installed |= {name for name in os.listdir(folder) if name.endswith(".dist-info")}
    return digest(__version__, source.hexdigest(), sys.version, sorted(map(ascii, installed)))
