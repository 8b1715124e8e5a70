"""What the first records of a home-made log hold, and the `--map` that would read them."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from rolloutdiff.readers import limits
from rolloutdiff.readers.columns import is_answer
from rolloutdiff.readers.fields import DERIVED, INHERITED, find_path, flatten, follow
from rolloutdiff.readers.lookalikes import (
    USUAL_NAMES,
    looks_like,
    might_be,
    words,
)
from rolloutdiff.readers.plan import Record
from rolloutdiff.readers.values import parse_nested, plain_name, to_number, to_step
from rolloutdiff.readers.wording import some

_JUDGED_ROWS = 10
NUMBER_FIELDS = ("step", "reward")
_HASH_OR_PATH = re.compile(r"[0-9a-f-]+|\S*/\S*")
#: Words in a column's name that say whose text it holds.
_MODEL_WORDS = {"model", "policy", "assistant", "gen", "generated", "generation", "pred", "llm"}
_MODEL_WORDS |= {"prediction", "resp", "resps", "response", "reply", "completion", "output", "out"}
_MODEL_WORDS |= {"sample", "samples", "sampled", "rollout", "said"}
_PROMPT_WORDS = {"prompt", "question", "query", "instruction", "problem", "input", "task", "q"}
_PROMPT_WORDS |= {"ask", "asked", "user", "request"}
_OTHER_WORDS = {"gold", "ref", "reference", "target", "truth", "label", "expected", "system"}
_OTHER_WORDS |= {"judge", "grader", "critique", "feedback", "rubric", "config", "args", "error"}


def column_names(records: Sequence[Record]) -> list[str]:
    """Top-level columns, then nested ones as dotted paths."""
    names: Record = {key: None for record in records for key in record}
    for record in records:
        for key, value in record.items():
            if isinstance(value, dict):
                flatten(key, value, names)
    return [name for name in names if not name.startswith(DERIVED) and name != INHERITED]


def values_of(column: str, records: Sequence[Record]) -> list[Any]:
    paths = ((record, find_path(column, record)) for record in records)
    values = (follow(record, path) for record, path in paths if path)
    return [value for value in values if value is not None and value != ""]


def numeric_columns(field: str, records: Sequence[Record], taken: Collection[str]) -> list[str]:
    """The free columns of numbers whose names have a word for the step or the reward."""
    named = [n for n in column_names(records) if might_be(field, n) or is_lookalike(field, n)]
    return [
        name
        for name in named
        if name not in taken and (values := values_of(name, records))
        if all(is_number(field, value) for value in values)
    ]


def likely(field: str, records: Sequence[Record], taken: Collection[str]) -> str | None:
    found = numeric_columns(field, records, taken)
    return found[0] if len(found) == 1 else None


def is_lookalike(field: str, name: str) -> bool:
    own = plain_name(name.rpartition(".")[2])
    usual = own in USUAL_NAMES[field]
    return not usual and looks_like(field, own) and ("." not in name or is_nested_in_rollout(name))


def is_nested_in_rollout(name: str) -> bool:
    """A `score` or an `output` inside a judge's verdict or a usage count is not the rollout's."""
    parent = plain_name(name.replace("/", ".").rpartition(".")[0])
    return bool(parent) and not any(word in parent for word in ("judge", "usage", "config", "ref"))


def is_number(field: str, value: Any) -> bool:
    try:
        to_step(value) if field == "step" else to_number(value)
    except ValueError:
        return field == "reward" and isinstance(parse_nested(value), dict)
    return True


def _is_prose(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    long_word = len(value) > 40 and not _HASH_OR_PATH.fullmatch(value)
    return " " in value.strip() or long_word or not value.isascii()


def prose_columns(records: Sequence[Record]) -> dict[str, list[str]]:
    """The first texts of each column that holds more than single words, through lists too."""
    found: defaultdict[str, list[str]] = defaultdict(list)

    def visit(name: str, value: Any, depth: int, in_list: bool) -> None:
        if isinstance(value, str):
            found[name].append(value)
        elif isinstance(value, dict) and depth < limits.META_DEPTH:
            for key, inner in value.items():
                visit(f"{name}.{key}", inner, depth + 1, in_list)
        elif isinstance(value, list) and depth == 1 and not in_list:
            for item in value[:_JUDGED_ROWS]:
                visit(name, item, depth, True)

    for record in records[:_JUDGED_ROWS]:
        for key, value in record.items():
            if not key.startswith(DERIVED) and key != INHERITED:
                visit(key, value, 1, False)
    return {name: texts for name, texts in found.items() if any(map(_is_prose, texts))}


def no_text_message(records: Sequence[Record]) -> str:
    """Why no completion was found, with a `--map` only where the names or the texts bear it out."""
    texts = prose_columns(records)
    listed = f"The columns are: {some(dict.fromkeys([*column_names(records), *texts]), 40)}."
    if not texts:
        return (
            "The dump holds no text that a model wrote, so there is no behaviour to find. "
            f"{listed} Log the completions, or name their column with --map completion=COLUMN. "
            "For a file of metrics, use `rolloutdiff doctor`."
        )
    prompt, completions = _likely_texts(texts)
    options = [f"prompt={prompt}"] if prompt else []
    options.append(f"completion={completions[0] if len(completions) == 1 else 'COLUMN'}")
    for field in NUMBER_FIELDS:
        known = any(plain_name(name) in USUAL_NAMES[field] for name in column_names(records))
        if not known and (column := likely(field, records, texts)):
            options.append(f"{field}={column}")
    typed = " ".join(f"--map {shlex.quote(option)}" for option in options)
    choice = f"It could be {some(completions, 6)}. " if len(completions) > 1 else ""
    return (
        f"Cannot tell which column holds the completion. {listed} {choice}Name it, as in: {typed}"
    )


def _likely_texts(texts: dict[str, list[str]]) -> tuple[str | None, list[str]]:
    """The likeliest prompt, and the columns that are equally likely to be the completion."""

    def named(vocabulary: set[str], names: list[str]) -> list[str]:
        return [name for name in names if not vocabulary.isdisjoint(words(name))]

    given = named(_OTHER_WORDS, list(texts)) + [name for name in texts if is_answer(name)]
    free = [name for name in texts if name not in given]
    by_model = named(_MODEL_WORDS, free)
    prompts = named(_PROMPT_WORDS, [name for name in free if name not in by_model])
    others = [name for name in free if name not in prompts]
    variety = {name: len(set(texts[name])) for name in texts}
    varied = [name for name in others if variety[name] > 1] or others
    completions = [name for name in varied if name in by_model] or varied
    if not prompts and len(varied) > 1:
        # Siblings repeat their prompt, and a log gives it before the completion.
        rest = [name for name in varied if name not in by_model]
        prompts = sorted(rest, key=variety.__getitem__)[:1]
        completions = [name for name in completions if name not in prompts]
    return max(prompts, key=variety.__getitem__, default=None), completions
