"""Scoring stored rollouts with the user's function, which is called as TRL calls a reward."""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl

from rolloutdiff.chat import prompt_turns
from rolloutdiff.commands.dumps import Opened, Progress
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.features.tracked.functions import users_code
from rolloutdiff.stats.arrays import Floats
from rolloutdiff.store.values import WholeValues
from rolloutdiff.words import count, one_line

#: A call gets whole groups of one step, and about this many rollouts at most.
BATCH = 1024
#: The squares of larger scores could not be summed.
LARGEST = 1e100
Columns = dict[str, list[Any]]


class Grader:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        with users_code(f"Reading the parameters of {self.name}"):
            self._parameters = list(inspect.signature(function).parameters.values())
        #: Whether it takes each completion as a list of messages, as with a conversational dataset.
        self.wants_messages = False

    def score(self, opened: Opened, progress: Progress | None = None) -> Floats:
        """A number or NaN for each selected rollout."""
        table, store = opened.table(), opened.store
        values = WholeValues(store)
        names = self._wanted(values.names)
        scores: list[float] = []
        for batch in _batches(table):
            found = values.read(batch, names.values())
            found |= (
                store.texts(batch, "prompt", "completion").fill_null("").to_dict(as_series=False)
            )
            columns = {name: found[column] for name, column in names.items()}
            columns |= {"prompts": found["prompt"], "completions": found["completion"]}
            scores += self._score(columns, batch["rollout_id"].to_list(), first=not scores)
            if progress:
                progress(len(scores), table.height)
        return np.array(scores)

    def _wanted(self, names: dict[str, str]) -> dict[str, str]:
        known = [*names, "prompts", "completions"]
        for each in self._parameters:
            is_named = each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            if is_named and each.default is each.empty and each.name not in known:
                raise UsageError(
                    f"--grader: the parameter {each.name!r} of {self.name} is no column of the "
                    "dump. A grader takes `prompts`, `completions` and other columns as lists, by "
                    f"name; --join adds columns. {suggest(each.name, known)}"
                )
        return self._taken(names)

    def _taken(self, columns: dict[str, Any]) -> dict[str, Any]:
        if any(each.kind == each.VAR_KEYWORD for each in self._parameters):
            return columns
        return {each.name: columns[each.name] for each in self._parameters if each.name in columns}

    def _score(self, columns: Columns, ids: Sequence[str], first: bool) -> list[float]:
        place = f"the {count(len(ids), 'rollout')} from {ids[0]} on"
        try:
            answer = self._call(columns, place)
        except UsageError as error:
            # A dump does not say whether the data set was conversational; the grader's use does.
            if first and not self.wants_messages and _treats_text_as_messages(error):
                self.wants_messages = True
                return self._score(columns, ids, first)
            for at, rollout_id in enumerate(ids):
                alone = {name: values[at : at + 1] for name, values in columns.items()}
                self._call(alone, f"the rollout {rollout_id}")
            raise
        answer = answer.tolist() if hasattr(answer, "tolist") else answer
        answer = answer.to_list() if isinstance(answer, pl.Series) else answer
        if not isinstance(answer, list | tuple) or len(answer) != len(ids):
            is_list = isinstance(answer, list | tuple)
            got = count(len(answer), "score") if is_list else one_line(repr(answer), 60)
            raise UsageError(
                f"--grader: for {place}, {self.name} returned {got}. "
                "Return a list with a number, or None, for each completion."
            )
        return [self._number(each, name) for each, name in zip(answer, ids, strict=True)]

    def _call(self, columns: Columns, place: str) -> Any:
        if self.wants_messages:
            prompts = [prompt_turns(prompt) or [("user", "")] for prompt in columns["prompts"]]
            columns = columns | {
                "prompts": [[_message(*turn) for turn in turns] for turns in prompts],
                "completions": [[_message("assistant", text)] for text in columns["completions"]],
            }
        with users_code(f"--grader: on {place}, {self.name}"):
            answer = self.function(**{name: list(v) for name, v in self._taken(columns).items()})
            if inspect.iscoroutine(answer):
                with ThreadPoolExecutor(1) as apart:  # A notebook's own loop is running already.
                    return apart.submit(asyncio.run, answer).result()
            return answer

    def _number(self, value: Any, rollout_id: str) -> float:
        value = value.item() if getattr(value, "ndim", None) == 0 else value
        if value is None:
            return math.nan
        if isinstance(value, int | float) and not abs(value) > LARGEST:
            return float(value)
        raise UsageError(
            f"--grader: for the rollout {rollout_id}, {self.name} returned "
            f"{one_line(repr(value), 60)}. Return a finite number, or None for no score."
        )


def _message(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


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
