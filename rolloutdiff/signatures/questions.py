"""Which prompts ask the same question, whatever template or instructions wrap it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import reduce
from os.path import commonprefix
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from rolloutdiff.chat import read_question
from rolloutdiff.signatures.rollouts import MOST_READ
from rolloutdiff.signatures.shares import MIN_PROMPTS
from rolloutdiff.stats.arrays import Ints

if TYPE_CHECKING:
    from rolloutdiff.store.run import Run

#: Without the words that all of a dump's prompts share, this many must be left to match on.
MIN_OWN_WORDS = 6
#: Words, numbers and operators. Sentence punctuation is left out, but `2-3` is not `2+3`.
_TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+|[-+*/^=<>%]")


def prompts_of(run: Run, rows: Ints) -> Iterator[str]:
    """The prompts of any number of rows, read a batch at a time."""
    for first in range(0, len(rows), MOST_READ):
        yield from (text or "" for text in run.prompts(rows[first : first + MOST_READ].tolist()))


def same_questions(run: Run) -> Ints:
    """For each row, a number from 0 for its prompt. Prompts that differ only in template share it.

    A system prompt is part of the template if it serves several questions, and is not used side by
    side with another for the same question. The dump's own problem ids are left as they are.
    """
    table = run.table.with_row_index("row").with_columns(period=pl.struct("side", "step").rle_id())
    prompts = table.group_by("prompt_id").agg(
        pl.col("row", "problem_id").first(), start=pl.min("period"), end=pl.max("period")
    )
    prompts = prompts.filter(pl.col("problem_id").is_null()).sort("row")
    read = (read_question(text) for text in prompts_of(run, prompts["row"].to_numpy()))
    parts = [(hash(each.text) if each.text else None, hash(each.system)) for each in read]
    prompts = prompts.hstack(
        pl.DataFrame(parts, dict.fromkeys(("question", "system"), pl.Int64), orient="row")
    )
    start, end = pl.col("start"), pl.col("end")
    systems = (
        prompts.drop_nulls("question")
        .with_columns(
            start.min().over("system"),
            end.max().over("system"),
            serves=pl.col("question").n_unique().over("system"),
        )
        .sort("start", "system")
    )
    clashes = (start <= end.shift()) & (pl.col("system") != pl.col("system").shift())
    is_template = (pl.col("serves") >= MIN_PROMPTS) & ~clashes.any().over("question")
    same = systems.with_columns(system=pl.when(~is_template).then("system")).select(
        "prompt_id", same=pl.col("prompt_id").min().over("question", "system")
    )
    ids = run.table["prompt_id"].replace(same["prompt_id"], same["same"])
    return ids.rank("dense").to_numpy().astype(np.intp) - 1


def normalised(prompt: str) -> str:
    """A prompt's question without letter case or punctuation, its words joined by spaces."""
    return " ".join(_TOKEN.findall(read_question(prompt).text.casefold()))


def occur_in(known: list[str], texts: list[str]) -> list[bool]:
    """Whether each text is among the known ones. Both are `normalised`, and neither is empty."""
    forms = set().union(*_loose_forms(known, texts))
    return [bool(own & forms) for own in _loose_forms(texts, known)]


def _loose_forms(texts: list[str], others: list[str]) -> list[set[str]]:
    """Each text, with and without the instructions that wrap all of these and not the others."""
    opening, closing = _wrapping(texts)
    their_opening, their_closing = _wrapping(others)
    start = len(opening) - len(_common_start([opening[::-1], their_opening[::-1]]))
    trail = len(closing) - len(_common_start([closing, their_closing]))
    forms = []
    for text in texts:
        words = text.split()
        end = len(words) - trail
        bare = (words[start:], words[:end], words[start:end])
        forms.append({text, *(" ".join(own) for own in bare if len(own) >= MIN_OWN_WORDS)} - {""})
    return forms


def _wrapping(texts: list[str]) -> tuple[list[str], list[str]]:
    """The words with which every text opens, and those with which every text closes."""
    opening = _common_start(text.split() for text in texts)
    return opening, _common_start(text.split()[::-1] for text in texts)[::-1]


def _common_start(sequences: Iterable[list[str]]) -> list[str]:
    return reduce(lambda one, other: list(commonprefix([one, other])), sequences)  # noqa: RUF071
