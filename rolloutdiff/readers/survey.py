"""Which files of a listing hold rollouts, and in which format. Looks into as few as it can."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from rolloutdiff.readers.containers import FILE_ERRORS, explain, parquet
from rolloutdiff.readers.files import DumpFile, Listing, uncompressed_name
from rolloutdiff.readers.formats import FORMATS
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.formats.trl import TRL_FILE
from rolloutdiff.readers.leaves import could_be_rollout
from rolloutdiff.readers.mapping import Guess, guess_layout
from rolloutdiff.readers.plan import Log, Numbered, Part, Record

PEEK_RECORDS = 50
#: In a log that also has lines of metrics, the first rollouts are looked for this far.
_SEARCHED_RECORDS = 5000
#: Files of one family that are tried before it is given up.
_ATTEMPTS = 5
_VARYING = re.compile(r"_[A-Za-z0-9]{22}(?=\.)|[0-9a-f]{8,}|[0-9]+")
#: What trainers leave beside their rollouts, and is never worth opening.
_NEVER_ROLLOUTS = re.compile(
    r"(^|/)(trainer_state|tokenizer\w*|vocab|added_tokens|special_tokens_map|\w*config|metadata"
    r"|chat_template|wandb-\w+|[\w.-]*\.index|\w*_logtree|aggregated_results)\.jsonl?$"
    r"|(^|/)(optimizer|scheduler|scaler|data|[\w-]*(model|optim|extra_state|rng_state)[\w-]*)\.pt$"
    r"|(^|/)(merges|vocab|requirements)\.txt$"
)


@dataclass(eq=False)
class Family:
    """Files whose names differ only in their numbers, and the first records of one of them."""

    files: list[DumpFile]
    format: Format | None = None
    records: list[Record] = field(default_factory=list)
    #: How they read as a home-made log, if no trainer wrote them.
    guess: Guess | None = None
    #: Why nothing could be read, if so.
    problem: str | None = None


@dataclass(frozen=True)
class Wanted:
    """What the user said of the dump: its format, and its columns."""

    format: Format | None
    columns: dict[str, str]


def survey(listing: Listing, wanted: Wanted) -> list[Family]:
    """Logs and text files are opened only if no other file holds rollouts."""
    claimed, others = _claim(listing.files, wanted.format)
    by_pattern: dict[str, list[DumpFile]] = {}
    for source in others:
        name = uncompressed_name(source.name)
        if listing.kind == "file" or not _NEVER_ROLLOUTS.search(name):
            by_pattern.setdefault(_VARYING.sub("*", name), []).append(source)
    every = [Family(files) for files in by_pattern.values()]
    tables = [f for f in every if f.files[0].container or listing.kind != "folder"]
    found = [_examine_some(family, wanted, PEEK_RECORDS) for family in tables]
    if claimed or any(found):
        return claimed + tables
    logs = [f for f in every if listing.kind == "folder" and f.files[0].is_log]
    for family in [*tables, *(log for log in logs if not _examine_some(log, wanted, PEEK_RECORDS))]:
        if family.records:
            _examine_some(family, wanted, _SEARCHED_RECORDS)
    return tables + [family for family in logs if family.records]


def _examine_some(family: Family, wanted: Wanted, depth: int) -> bool:
    filled = [source for source in family.files if source.size] or family.files
    tried = dict.fromkeys([*filled[: _ATTEMPTS - 1], filled[-1]])
    return any(examine(family, Part(source, source.size), wanted, depth) for source in tried)


def _claim(files: list[DumpFile], forced: Format | None) -> tuple[list[Family], list[DumpFile]]:
    """A family for each format that knows its files by their paths, and the remaining files."""
    families = []
    for kind in [forced] if forced else FORMATS.values():
        if kind.file_pattern is None:
            continue
        matches = {s: m for s in files if (m := kind.file_pattern.search(s.path))}
        family = Family(list(matches))
        tried = (Part(source, source.size) for source in family.files[:_ATTEMPTS])
        if any(examine(family, part, Wanted(kind, {})) and family.format is kind for part in tried):
            families.append(family)
            owned = {s.path[: m.end("own")] for s, m in matches.items() if "own" in m.groupdict()}
            files = [s for s in files if s not in matches and not _lies_in(s.path, owned)]
    return families, files


def _lies_in(path: str, folders: set[str]) -> bool:
    return any(path[: slash.start()] in folders for slash in re.finditer("/", path))


def examine(family: Family, part: Part, wanted: Wanted, depth: int = PEEK_RECORDS) -> bool:
    """Look into one part on behalf of its family. True if it holds rollouts."""
    if wanted.format is None and TRL_FILE.search(part.name):
        names = dict.fromkeys(parquet.column_names(part.source))
        if FORMATS["trl"].recognises(part.source, names):
            family.format, family.records = FORMATS["trl"], [names]
            return True
    log, generic = Log(part.name), FORMATS["generic"]
    opener = FORMATS.get({"eval": "inspect", "pt": "slime"}.get(part.source.container or "", ""))
    numbered = islice((opener or generic).records(part, log), 1 if opener else depth)
    if depth > PEEK_RECORDS:
        numbered = islice((each for each in numbered if could_be_rollout(each[1])), PEEK_RECORDS)
    records = first_records(numbered, log)
    if not records:
        skip = next((skip for skip in log.drain() if skip.count), None)
        line = f"line {skip.row}: " if skip and skip.row else ""
        family.problem = family.problem or f"{line}{skip.reason if skip else 'it has no rows'}"
        return False
    kinds = [] if wanted.format is generic else filter(None, [wanted.format, *FORMATS.values()])
    known = (kind for kind in kinds if any(kind.recognises(part.source, r) for r in records))
    family.format = opener or next(known, None)
    guess = None if family.format else guess_layout(records, wanted.columns)
    if guess is None or family.guess is None or guess.is_plain or guess.rank > family.guess.rank:
        family.records, family.guess = records, guess
    if guess and guess.is_plain:
        family.format = generic
    return family.format is not None


def first_records(records: Iterator[Numbered], log: Log) -> list[Record]:
    found: list[Record] = []
    try:
        found.extend(record for _, record in islice(records, PEEK_RECORDS))
    except FILE_ERRORS as error:
        log.skip(None, explain(error))
    return found
