"""The last scan of a store: its options, its result, and its tables for SQL."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import polars as pl

from rolloutdiff.config import Execution
from rolloutdiff.errors import StoreError
from rolloutdiff.store import location
from rolloutdiff.store.folder import File, Folder, log, open_folder, parquet_bytes
from rolloutdiff.store.manifest import MARKER, Manifest, decode, digest

RECORD = "scan/last.json"
TABLES = ("events", "event_features", "citations")
#: The table of the features that the scan added to its run. Release 1 has none.
ADDED = "added"
#: `rollout_id`, and for each tracked feature whether the rollout has it; null if that is not known.
TRACKED = "tracked"
_SCAN_FILE = re.compile(r"scan/\w+-[0-9a-f]{16}\.(parquet|json)")


@dataclass(frozen=True)
class LastScan:
    options: dict[str, Any]
    result_json: bytes
    #: False once the store's rows or features have changed.
    current: bool
    #: Stands for all its inputs but the tracked behaviours. None if they cannot be told.
    key: str | None = None


class ScanRecord(msgspec.Struct, frozen=True):
    saved_at: float
    options: dict[str, Any]
    content_hash: str
    result: File
    tables: dict[str, File]
    featurizers: list[str] = []
    key: str | None = None

    def describes(self, manifest: Manifest) -> bool:
        """Whether it is of these rows. Its tables then hold, whichever featurizers made them."""
        return self.content_hash == manifest.content_hash


def read_record(folder: Folder) -> ScanRecord | None:
    return decode(folder.read(RECORD), ScanRecord)


def read_file(folder: Folder, file: File) -> bytes | None:
    """None if it is damaged: another scan makes it again."""
    content = folder.read(file.name)
    return content if content is not None and file.matches(content) else None


def read_table(folder: Folder, manifest: Manifest, name: str) -> pl.DataFrame | None:
    """A table of the last scan, if that has it whole and was of these rows."""
    record = read_record(folder)
    file = record.tables.get(name) if record and record.describes(manifest) else None
    content = read_file(folder, file) if file else None
    return pl.read_parquet(content) if content else None


def read_known(folder: Folder, manifest: Manifest) -> pl.DataFrame:
    """`rollout_id`, `feature` and whether that `holds`, wherever a tracked one is known."""
    table = read_table(folder, manifest, TRACKED)
    if table is None:
        return pl.DataFrame(schema={"rollout_id": str, "feature": str, "holds": bool})
    long = table.unpivot(index="rollout_id", variable_name="feature", value_name="holds")
    return long.drop_nulls()


def save(
    folder: Folder,
    manifest: Manifest,
    options: dict[str, Any],
    tables: Mapping[str, pl.DataFrame],
    result_json: bytes,
    key: str | None = None,
) -> None:
    """Keep a scan for `show` and `sql`. A store that cannot take it does not fail the scan.

    The record is replaced last, so the tables of two scans are never mixed.
    """
    scan, rows, featurizers = digest(result_json), manifest.content_hash, manifest.featurizers
    try:
        with folder.locked(MARKER):
            files = {
                name: folder.write(f"scan/{name}-{scan}.parquet", parquet_bytes(table))
                for name, table in tables.items()
            }
            result = folder.write(f"scan/result-{scan}.json", result_json)
            record = ScanRecord(time.time(), options, rows, result, files, featurizers, key)
            folder.write(RECORD, msgspec.json.encode(record, enc_hook=str))
            for name in folder.entries(["scan"]):
                if _SCAN_FILE.fullmatch(name) and scan not in name:
                    folder.delete(name)
    except StoreError as error:
        folder.delete(RECORD)
        log.warning("This scan is not kept for `show` and `sql`. %s", error)


def last_options(dump: str, execution: Execution = Execution()) -> dict[str, Any] | None:
    """The options saved with the latest scan of a dump, whichever of its stores that used."""
    if execution.store:
        places = [execution.store]
    else:
        places = location.default_stores(dump) + ([dump] if location.is_store(dump) else [])
    records = [record for place in places if (record := read_record(open_folder(place)))]
    return max(records, key=lambda record: record.saved_at).options if records else None
