"""The records that pass between the stages of reading."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from rolloutdiff.readers.files import DumpFile
from rolloutdiff.schema import Skip

#: Part of every key. Raise it when the same file and options would give other rows.
READER_VERSION = 9

#: A part that starts inside a text file cannot know its first line's number. It counts from
#: `index * PART_ROWS`, and `assemble` works out the true numbers.
PART_ROWS = 1 << 32
END_OF_PART = "end of part"
#: Separates a remark from the row in which it was first made.
AT_ROW = "\0"

Record = dict[str, Any]
#: A record and its line or row. Row 0 is a whole document, whose rollouts are numbered in turn.
Numbered = tuple[int, Record]


@dataclass(frozen=True)
class Spec:
    """What was decided for the whole dump."""

    format: str
    #: Field -> the columns that may hold it. In each row, the first one with a value is used.
    columns: dict[str, list[str]]
    #: The fields that the user mapped, which are never second-guessed.
    mapped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Changes with the files that only `assemble` reads, such as a trainer's state.
    sidecars_key: str = ""


@dataclass(frozen=True)
class Part:
    """A unit of work: a file, a range of a large one, or a slice of a DataFrame."""

    source: DumpFile
    size: int
    #: Changes whenever reading the part could give other rows.
    key: str = ""
    #: What the file's path says about its rows.
    step: int | None = None
    split: str | None = None
    #: Bytes of JSONL, row groups of Parquet or rows of `frame`. No `stop` means the whole file.
    start: int = 0
    stop: int | None = None
    index: int = 0
    #: Further files that belong to the same rollout, such as its grade.
    companions: tuple[DumpFile, ...] = ()
    #: Why the file cannot be read, if that is known already.
    problem: str | None = None
    frame: pl.DataFrame | None = field(default=None, compare=False, repr=False)

    @property
    def name(self) -> str:
        return self.source.name


@dataclass(frozen=True)
class Plan:
    spec: Spec
    parts: list[Part]
    #: Files without rollouts that the format reads once the run is whole.
    sidecars: list[DumpFile] = field(default_factory=list)
    #: File -> its name without numbers, if the files are one run only as long as no steps overlap.
    runs: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Batch:
    """Rows of the rollout table. `skips` are for `assemble`, which needs every one of them."""

    rows: pl.DataFrame
    skips: list[Skip]


class Log:
    """What went wrong in one part. A `Skip` with a count of 0 is a remark: no row was lost."""

    #: Skips beyond this many in a batch are counted without their lines.
    LISTED = 20

    def __init__(self, file: str) -> None:
        self.file = file
        self._skips: list[Skip] = []
        self._unlisted = 0
        self._remarks: dict[str, int] = {}
        self._first_rows: dict[str, int] = {}
        #: The record that is being read.
        self.row = 0
        #: How many skips and remarks there have been.
        self.entries = 0

    def skip(self, row: int | None, reason: str, count: int = 1) -> None:
        self.entries += 1
        if row is None or count > 1 or len(self._skips) < self.LISTED:
            self._skips.append(Skip(self.file, row, reason, count))
        else:
            self._unlisted += 1

    def remark(self, sentence: str, rows: int = 1) -> None:
        """A note for the user, in which `{rows}` stands for the total over the dump, and
        `{line}` for the first place."""
        self.entries += 1
        if "{line}" in sentence:
            sentence += f"{AT_ROW}{self._first_rows.setdefault(sentence, self.row)}"
        self._remarks[sentence] = self._remarks.get(sentence, 0) + rows

    def cut_short(self, row: int) -> None:
        """A last line without its end is still being written, unless it is all that there is."""
        if not self.row and row < PART_ROWS:
            self.skip(row, "the last line is cut short")
            return
        self.row = row
        self.remark("A last line is half-written, and was left for later ({line}).")

    def end_part(self, last_row: int) -> None:
        self._skips.append(Skip(self.file, last_row, END_OF_PART, 0))

    def drain(self) -> list[Skip]:
        skips = self._skips
        if self._unlisted:
            last = max(skip.row or 0 for skip in skips if skip.count)
            skips.append(Skip(self.file, last, "further unreadable rows follow", self._unlisted))
        skips += [Skip(self.file, rows, sentence, 0) for sentence, rows in self._remarks.items()]
        self._skips, self._unlisted, self._remarks = [], 0, {}
        return skips


def text_digest(text: bytes) -> bytes:
    """64 bits that stand for a prompt or a completion in the thin rows."""
    return hashlib.sha256(text).digest()[:8]


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]
