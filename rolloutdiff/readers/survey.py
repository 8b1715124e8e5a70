"""Which files of a listing hold rollouts, and in which format. Looks into as few as it can."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from rolloutdiff.readers.containers import FILE_ERRORS, explain, parquet
from rolloutdiff.readers.fields import find_path
from rolloutdiff.readers.files import DumpFile, Listing, uncompressed_name
from rolloutdiff.readers.formats import FORMATS
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.formats.trl import TRL_FILE
from rolloutdiff.readers.plan import Log, Numbered, Part, Record

PEEK_RECORDS = 50
#: Files of one family that are tried before it is given up.
_ATTEMPTS = 5
_VARYING = re.compile(r"_[A-Za-z0-9]{22}(?=\.)|[0-9a-f]{8,}|[0-9]+")
#: What trainers leave beside their rollouts, and is never worth opening.
_NEVER_ROLLOUTS = re.compile(
    r"(^|/)(trainer_state|tokenizer\w*|vocab|added_tokens|special_tokens_map|\w*config|metadata"
    r"|chat_template|wandb-\w+|[\w.-]*\.index|\w*_logtree|aggregated_results)\.jsonl?$"
    r"|(^|/)(optimizer|scheduler|scaler|data|[\w-]*(model|optim|extra_state|rng_state)[\w-]*)\.pt$"
)


@dataclass
class Family:
    """Files whose names differ only in their numbers, and the first records of one of them."""

    files: list[DumpFile]
    format: Format | None = None
    sample: Part | None = None
    records: list[Record] = field(default_factory=list)
    #: Why nothing could be read, if so.
    problem: str | None = None


def survey(listing: Listing, forced: Format | None, text_column: str | None) -> list[Family]:
    """`text_column` is where the user says that the completion is."""
    claimed, others = _claim(listing.files, forced)
    by_pattern: dict[str, list[DumpFile]] = {}
    for source in others:
        name = uncompressed_name(source.name)
        if listing.kind == "file" or (
            not _NEVER_ROLLOUTS.search(name) and (source.container or listing.kind == "glob")
        ):
            by_pattern.setdefault(_VARYING.sub("*", name), []).append(source)
    families = [Family(files) for files in by_pattern.values()]
    for family in families:
        filled = [source for source in family.files if source.size] or family.files
        for source in dict.fromkeys([*filled[: _ATTEMPTS - 1], filled[-1]]):
            if examine(family, Part(source, source.size), forced, text_column):
                break
    return claimed + families


def _claim(files: list[DumpFile], forced: Format | None) -> tuple[list[Family], list[DumpFile]]:
    """A family for each format that knows its files by their paths, and the remaining files."""
    families = []
    for kind in [forced] if forced else FORMATS.values():
        if kind.file_pattern is None:
            continue
        matches = {s: m for s in files if (m := kind.file_pattern.search(s.path))}
        family = Family(list(matches))
        tried = (Part(source, source.size) for source in family.files[:_ATTEMPTS])
        if any(examine(family, part, kind, None) and family.format is kind for part in tried):
            families.append(family)
            owned = {s.path[: m.end("own")] for s, m in matches.items() if "own" in m.groupdict()}
            files = [s for s in files if s not in matches and not _lies_in(s.path, owned)]
    return families, files


def _lies_in(path: str, folders: set[str]) -> bool:
    return any(path[: slash.start()] in folders for slash in re.finditer("/", path))


def examine(family: Family, part: Part, forced: Format | None, text_column: str | None) -> bool:
    """Look into one part on behalf of its family. True if it holds rollouts."""
    if forced is None and TRL_FILE.search(part.name):
        names = dict.fromkeys(parquet.column_names(part.source))
        if FORMATS["trl"].recognises(part.source, names):
            family.format, family.sample, family.records = FORMATS["trl"], part, [names]
            return True
    log = Log(part.name)
    opener = FORMATS.get({"eval": "inspect", "pt": "slime"}.get(part.source.container or "", ""))
    records = first_records(
        (opener or FORMATS["generic"]).records(part, log), log, 1 if opener else PEEK_RECORDS
    )
    if not records:
        skip = next((skip for skip in log.drain() if skip.count), None)
        line = f"line {skip.row}: " if skip and skip.row else ""
        family.problem = (
            family.problem or f"{part.name}: {line}{skip.reason if skip else 'it has no rows'}"
        )
        return False
    family.sample, family.records = part, records
    family.format = opener or _recognise(part.source, records, forced, text_column)
    return family.format is not None


def first_records(records: Iterator[Numbered], log: Log, most: int = PEEK_RECORDS) -> list[Record]:
    found: list[Record] = []
    try:
        found.extend(record for _, record in islice(records, most))
    except FILE_ERRORS as error:
        log.skip(None, explain(error))
    return found


def _recognise(
    source: DumpFile, records: list[Record], forced: Format | None, text_column: str | None
) -> Format | None:
    for kind in [forced, *FORMATS.values()] if forced else FORMATS.values():
        if any(kind.recognises(source, record) for record in records):
            return kind
    if text_column and any(find_path(text_column, record) for record in records):
        return FORMATS["generic"]
    return None
