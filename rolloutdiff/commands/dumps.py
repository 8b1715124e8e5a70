"""From a dump and its options to an open store, for every command."""

from __future__ import annotations

import hashlib
import io
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from rolloutdiff import store as stores
from rolloutdiff.commands.evaluations import find_evaluations, read_prompts
from rolloutdiff.commands.options import Given, Options, execution_of, recalled
from rolloutdiff.config import Selection
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.readers import Plan
from rolloutdiff.readers.files import is_url, list_files
from rolloutdiff.schema import Skip
from rolloutdiff.store.folder import absolute, log
from rolloutdiff.store.location import keep_privately

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import ScanResult
    from rolloutdiff.store.run import Run

Dump = str | pl.DataFrame
Progress = Callable[[int, int], None]

_WINDOW = re.compile(r"(.+)@(-?\d*:-?\d*|-?\d+)", re.DOTALL)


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

    @property
    def side(self) -> tuple[stores.Store, Selection]:
        """As `store.load` takes it."""
        return self.store, self.options.selection

    def table(self) -> pl.DataFrame:
        return self.store.table(self.options.selection)

    def run(self) -> Run:
        run = self.store.load(self.options.selection, self.options.config.screen.min_groups)
        return replace(run, eval_prompts=lambda: read_prompts(self.evaluations()))

    def evaluations(self) -> Plan | None:
        return find_evaluations(self.store.dump, self.options.reading, self.store.info)

    def with_settings(self) -> Opened:
        """With its `--config` file read, which `Request.reopen` leaves until a scan needs it."""
        options = Options.of(self.options.given)
        if options.config.features != self.store.manifest.settings:
            return open_dump(self.store.dump or self.store.path, options)
        return replace(self, options=options)

    def last_result(self) -> ScanResult | None:
        """The result of the last scan, if that was of these rollouts with these options."""
        last = self.store.last_scan()
        return self.any_result() if last and self.options.judges_as(last.options) else None

    def any_result(self) -> ScanResult | None:
        """The result of the last scan, with whatever options, unless the rollouts have changed."""
        from rolloutdiff.analysis.results import ScanResult  # late: `sql` has no use for it

        last = self.store.last_scan()
        if last is None or not last.current:
            return None
        try:
            return msgspec.json.decode(last.result_json, type=ScanResult)
        except msgspec.DecodeError:  # saved by another release
            return None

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
        return str(keep_privately("tables", f"table-{name}.parquet", content.getbuffer()))
    except (OSError, pl.exceptions.PolarsError) as error:
        raise DumpError(f"Cannot keep the table in the cache: {error}. Give a file.") from error


def open_dump(
    dump: Dump, options: Options, progress: Progress | None = None, keep_settings: bool = False
) -> Opened:
    """With `keep_settings`, the store's features stay as it last made them."""
    settings = None if keep_settings else options.config.features
    try:
        store = stores.ingest(dump, options.reading, options.execution, progress, settings)
        return Opened(store, options)
    except DumpError as error:
        path, window = split_window(dump)
        if window is None:
            raise
        raise DumpError(
            f"{dump} is a window, which only `compare` takes. "
            f"Write: {shlex.quote(str(path))} --steps {window}"
        ) from error


def split_window(dump: Dump) -> tuple[Dump, str | None]:
    """`run@80:100` as the dump and its window. A path that exists is never split."""
    match = _WINDOW.fullmatch(dump) if isinstance(dump, str) else None
    return (match[1], match[2]) if match and not _exists(match[0]) else (dump, None)


def _exists(location: str) -> bool:
    if not is_url(location):
        return os.path.exists(absolute(location))
    try:
        return bool(list_files(location).files)
    except DumpError:
        return False


def last_options(dump: str, given: Given) -> Given:
    """Those of the dump's last scan, in the store that `given` names or else in a default one."""
    return recalled(stores.last_options(dump, execution_of(given)) or {})
