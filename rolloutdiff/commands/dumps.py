"""From a dump and its options to an open store, for every command."""

from __future__ import annotations

import hashlib
import io
import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from rolloutdiff import store as stores
from rolloutdiff.commands.options import READING, Options, Words, as_arguments, as_words
from rolloutdiff.config import ReadOptions, Selection
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.schema import Skip
from rolloutdiff.store.folder import log
from rolloutdiff.store.location import cache_folder

if TYPE_CHECKING:
    from rolloutdiff.store.run import Run

Dump = str | pl.DataFrame
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Contents:
    """What a store holds: the JSON of `ingest`."""

    schema_version: int
    format: str
    rollouts: int
    steps: int
    groups: int
    prompts: int
    skipped_rows: int
    skipped_files: int
    skips: list[Skip]
    content_hash: str
    notes: list[str]


@dataclass(frozen=True)
class Opened:
    store: stores.Store
    options: Options

    def table(self) -> pl.DataFrame:
        return self.store.table(self.options.selection)

    def run(self) -> Run:
        return self.store.load(self.options.selection, self.options.config.screen.min_groups)

    def contents(self) -> Contents:
        from rolloutdiff.analysis.results import SCHEMA_VERSION

        table, info = self.table(), self.store.info
        self.metrics()  # the store keeps a copy
        return Contents(
            schema_version=SCHEMA_VERSION,
            format=info.format,
            rollouts=table.height,
            steps=table["step"].n_unique(),
            groups=table.n_unique(["step", "group_id"]),
            prompts=table["prompt_id"].n_unique(),
            skipped_rows=info.skipped_rows,
            skipped_files=info.skipped_files,
            skips=info.skips,
            content_hash=self.store.content_hash,
            notes=info.notes,
        )

    def metrics(self) -> pl.DataFrame | None:
        """The trainer's metrics. A bad file is an error only if the user named it."""
        try:
            metrics = self.store.metrics(self.options.metrics)
        except DumpError as error:
            if self.options.metrics:
                raise
            log.warning("The metrics beside the dump are left out. %s", error)
            return None
        return None if metrics is None else within_steps(metrics, self.options.selection)


def within_steps(metrics: pl.DataFrame, selection: Selection) -> pl.DataFrame:
    if selection.first_step is not None:
        metrics = metrics.filter(pl.col("step") >= selection.first_step)
    if selection.last_step is not None:
        metrics = metrics.filter(pl.col("step") <= selection.last_step)
    return metrics


def as_dump(dump: object) -> Dump:
    """A path as text, or a polars frame of any table that Arrow can carry."""
    if isinstance(dump, str | os.PathLike):
        return os.fspath(dump)
    if isinstance(dump, pl.LazyFrame):
        return dump.collect()
    if isinstance(dump, pl.DataFrame):
        return dump
    if hasattr(dump, "__arrow_c_stream__"):
        try:
            return pl.DataFrame(dump)
        except (ValueError, TypeError, pl.exceptions.PolarsError) as error:
            raise DumpError(
                f"Cannot read the table: {error}. Give each column one type."
            ) from error
    mend = ""
    if isinstance(dump, list | tuple):
        mend = " Pass records as polars.DataFrame(records), and sides as separate arguments."
    raise UsageError(f"A dump is a path or a DataFrame, not a {type(dump).__name__}.{mend}")


def as_file(table: object) -> str:
    """A table as a Parquet file in the cache, named by its content, so that a store can join it
    again later."""
    frame = as_dump(table)
    if isinstance(frame, str):
        return frame
    content = io.BytesIO()
    try:
        frame.write_parquet(content)
        name = hashlib.sha256(content.getbuffer()).hexdigest()[:16]
        path = cache_folder() / "tables" / f"table-{name}.parquet"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{name}.{os.getpid()}")
            draft.write_bytes(content.getbuffer())
            draft.replace(path)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise DumpError(f"Cannot keep the table in the cache: {error}. Give a file.") from error
    return str(path)


def open_dump(dump: Dump, options: Options, progress: Progress | None = None) -> Opened:
    try:
        return Opened(stores.ingest(dump, options.reading, options.execution, progress), options)
    except DumpError as error:
        from rolloutdiff.analysis.compare.sides import split_window

        path, window = split_window(dump)
        if window is None:
            raise
        raise DumpError(
            f"{dump} is a window, which only `compare` takes. "
            f"Write: {shlex.quote(str(path))} --steps {window}"
        ) from error


def open_dump_or_metrics(dump: Dump, options: Options, progress: Progress | None) -> Opened | str:
    """The open dump, or the path of a metrics file if metrics are all that there is."""
    from rolloutdiff.readers.metrics import find_metrics, is_metrics_file

    if not isinstance(dump, str) or options.reading != ReadOptions() or options.metrics:
        return open_dump(dump, options, progress)
    metrics = dump if is_metrics_file(dump) else None
    if metrics is None:
        try:
            return open_dump(dump, options, progress)
        except DumpError as error:
            metrics = find_metrics(dump) if os.path.isdir(dump) else None
            if metrics is None or not Path(metrics).resolve().is_relative_to(Path(dump).resolve()):
                raise
            log.warning("Only the metrics are checked, as no rollouts could be read. %s", error)
    if options.selection.where:
        raise UsageError("--where selects rollouts, and there are only metrics. Leave it out.")
    return metrics


def recall_reading(dump: str, given: Mapping[str, Any]) -> None:
    """Says how the last scan read a dump, if this command has been given no way to read it."""
    words = as_words(given)
    if words.keys() & READING or stores.is_store(dump):
        return
    last = stores.last_options(dump, Options.parse(words).execution) or {}
    if reading := {name: values for name, values in last.items() if name in READING}:
        log.warning(
            "Only `show` and `sql` reuse the last scan's options. To read the dump as it did, "
            "add: %s",
            shlex.join(as_arguments(reading)),
        )


def reopen(
    dump: Dump, given: Mapping[str, Any], reuse: bool, progress: Progress | None = None
) -> Opened:
    """Opens a dump with the options of its last scan, but for those that are `given` anew."""
    words = as_words(given)
    reused: Words = {}
    if reuse and isinstance(dump, str):
        last = stores.last_options(dump, Options.parse(words).execution) or {}
        # A store has its rows, joined columns and metrics inside it.
        settled = {*words, *(READING if last and stores.is_store(dump) else ())}
        reused = {name: values for name, values in last.items() if name not in settled}
    if reused:
        log.warning(
            "Reusing the last scan's options: %s (--ignore-last-scan drops them)",
            shlex.join(as_arguments(reused)),
        )
    words = reused | words
    # The settings file matters only to another scan, and may be gone by now.
    options = Options.parse({name: words[name] for name in words if name != "config"})
    return open_dump(dump, replace(options, words=words), progress)
