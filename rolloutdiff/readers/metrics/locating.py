"""Telling a metrics file from a dump, and finding the one that goes with a dump."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import dropwhile, islice

from rolloutdiff.errors import DumpError
from rolloutdiff.readers.containers import FILE_ERRORS
from rolloutdiff.readers.files import DumpFile, find_files, is_url, list_files, local_path
from rolloutdiff.readers.metrics import names, sources
from rolloutdiff.readers.metrics.reading import long_table
from rolloutdiff.readers.plan import Log
from rolloutdiff.readers.values import plain_name

_STATES = ("trainer_state.json", "checkpoint-*/trainer_state.json")
#: Where trainers put their metrics, the preferred first. Later matches are tried first.
_USUAL = (
    *_STATES,
    "monitors/file/metrics.jsonl",
    "*metrics*.*",
    "wandb_export*.csv",
    "*.log",
    "*.out",
)
#: verl names its file after the experiment. Beside a dump's folder, such a file is worth a look.
_BESIDE = ("*.jsonl", "*.csv")
_EVENTS = ("*tfevents*", "runs/*/*tfevents*", "tensorboard*/**/*tfevents*", "tb/**/*tfevents*")
#: Folders that are a part of a run's folder. Any other's parent may hold other runs' files.
INNER_FOLDER = re.compile(
    r"(\w+[_-])?(completions?|rollouts?|generations?|dumps?|samples|traces)([_-](data|dir|dumps?))?"
    r"|stream|run_default|step_\d+|train|all|effective"
)
_TEXT = re.compile(
    r"(prompt|completion|input|output|response|message|generation|text|trace)s?(/\d+(/.*)?)?"
)
_PEEKED_RECORDS = 50
_LONGEST_PRELUDE = 20_000
_LONGEST_LABEL = 200
_TRIED = 4


def is_metrics_file(path: str | os.PathLike[str]) -> bool:
    """Whether a path names metrics and not rollouts. A folder of TensorBoard events counts."""
    try:
        listing = list_files(os.fspath(path))
    except DumpError:
        return False
    if listing.kind == "file":
        [source] = listing.files
        named = source.name == "trainer_state.json" or sources.is_tensorboard(source)
        return named or source.name.startswith("wandb_export") or _holds_metrics(source)
    tables = (s for s in listing.files if s.container or sources.is_tensorboard(s))
    first = list(islice(tables, _TRIED + 1))
    only_metrics = all(sources.is_tensorboard(s) or _holds_metrics(s) for s in first)
    return bool(first) and only_metrics and all(map(sources.is_tensorboard, tables))


def find_metrics(dump: str) -> str | None:
    """The metrics in a dump's folder, or in the run's folder above it. None if there are none.

    If nothing readable is there, a damaged `trainer_state.json` is returned, so that reading it
    says what is wrong.
    """
    folders = list(_folders(dump))
    states = (s.path for f in folders for name in _STATES for s in find_files(f, name)[::-1])
    return _readable_metrics(folders) or next(states, None)


def _readable_metrics(folders: list[str]) -> str | None:
    for folder in folders:
        patterns = _USUAL if folder == folders[0] else _USUAL + _BESIDE
        for pattern in patterns:
            for source in find_files(folder, pattern)[::-1][:_TRIED]:
                if not sources.is_tensorboard(source) and _holds_metrics(source):
                    return source.path
    if find_spec("tensorboard") is None:
        return None
    for folder in folders:
        for pattern in _EVENTS:
            found = {posixpath.dirname(source.path) for source in find_files(folder, pattern)}
            # TRL starts a folder at each launch; elsewhere, several folders are several runs.
            if len(found) == 1 or (found and pattern.startswith("runs/")):
                return posixpath.dirname(min(found)) if len(found) > 1 else min(found)
    return None


def _folders(dump: str) -> Iterator[str]:
    """The dump's folder, and those above it for as long as they are a part of the same run."""
    if dump.startswith("http"):
        return
    remote = is_url(dump)
    folder = dump.rstrip("/") if remote else os.path.abspath(local_path(dump))
    folder = folder.replace(os.sep, "/")
    if remote or not os.path.isdir(folder):
        if "." in posixpath.basename(folder) or not remote:
            folder = posixpath.dirname(folder)
        while glob.has_magic(folder) and not os.path.isdir(folder):
            folder = posixpath.dirname(folder)
    yield folder
    while INNER_FOLDER.fullmatch(posixpath.basename(folder)):
        folder = posixpath.dirname(folder)
        yield folder


def _is_text(name: str, value: object) -> bool:
    return isinstance(value, str) and (
        len(value) > _LONGEST_LABEL or _TEXT.fullmatch(plain_name(name)) is not None
    )


def _holds_metrics(source: DumpFile) -> bool:
    """Steps and a known metric, no rollout's text, and not several values for one step."""
    log = Log(source.name)
    try:
        # Some loggers write rows without a step until training starts.
        records = islice(sources.records(source, log), _LONGEST_PRELUDE)
        stepped = dropwhile(lambda row: row.get("step", 0) in (None, ""), records)
        rows = list(islice(stepped, _PEEKED_RECORDS))
        if any(_is_text(name, value) for row in rows for name, value in row.items()):
            return False
        table = long_table(rows, source.name, log)
    except (DumpError, *FILE_ERRORS):
        return False
    known = table.filter(table["name"].is_in(list(names.quantities(table["name"].unique()))))
    return known.height > 0 and 3 * known.n_unique(["step", "name"]) > 2 * known.height
