"""TRL's `log_completions` Parquet files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import ClassVar

import polars as pl

from rolloutdiff.readers.containers import FILE_ERRORS
from rolloutdiff.readers.containers.json_files import read_value
from rolloutdiff.readers.files import DumpFile, find_files
from rolloutdiff.readers.formats.base import Columns, Format, has_keys
from rolloutdiff.readers.formats.unmarked_eval import mark_evaluation_rows
from rolloutdiff.readers.lookalikes import USUAL_NAMES
from rolloutdiff.readers.plan import Plan, Record
from rolloutdiff.readers.values import as_dict, as_list, dig

TRL_FILE = re.compile(r"(^|/)completions_[0-9]+\.parquet$")
_STATE = "trainer_state.json"


class Trl(Format):
    name = "trl"
    columns: ClassVar[Columns] = {
        "step": ["step"],
        "prompt": ["prompt"],
        "completion": ["completion"],
        "advantage": ["advantage"],
        "problem_id": USUAL_NAMES["problem_id"],
    }
    adjacent_groups = True
    logs_latest_batch = True
    columns_are_rewards = True
    names_give_steps = True
    guesses_ids = True
    overwrites_steps: ClassVar[bool] = True

    def recognises(self, source: DumpFile, record: Record) -> bool:
        """By the file's name, or by TRL's order of columns if it was renamed or converted."""
        if not has_keys(record, "step", "prompt", "completion"):
            return False
        if TRL_FILE.search(source.name):
            return True
        keys = list(record)
        return (
            keys[:3] == ["step", "prompt", "completion"]
            and keys[-1] == "advantage"
            and not {"reward", "score", "total_reward", "group_id", "prompt_id"} & set(keys)
        )

    def sidecars(self, chosen: Sequence[DumpFile], listed: Sequence[DumpFile]) -> list[DumpFile]:
        """The trainer's state, from the output folder or else from its last checkpoint."""
        folder = chosen[0].path.rpartition("/")[0]
        if not folder:
            return []
        output = folder.removesuffix("/completions")
        states = find_files(output, _STATE) or find_files(output, f"checkpoint-*/{_STATE}")
        return states[-1:]

    def amend(self, table: pl.DataFrame, plan: Plan, notes: list[str]) -> pl.DataFrame:
        steps = {step for source in plan.sidecars for step in _evaluation_steps(source)}
        return mark_evaluation_rows(table, steps, self.overwrites_steps, notes)


def _evaluation_steps(state: DumpFile) -> list[int]:
    try:
        history = as_list(dig(read_value(state), "log_history"))
    except FILE_ERRORS:
        return []  # the rows themselves may still give the evaluations away
    return [
        entry["step"]
        for entry in map(as_dict, history)
        if isinstance(entry.get("step"), int) and any(key.startswith("eval_") for key in entry)
    ]
