"""`--join FILE --on KEYS`: columns from another table, attached to the index."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from rolloutdiff import readers
from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import DumpError, UsageError, suggest
from rolloutdiff.readers.files import is_url
from rolloutdiff.schema import META_PREFIX, Skip
from rolloutdiff.store.addressed import Addressed
from rolloutdiff.store.columns import TEXT_COLUMNS, own_names
from rolloutdiff.store.folder import log
from rolloutdiff.store.manifest import Joined, digest


@dataclass(frozen=True)
class Join:
    file: str
    rows: pl.DataFrame
    #: The file's column -> the dump's name for the same thing.
    keys: dict[str, str]
    skips: list[Skip]
    digest: str

    def attach(
        self, table: pl.DataFrame, aliases: Mapping[str, str], stored: Addressed
    ) -> tuple[pl.DataFrame, Joined]:
        """The table with the file's other columns as `meta_<name>`, null where nothing matched."""
        known = own_names([*table.columns, *TEXT_COLUMNS], aliases)
        ours = _keys([self._dump_key(table, known, name, stored) for name in self.keys.values()])
        theirs = _keys([self.rows[name] for name in self.keys])
        self._refuse_duplicates(theirs)
        matches = ours.join(
            theirs.with_row_index("row"), on=ours.columns, how="left", maintain_order="left"
        )["row"]
        if matches.null_count() == table.height:
            raise DumpError(
                f"No row of {self.file} matches a rollout on {', '.join(self.keys)}. The file has "
                f"{self._example(theirs)} and the dump has {self._example(ours)}. Check --on."
            )
        names = self._new_names(known)
        added = self.rows.select(pl.col(list(names)).gather(matches)).rename(names)
        notes = [self._counts(matches), *self._skipped(), *self._renames(names)]
        return table.hstack(added), Joined(self.digest, self.file, added.columns, notes)

    def _dump_key(
        self, table: pl.DataFrame, known: Mapping[str, str], name: str, stored: Addressed
    ) -> pl.Series:
        if name not in known:
            raise UsageError(
                f"--on: the dump has no column {name!r}. {suggest(name, known)} "
                "If the two name it differently, write --on FILE_COLUMN=DUMP_COLUMN."
            )
        column = known[name]
        if column in TEXT_COLUMNS:
            return stored.texts(table, column)[column]
        return stored.uncut(table, [column])[column]

    def _refuse_duplicates(self, keys: pl.DataFrame) -> None:
        complete = keys.drop_nulls()
        repeated = complete.filter(complete.is_duplicated())
        if repeated.height:
            raise DumpError(
                f"{self.file} has duplicate keys: {repeated.height:,} rows share theirs with "
                f"another, such as {self._example(repeated)}. Keep one row for each, or add a "
                "column to --on that tells them apart."
            )

    def _new_names(self, known: Mapping[str, str]) -> dict[str, str]:
        """A column never replaces one of the dump's. Copies of the text are left out."""
        names = {}
        taken = {name.lower() for name in known}
        for column in self.rows.columns:
            if column in self.keys or known.get(column) in TEXT_COLUMNS:
                continue
            name = column.removeprefix(META_PREFIX)
            while name.lower() in taken:
                name = f"joined_{name}"
            taken.add(name.lower())
            names[column] = META_PREFIX + name
        if not names:
            raise DumpError(f"{self.file} has no column to attach besides its keys. Check --on.")
        return names

    def _counts(self, matches: pl.Series) -> str:
        unmatched = matches.null_count()
        unused = self.rows.height - matches.drop_nulls().n_unique()
        return (
            f"Joined {self.file} on {', '.join(self.keys)}: {len(matches) - unmatched:,} of "
            f"{len(matches):,} rollouts matched, {unmatched:,} unmatched; {unused:,} of its "
            f"{self.rows.height:,} rows matched no rollout."
        )

    def _skipped(self) -> list[str]:
        total = sum(skip.count for skip in self.skips)
        return [
            f"Skipped {total:,} of the lines of {self.file}, first line {skip.row} ({skip.reason})."
            for skip in self.skips[:1]
        ]

    def _renames(self, names: Mapping[str, str]) -> list[str]:
        return [
            f"The dump already has {column!r}, so that column of {self.file} is named "
            f"{name.removeprefix(META_PREFIX)!r}."
            for column, name in names.items()
            if name != META_PREFIX + column.removeprefix(META_PREFIX)
        ]

    def _example(self, keys: pl.DataFrame) -> str:
        row = (keys.drop_nulls() if keys.drop_nulls().height else keys).row(0)
        pairs = zip(self.keys, row, strict=True)
        return ", ".join(f"{name}={value and value[:40]!r}" for name, value in pairs)


def read_join(options: ReadOptions, kept: Joined | None = None) -> Join | None:
    """The join that the options ask for. A store that has `kept` it does not need the file."""
    if options.join is None:
        return None
    file = os.path.basename(options.join.rstrip("/"))
    if kept and kept.file == file and not is_url(options.join) and not os.path.exists(options.join):
        log.warning("%s is gone. Using the columns that the store kept from it.", options.join)
        return None
    skips: list[Skip] = []
    rows = readers.read_table(options.join, skips)
    keys = _parse_keys(options.on, rows.columns, file)
    rows = rows.with_columns(pl.selectors.float().fill_nan(None))
    content = hashlib.sha256(rows.write_ndjson().encode()).hexdigest()
    return Join(file, rows, keys, skips, digest(file, keys, content, skips))


def _parse_keys(names: Sequence[str], columns: Sequence[str], file: str) -> dict[str, str]:
    if not names and "rollout_id" not in columns:
        raise UsageError(
            f"{file} has no rollout_id column, so --join needs --on with the columns that it "
            f"shares with the dump. It has: {', '.join(columns)}."
        )
    keys = {}
    for name in names or ["rollout_id"]:
        theirs, _, ours = name.partition("=")
        if theirs not in columns:
            raise UsageError(f"--on: {file} has no column {theirs!r}. {suggest(theirs, columns)}")
        keys[theirs] = ours or theirs
    return keys


def _keys(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Keys as text, so that 7, 7.0 and "7" match whichever way each file was saved."""
    keys = {}
    for position, column in enumerate(columns):
        if column.dtype.is_nested():
            raise UsageError(f"--on: {column.name!r} holds lists or objects. Name a plain column.")
        text = column.cast(pl.String)
        keys[f"key{position}"] = text.str.strip_suffix(".0") if column.dtype.is_float() else text
    return pl.DataFrame(keys)
