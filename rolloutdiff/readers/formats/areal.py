"""AReaL's `rollout/<version>/<task>.jsonl`. The number in a file's name is a task, not a step."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import ClassVar

import polars as pl

from rolloutdiff.readers.files import Source
from rolloutdiff.readers.formats.base import Columns, Format, has_keys
from rolloutdiff.readers.formats.generic import USUAL_NAMES
from rolloutdiff.readers.paths import Place, locate
from rolloutdiff.readers.plan import Log, Plan, Record

_TURN = r"<(?:\|im_start\|>|\|start_header_id\|>|start_of_turn>)"
_POLICY_TURN = re.compile(_TURN + r"(?:assistant|model)\b(?:<\|end_header_id\|>)?\n{0,2}")


class Areal(Format):
    name = "areal"
    columns: ClassVar[Columns] = {
        "step": ["tail_version"],
        "prompt": ["prompt"],
        "completion": ["completion"],
        "group_key": ["task_id"],
        "problem_id": [name for name in USUAL_NAMES["problem_id"] if name != "task_id"],
        "reward": ["reward"],
    }

    def recognises(self, source: Source, record: Record) -> bool:
        return has_keys(record, "task_id", "tail_version", "completion")

    def locate(self, name: str) -> Place:
        return locate(name.rpartition("/")[0] + "/*.jsonl" if "/" in name else "*.jsonl")

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """AReaL counts the completion back from the end in trained tokens. With tool output among
        them that falls short, and the logged prompt runs on into the conversation."""
        prompt, completion = record.get("prompt"), record.get("completion")
        if isinstance(prompt, str) and isinstance(completion, str):
            opening = _POLICY_TURN.search(prompt)
            if opening and opening.end() < len(prompt) and _POLICY_TURN.search(completion):
                log.remark(
                    "In {rows} with several turns, the logged prompt ran on into the rollout. "
                    "It was cut where the first assistant turn begins."
                )
                cut = opening.end()
                record = record | {"prompt": prompt[:cut], "completion": prompt[cut:] + completion}
        return (record,)

    def amend(self, table: pl.DataFrame, plan: Plan, notes: list[str]) -> pl.DataFrame:
        """Siblings may finish under different weights. A task's file is one group at one step."""
        own_file = pl.col("source_file").str.extract(r"([^/.]+)[^/]*$") == pl.col("group_key")
        latest = pl.max("step").over("source_file", "group_key")
        return table.with_columns(step=pl.when(own_file).then(latest).otherwise("step"))
