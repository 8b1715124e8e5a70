"""What a format has to say about itself. The defaults suit a file with one rollout a record."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

import polars as pl

from rolloutdiff.readers.containers import read_records
from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.paths import Place, locate
from rolloutdiff.readers.plan import Log, Numbered, Part, Plan, Record

Columns = Mapping[str, Sequence[str]]


class Format:
    name: ClassVar[str]
    #: Field -> the keys that hold it in the records that `expand` gives.
    columns: ClassVar[Columns] = {}
    #: A record with all these keys is in this format, unless `recognises` is overridden.
    known_by: ClassVar[tuple[str, ...]] = ()
    #: A group is a run of adjacent rows, so the order of rows has meaning.
    adjacent_groups: ClassVar[bool] = False
    #: The trainer logs its latest batch, whether or not it is new, and whether it is train or eval.
    logs_latest_batch: ClassVar[bool] = False
    #: With no total logged, numeric columns are taken for reward functions.
    columns_are_rewards: ClassVar[bool] = False
    #: With no total logged, several components may be added up.
    components_add_up: ClassVar[bool] = True
    #: The number in a file's name is the step of all its rows.
    names_give_steps: ClassVar[bool] = False
    #: Siblings may have different prompts, with no id to tie them together.
    prompts_vary: ClassVar[bool] = False
    #: The columns for ids are a guess, to be checked against the prompts.
    guesses_ids: ClassVar[bool] = False
    #: See `DumpInfo.ids_name_tasks`.
    ids_name_tasks: ClassVar[bool] = False
    #: The turns of one rollout may be rows with different steps.
    turns_span_steps: ClassVar[bool] = False
    #: What to tell the user, if the policy's text is in no row.
    without_text: ClassVar[str] = (
        "Log the completions, or name their column with --map completion=COLUMN."
    )
    #: The paths of its files, if it has so many that they are better known by name. A group
    #: called `own` is a folder whose other files are never rollouts.
    file_pattern: ClassVar[re.Pattern[str] | None] = None

    def recognises(self, source: DumpFile, record: Record) -> bool:
        """Whether a file with this record is in this format."""
        return bool(self.known_by) and has_keys(record, *self.known_by)

    def records(self, part: Part, log: Log) -> Iterator[Numbered]:
        return read_records(part, log)

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """The rollouts in one record. May raise `UnreadableError`."""
        return (record,)

    def rollouts(self, part: Part, columns: Columns, log: Log) -> Iterator[Numbered]:
        for row, record in self.records(part, log):
            log.row = row
            try:
                for position, rollout in enumerate(self.expand(record, columns, log), 1):
                    yield row or position, rollout
            except UnreadableError as error:
                log.skip(row or None, str(error))

    def can_cut(self, record: Record) -> bool:
        """Whether a large file that starts with this record can be read in parts."""
        return True

    def locate(self, name: str) -> Place:
        return locate(name)

    def is_evaluation(self, first: Sequence[Record], last: Sequence[Record]) -> bool:
        """Whether a set of files is all evaluations, by how its first and last files begin."""
        return False

    def choose(self, places: dict[DumpFile, Place], notes: list[str]) -> dict[DumpFile, Place]:
        """A last say on which files of a run are read, and where they belong."""
        return places

    def gather(
        self, files: Sequence[DumpFile], listed: Sequence[DumpFile], notes: list[str]
    ) -> dict[DumpFile, tuple[DumpFile, ...]]:
        """The files that stand for rollouts, each with its `Part.companions`."""
        return dict.fromkeys(files, ())

    def sidecars(self, chosen: Sequence[DumpFile], listed: Sequence[DumpFile]) -> list[DumpFile]:
        """Files without rollouts that `amend` reads."""
        return []

    def amend(self, table: pl.DataFrame, plan: Plan, notes: list[str]) -> pl.DataFrame:
        """Correct the thin rows of the whole run, before any are left out."""
        return table


def has_keys(record: Record, *keys: str) -> bool:
    return all(key in record for key in keys)
