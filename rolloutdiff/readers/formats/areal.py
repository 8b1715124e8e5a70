"""AReaL's `rollout/<version>/<task>.jsonl`. The number in a file's name is a task, not a step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

import polars as pl

from rolloutdiff.chat import between_turns, policy_turn_starts
from rolloutdiff.readers.formats.base import Columns, Format
from rolloutdiff.readers.lookalikes import USUAL_NAMES
from rolloutdiff.readers.messages import Message
from rolloutdiff.readers.paths import Place, locate_folder
from rolloutdiff.readers.plan import Log, Plan, Record
from rolloutdiff.readers.values import as_dict, as_list, to_text

#: Rewards that were normalised add up to less than this in each group.
_ROUNDING = 1e-3


class Areal(Format):
    name = "areal"
    known_by = ("task_id", "tail_version", "completion")
    columns: ClassVar[Columns] = {
        "step": ["tail_version"],
        "prompt": ["prompt"],
        "completion": ["completion"],
        "group_key": ["task_id"],
        "problem_id": [name for name in USUAL_NAMES["problem_id"] if name != "task_id"],
        "reward": ["reward"],
    }
    turns_span_steps = True

    def locate(self, name: str) -> Place:
        return locate_folder(name.rpartition("/")[0])

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """With `original_reward`, `reward` may have been normalised within the group."""
        if record.get("original_reward") is not None:
            record["normalised_reward"] = record.get("reward")
            record["reward"] = record.pop("original_reward")
        if segments := as_list(record.get("segments")):
            record["completion"] = _messages(segments)
        elif "version_rle" not in record:
            record |= _cut_again(record.get("prompt"), record.get("completion"), log)
        return (record,)

    def amend(self, table: pl.DataFrame, plan: Plan, notes: list[str]) -> pl.DataFrame:
        """Siblings may finish under different weights. A task's file is one group at one step."""
        sums = table.group_by("source_file", "group_key").agg(pl.sum("reward"))["reward"]
        if len(sums) > 3 and (sums.abs() < _ROUNDING).all() and table["reward"].n_unique() > 3:
            notes.append(
                "The rewards of every group add up to 0, so they were normalised, and their mean "
                "says nothing. Later versions of AReaL also log `original_reward`."
            )
        own_file = pl.col("source_file").str.extract(r"([^/.]+)[^/]*$") == pl.col("group_key")
        latest = pl.max("step").over("source_file", "group_key")
        return table.with_columns(step=pl.when(own_file).then(latest).otherwise("step"))


def _messages(segments: list[object]) -> list[Message]:
    messages: list[Message] = []
    for segment in map(as_dict, segments):
        text = to_text(segment.get("text")) or ""
        if segment.get("role") == "gen":
            messages.append({"role": "assistant", "content": text})
        elif segment.get("role") != "prompt":
            messages += between_turns(text)
    return messages


def _cut_again(prompt: object, completion: object, log: Log) -> Record:
    """The older writer counts the completion back from the end in trained tokens. With tool output
    among them that falls short, and the logged prompt runs on into the conversation."""
    if not (isinstance(prompt, str) and isinstance(completion, str)):
        return {}
    cut = next(iter(policy_turn_starts(prompt)), len(prompt))
    if cut == len(prompt) or not policy_turn_starts(completion):
        return {}
    log.remark(
        "In {rows} with several turns, the logged prompt ran on into the rollout. "
        "It was cut where the first assistant turn begins."
    )
    return {"prompt": prompt[:cut], "completion": prompt[cut:] + completion}
