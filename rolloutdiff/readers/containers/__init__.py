"""Kinds of file, each read as numbered records. What the records mean is a format's business."""

from __future__ import annotations

import csv
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from lzma import LZMAError
from zipfile import BadZipFile

from rolloutdiff.readers.containers import delimited, json_files, parquet
from rolloutdiff.readers.files import DumpFile, open_decompressed, open_utf8
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.plan import Log, Numbered, Part, digest

#: A large file is cut into parts of about this size.
PART_BYTES = 16 << 20
_SNIFFED_BYTES = 1 << 18

#: What a damaged, cut or vanished file raises.
FILE_ERRORS = (OSError, ValueError, EOFError, zlib.error, LZMAError, BadZipFile, csv.Error)


def read_records(part: Part, log: Log) -> Iterator[Numbered]:
    if part.frame is not None:
        yield from enumerate(part.frame.iter_rows(named=True), part.start + 1)
        return
    container = part.source.container or _sniff(part.source)
    if container == "parquet":
        yield from parquet.read_parquet(part)
    elif container == "csv":
        yield from delimited.read_delimited(part.source, log)
    elif container in ("json", "jsonl"):
        yield from json_files.read_json(part, log)
    else:
        raise UnreadableError("it is not JSONL, JSON, CSV, TSV or Parquet")


def cut(part: Part) -> list[Part]:
    """A whole file as parts that can be read on their own. Their keys cover their contents."""
    source = part.source
    ranges: list[tuple[int, int, int, str]] = []
    try:
        if source.size > PART_BYTES and source.container == "jsonl":
            ranges = json_files.line_ranges(source, PART_BYTES)
        elif source.size > PART_BYTES // 4 and source.container == "parquet":
            ranges = parquet.row_group_ranges(source, PART_BYTES)
    except FILE_ERRORS:
        ranges = []  # reading the whole file reports the fault
    return [
        replace(part, start=start, stop=stop, size=size, index=index, key=digest(start, stop, mark))
        for index, (start, stop, size, mark) in enumerate(ranges)
    ] or [part]


def explain(error: Exception) -> str:
    """Why a file could not be read, without its path."""
    if isinstance(error, UnreadableError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    detail = str(error).partition("\n")[0][:120] or "it ends too early"
    return f"the file is damaged or still being written ({detail})"


def _sniff(source: DumpFile) -> str | None:
    """The kind of a file whose name does not tell."""
    with open_decompressed(source) as stream:
        if stream.read(4) == b"PAR1":
            return "parquet"
    with open_utf8(source) as stream:
        head = stream.read(_SNIFFED_BYTES).lstrip()
    if b"\0" in head:
        return None
    # In a table, an object would be inside a quoted cell.
    has_objects = source.is_log and re.search(rb"""(?<!")\{\s*["'](?!")""", head)
    return "json" if has_objects or head[:1] in (b"{", b"[") else "csv"
