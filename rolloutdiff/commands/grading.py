"""Scoring stored rollouts with the user's function, which is called as TRL calls a reward."""

from __future__ import annotations

from itertools import groupby, starmap
from typing import Any

import numpy as np
import polars as pl

from rolloutdiff.chat import prompt_turns
from rolloutdiff.commands.dumps import Opened, Progress
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.features.tracked.functions import grade
from rolloutdiff.features.tracked.process import Function, ProcessEndedError, UserProcess
from rolloutdiff.stats.arrays import Floats
from rolloutdiff.store.values import WholeValues
from rolloutdiff.words import count

#: A call gets whole groups of one step, and about this many rollouts at most.
BATCH = 1024
_ROLES = {"tool_result": "tool", "user": "user", "system": "system"}
Columns = dict[str, list[Any]]


class Grader:
    """It is loaded at once, so that a fault in it shows before a dump is read. It scores once."""

    def __init__(self, source: str | Function, time_limit: float | None = None) -> None:
        self._process = UserProcess(source, time_limit=time_limit)
        self.name: str = self._process.name
        #: Whether it takes each completion as a list of messages, as with a conversational dataset.
        self.wants_messages = False

    def score(self, opened: Opened, progress: Progress | None = None) -> Floats:
        """A number or NaN for each selected rollout."""
        table, store = opened.table(), opened.store
        values = WholeValues(store)
        scores: list[float] = []
        with self._process:
            names = self._wanted(values.names | {"prompts": "prompt", "completions": "completion"})
            for batch in _batches(table):
                batch = batch.hstack(
                    store.texts(batch).with_columns(pl.col(pl.String).fill_null(""))
                )
                found = values.read(batch, names.values())
                columns = {name: list(found[column]) for name, column in names.items()}
                scores += self._score(columns, batch, first=not scores)
                if progress:
                    progress(len(scores), table.height)
        return np.array(scores)

    def _wanted(self, names: dict[str, str]) -> dict[str, str]:
        parameters = self._process.parameters
        for each in parameters:
            is_named = each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            if is_named and each.default is each.empty and each.name not in names:
                raise UsageError(
                    f"the parameter {each.name!r} of {self.name} is no column of the dump. A "
                    "grader takes `prompts`, `completions` and other columns as lists, by name; "
                    f"--join adds columns. {suggest(each.name, names)}"
                )
        if any(each.kind == each.VAR_KEYWORD for each in parameters):
            return names
        return {each.name: names[each.name] for each in parameters if each.name in names}

    def _score(self, columns: Columns, batch: pl.DataFrame, first: bool) -> list[float]:
        ids = batch["rollout_id"]
        try:
            return self._call(columns, batch, f"the {count(len(ids), 'rollout')} from {ids[0]} on")
        except ProcessEndedError:
            raise
        except UsageError as error:
            # A dump does not say whether the data set was conversational; the grader's use does.
            if first and not self.wants_messages and _treats_text_as_messages(error):
                self.wants_messages = True
                return self._score(columns, batch, first)
            for at, rollout_id in enumerate(ids):
                alone = {name: values[at : at + 1] for name, values in columns.items()}
                self._call(alone, batch[at], f"the rollout {rollout_id}")
            raise

    def _call(self, columns: Columns, batch: pl.DataFrame, place: str) -> list[float]:
        columns, ids = dict(columns), batch["rollout_id"].to_list()
        if self.wants_messages and "prompts" in columns:
            prompts = [prompt_turns(prompt) or [("user", "")] for prompt in columns["prompts"]]
            columns["prompts"] = [[_message(*turn) for turn in turns] for turns in prompts]
        if self.wants_messages and "completions" in columns:
            columns["completions"] = list(starmap(_turns, batch["completion", "pieces"].rows()))
        doing = f"on {place}, {self.name}"
        (scores,) = self._process.map(grade, [(columns, ids)], [doing], len(ids))
        return list(scores)


def _message(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


def _turns(completion: str, pieces: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
    """A completion as messages, so that no tool's output is graded as the policy's answer."""
    turns = [list(own) for _, own in groupby(pieces or (), lambda piece: piece["turn"])]
    if len(turns) < 2:
        return [_message("assistant", completion)]
    messages = []
    for turn in turns:
        message: dict[str, Any] = _message(_ROLES.get(turn[0]["kind"], "assistant"), "")
        for piece in turn:
            text = completion[piece["start"] : piece["end"]]
            if piece["kind"] != "tool_call":
                key = "reasoning_content" if piece["kind"] == "reasoning" else "content"
                message[key] = "\n".join(filter(None, [message.get(key), text]))
            elif piece["key"] is None:
                call = {"type": "function", "function": {"name": piece["name"], "arguments": {}}}
                message.setdefault("tool_calls", []).append(call)
            else:
                message["tool_calls"][-1]["function"]["arguments"][piece["key"]] = text
        messages.append(message)
    return messages


def _treats_text_as_messages(error: UsageError) -> bool:
    """As `completion[0]["content"]` and `message.get("role")` fail on a string."""
    said = str(error)
    return "string indices must be" in said or "'str' object has no attribute 'get'" in said


def _batches(table: pl.DataFrame) -> list[pl.DataFrame]:
    place = pl.int_range(pl.len()).over("step")
    numbered = table.with_columns(_batch=place).with_columns(
        pl.col("_batch").min().over("step", "group_id") // BATCH
    )
    return [part.drop("_batch") for part in numbered.partition_by("step", "_batch")]
