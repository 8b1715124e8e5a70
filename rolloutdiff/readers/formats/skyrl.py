"""SkyRL's `dumped_evals`: a folder a step, and in it a file for each data source."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.formats.base import Columns, Format, has_keys
from rolloutdiff.readers.paths import Place, locate_folder
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import score_or_none


class SkyRl(Format):
    name = "skyrl"
    columns: ClassVar[Columns] = {
        "prompt": ["input_prompt"],
        "completion": ["output_response"],
        "reward": ["score"],
        "truncated": ["stop_reason"],
    }

    def recognises(self, source: DumpFile, record: Record) -> bool:
        return has_keys(record, "input_prompt", "output_response", "score") and "step" not in record

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        if isinstance(record.get("score"), list):
            known = [score for score in map(score_or_none, record["score"]) if score is not None]
            record["score"] = sum(known) if known else None
        return (record,)

    def locate(self, name: str) -> Place:
        return replace(locate_folder(name.rpartition("/")[0]), split="eval")
