"""Any table that goes with a dump: labels or grades to join."""

from __future__ import annotations

import os

import polars as pl

from rolloutdiff.errors import DumpError
from rolloutdiff.readers.columns import build_series, coerce, without_not_finite
from rolloutdiff.readers.containers import FILE_ERRORS, explain, read_records
from rolloutdiff.readers.fields import flatten
from rolloutdiff.readers.files import list_files
from rolloutdiff.readers.plan import Log, Part, Record
from rolloutdiff.schema import Skip


def read_table(path: str | os.PathLike[str], skips: list[Skip] | None = None) -> pl.DataFrame:
    """JSONL, JSON, CSV, TSV or Parquet, compressed or not, with numbers and booleans as such.

    Objects become dotted columns, and lists are left out. Unreadable rows are added to `skips`.
    """
    listing = list_files(os.fspath(path))
    if listing.kind == "folder":
        raise DumpError(f"{path} is a folder. Name the file that holds the table.")
    rows: list[Record] = []
    found: list[Skip] = []
    for source in listing.files:
        log = Log(source.name)
        try:
            rows += [_flat(record) for _, record in read_records(Part(source, source.size), log)]
        except FILE_ERRORS as error:
            raise DumpError(f"Cannot read {path}: {explain(error)}.") from error
        found += [skip for skip in log.drain() if skip.count]
    names = dict.fromkeys(name for row in rows for name in row)
    if not names:
        cause = f" (line {found[0].row}: {found[0].reason})" if found else ""
        raise DumpError(f"{path} has no rows{cause}. Give a JSONL, JSON, CSV or Parquet table.")
    if skips is not None:
        skips += found
    columns = (build_series(name, [row.get(name) for row in rows]) for name in names)
    return pl.DataFrame([coerce(without_not_finite(column)[0]) for column in columns])


def _flat(record: Record) -> Record:
    flat: Record = {}
    for name, value in record.items():
        if isinstance(value, dict):
            for key, inner in value.items():  # however many keys it has
                flatten(f"{name}.{key}", inner, flat, depth=2)
        else:
            flatten(name, value, flat)
    return flat
