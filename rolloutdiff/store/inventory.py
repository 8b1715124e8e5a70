"""Which of a store's files are whole, and which are no longer needed."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from contextlib import suppress

import msgspec
import polars as pl

from rolloutdiff.errors import StoreError
from rolloutdiff.schema import WHOLE
from rolloutdiff.store.folder import PARTIAL_SUFFIX, File, Folder
from rolloutdiff.store.manifest import SUBFOLDERS, decode

#: File -> its stamp and checksum when it was last found whole.
VERIFIED = "cache/verified.json"
#: Without locks nobody can tell what another process is using, so files outlive their use by this.
GRACE_SECONDS = 24 * 3600

#: Only names of these shapes are ever deleted.
_OURS = re.compile(
    r"(index|text|features|measures|work)/(?P<id>[0-9a-f]{16})(-v?\d+|-done|-[a-z]+-[0-9a-f]{8})?\.(parquet|json)"
    rf"|(\w+/)?\.[0-9a-f]{{32}}{re.escape(PARTIAL_SUFFIX)}"
)
PARQUET_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


class Inventory:
    """A listing of a store. A file is checksummed again only if it was touched since last time."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.entries = folder.entries(SUBFOLDERS)
        self._saved = decode(folder.read(VERIFIED), dict[str, str]) or {}
        self._verified = dict(self._saved)

    def is_whole(self, files: Iterable[File]) -> bool:
        return all(self._is_whole(file) for file in files)

    def trust(self, files: Iterable[File]) -> None:
        """Take files that were just written, or just checked, as whole."""
        self.entries = self.folder.entries(SUBFOLDERS)
        for file in files:
            if file.name in self.entries:
                self._verified[file.name] = self._mark(file)

    def save(self) -> None:
        verified = {name: mark for name, mark in self._verified.items() if name in self.entries}
        if verified != self._saved:
            with suppress(StoreError):  # a read-only store is checksummed every time
                self.folder.write(VERIFIED, msgspec.json.encode(verified))

    def sweep(self, needed: set[str], *, locked: bool) -> None:
        """Delete our files that are not `needed`, unless an open store may still read them."""
        spare = {
            name: match["id"]
            for name in self.entries.keys() - needed
            if (match := _OURS.fullmatch(name))
        }
        held = [name for name in spare if name.startswith("index/") and self.folder.is_held(name)]
        in_use = {shard for name in held for shard in self._shards_of(name)}
        for name, shard in spare.items():
            recent = not locked and self.entries[name].modified > time.time() - GRACE_SECONDS
            if not (recent or name in held or shard in in_use):
                self.folder.delete(name)

    def _shards_of(self, index: str) -> list[str]:
        try:
            shards = pl.read_parquet(self.folder.path(index), columns=["shard"], glob=False)
        except PARQUET_ERRORS:
            return []
        return shards["shard"].unique().to_list()

    def _mark(self, file: File) -> str:
        return f"{self.entries[file.name].stamp}:{file.crc32}"

    def _is_whole(self, file: File) -> bool:
        if file.name not in self.entries:
            return False
        if self._verified.get(file.name) != self._mark(file):
            if not file.matches(self.folder.read(file.name) or b""):
                return False
            self._verified[file.name] = self._mark(file)
        return True


class DamagedFileError(StoreError):
    """A file went bad after the store was checked."""


def damaged(folder: Folder, file: File) -> DamagedFileError:
    """The error for a file that turned out bad. The next ingest checksums every file."""
    folder.delete(VERIFIED)
    return DamagedFileError(
        f"{file.name} in the store at {folder.location} is damaged or missing. "
        "Run the command again, and it will be rebuilt."
    )


def read_whole(folder: Folder, file: File) -> bytes:
    content = folder.read(file.name)
    if content is None or not file.matches(content):
        raise damaged(folder, file)
    return content


def read_frame(folder: Folder, file: File, columns: list[str] | None = None) -> pl.DataFrame:
    return pl.read_parquet(read_whole(folder, file), columns=columns)


def read_matching(folder: Folder, file: File, rows: pl.Expr, columns: list[str]) -> pl.DataFrame:
    """From only the row groups that can match. A column that an earlier release lacks is null."""
    frame = pl.scan_parquet(folder.parquet_source(file.name), glob=False)
    try:
        if WHOLE in columns and WHOLE not in frame.collect_schema():
            frame = frame.with_columns(pl.lit(None, pl.String).alias(WHOLE))
        return frame.filter(rows).select(columns).collect()
    except PARQUET_ERRORS as error:
        raise damaged(folder, file) from error
