"""From folders of runs to the dumps in them, opened as sides."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from pathlib import PurePosixPath

from rolloutdiff import store
from rolloutdiff.commands.dumps import Dump
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.request import Request
from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.readers.discovery import discover
from rolloutdiff.readers.files import CONTAINERS, DumpFile, is_url, list_files, natural_order
from rolloutdiff.readers.metrics import is_metrics_file
from rolloutdiff.readers.settings import is_settings_file
from rolloutdiff.words import one_line

#: Runs are looked for this many folders down, as in `sweep/lr-1e-5/seed-1`.
MAX_DEPTH = 3
MAX_RUNS = 64


def expand_runs(request: Request, alone: bool, notes: list[str]) -> list[tuple[Dump, Options]]:
    """Every run that the dumps stand for, with the options of its dump."""
    found = [
        (run, options)
        for dump, options in zip(request.dumps, request.each, strict=False)
        for run in (
            find_runs(dump, options.reading, alone, notes) if isinstance(dump, str) else [dump]
        )
    ]
    if len(found) > MAX_RUNS:
        raise UsageError(f"There are {len(found):,} runs, and at most {MAX_RUNS} fit. Name fewer.")
    return found


def find_runs(dump: str, reading: ReadOptions, alone: bool, notes: list[str]) -> list[str]:
    """The runs that a path stands for. What is passed over is told in `notes`.

    A path that is given `alone` must hold several, so each match of a glob is then a run, and so
    is each folder that the reader would have left out for being in another format.
    """
    if alone and not is_url(dump) and not os.path.exists(dump) and glob.has_magic(dump):
        return sorted(glob.glob(os.path.expanduser(dump)), key=natural_order) or [dump]
    try:
        return _runs_in(dump, reading, alone, notes, MAX_DEPTH)
    except DumpError:
        return [dump]  # Opening it gives the error, under the run's name.


def unread_runs(folder: str, runs: Sequence[str]) -> list[str]:
    """What lies in a folder beside the `runs` that were found in it, and has files like theirs."""
    prefix = folder.rstrip("/") + "/"
    read = {run.removeprefix(prefix) for run in runs if run.startswith(prefix)}
    if not read or folder in runs:
        return []
    above = {str(parent) for name in read for parent in PurePosixPath(name).parents}
    #: Each run, and whatever else lies beside one -> its files.
    entries: dict[str, list[DumpFile]] = {}
    for file in list_files(folder).files:
        path = PurePosixPath(file.name)
        entry = next(str(p) for p in (*reversed(path.parents), path) if str(p) not in above)
        entries.setdefault(entry, []).append(file)
    usual = {mark for name in read for file in entries.get(name, ()) for mark in _marks(name, file)}
    return [
        name
        for name, files in entries.items()
        if name not in read
        and any(usual & _marks(name, file) for file in files)
        and not (files[0].name == name and is_metrics_file(files[0].path))
    ]


def _marks(entry: str, file: DumpFile) -> set[tuple[bool, str]]:
    """Whether it is inside a folder, with each kind of data that it is named as, or its name there
    if it holds settings."""
    inside = file.name != entry
    if is_settings_file(file.name):
        return {(inside, file.name.removeprefix(entry))} if inside else set()
    suffixes = (suffix[1:].lower() for suffix in PurePosixPath(file.name).suffixes)
    return {(inside, CONTAINERS[suffix]) for suffix in suffixes if suffix in CONTAINERS}


def _runs_in(
    dump: str, reading: ReadOptions, eager: bool, notes: list[str], depth: int
) -> list[str]:
    if store.is_store(dump):
        return [dump]
    listing, problem = list_files(dump), None
    entries = dict.fromkeys(
        file.name.partition("/")[0]
        for file in listing.files
        if (file.container or (file.is_log and "/" in file.name))
        and not is_settings_file(file.name)
    )
    configured = {os.path.dirname(f.name) for f in listing.files if is_settings_file(f.name)}
    if 0 < depth < MAX_DEPTH and len(entries) == 1 and configured == set(entries):
        # The only run of its branch, as in `lr-1e-5/seed-1`.
        return _runs_in(f"{dump}/{configured.pop()}", reading, False, notes, depth - 1)
    try:
        plan = discover(dump, reading)
        read = {part.source.name.partition("/")[0] for part in plan.parts}
        if listing.kind != "folder" or not (plan.runs or (eager and len(read) == 1)):
            return [dump]
    except DumpError as error:
        if listing.kind != "folder" or not depth:
            raise
        problem = error
    found, passed_over = [], []
    for entry in entries:
        try:
            found += _runs_in(f"{dump.rstrip('/')}/{entry}", reading, False, notes, depth - 1)
        except DumpError as error:
            passed_over.append(f"{entry} is not taken for a run. {one_line(str(error), 160)}")
    if problem and not found:
        raise problem
    if len(found) < 2 and not problem:
        return [dump]
    notes += passed_over
    return found
