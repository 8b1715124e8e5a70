"""Flat records -> rows of the rollout table, by a mapping of fields to columns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

import polars as pl

from rolloutdiff.readers import limits
from rolloutdiff.readers.columns import build_series, is_answer, text_series, without_not_finite
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.messages import (
    Piece,
    is_conversation,
    render_completion,
    render_prompt,
    split_conversation,
    with_simulated_user,
)
from rolloutdiff.readers.paths import split_name
from rolloutdiff.readers.plan import Log, Part, Record
from rolloutdiff.readers.values import (
    clean_text,
    dig,
    is_not_finite,
    parse_nested,
    plain_name,
    score_or_none,
    to_number,
    to_step,
    to_text,
)
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, PIECE, ROLLOUT_COLUMNS

#: What `--map` can set, besides `reward_<name>`.
FIELDS = (
    *("step", "prompt", "completion", "messages", "reasoning", "samples"),
    *("problem_id", "group_key", "split", "reward", "advantage", "truncated"),
)
#: A format puts components and the values that it works out under keys with this prefix.
#: They never become `meta_` columns.
DERIVED = "\0"
COMPONENTS = DERIVED + "components"
#: A format that knows a component's weight gives it in a column that `assemble` takes out again.
WEIGHT_PREFIX = "weight of "
#: Marks the rows in which a column was NaN or infinite. `assemble` counts and drops these columns.
NOT_FINITE_PREFIX = "not finite: "
#: The keys, between tabs, whose values a sample shares with the others of its list.
INHERITED = "inherited keys"

#: Columns that stay available under the dump's own name, for `--where`, `--by` and `--on`.
_ALSO_META = ("problem_id", "group_key", "truncated")
_TOTAL_KEYS = ("total", "total_reward", "reward", "score", "overall", "final")
_CUT_OFF = {"length", "max_tokens", "model_length", "truncated", "max_length", "max_new_tokens"}
_SCALAR_FIELDS = [name for name in ROLLOUT_COLUMNS if name not in ("pieces", "source_file")]
#: How a chat template starts once its special tokens are gone.
_BARE_ROLES = ("system\n", "user\n")
_NUMBERS = (int, float, bool, Decimal)

#: A key of the record, and the way on from there.
Path = tuple[str, tuple[str, ...]]


@dataclass(frozen=True)
class _Layout:
    """Where the fields are in records that have one particular set of keys."""

    paths: list[tuple[str, Path]]
    #: The remaining keys, and their names in the table.
    others: list[tuple[str, str]]
    used_names: frozenset[str]


def find_path(column: str, keys: Iterable[str]) -> Path | None:
    """A column by its exact name, in another letter case, or as a dotted path into an object."""
    by_plain_name = {plain_name(key): key for key in keys} | {key: key for key in keys}
    steps = column.split(".")
    for count in range(len(steps), 0, -1):
        head = ".".join(steps[:count])
        if key := by_plain_name.get(head) or by_plain_name.get(plain_name(head)):
            return key, tuple(steps[count:])
    return None


def follow(record: Record, path: Path) -> Any:
    key, rest = path
    return dig(parse_nested(record[key]), *rest) if rest else record[key]


def flatten(name: str, value: Any, into: Record, depth: int = 1) -> None:
    """Keep what is small. Lists, which is what token-level fields are, go no further."""
    kind = type(value)
    if kind is str:
        into[name] = value[: limits.META_CHARACTERS]
    elif kind in _NUMBERS:
        into[name] = value
    elif value is None:
        return
    elif kind not in (dict, list, tuple, bytes) or (kind is not bytes and is_answer(name)):
        into[name] = (to_text(value) or "")[: limits.META_CHARACTERS]
    elif kind is dict:
        if depth < limits.META_DEPTH and len(value) <= limits.META_KEYS:
            for key, inner in value.items():
                flatten(f"{name}.{key}", inner, into, depth + 1)
    elif kind is list and 0 < len(value) <= 8 and name.endswith(("tags", "labels")):
        into[name] = ",".join(to_text(item) or "" for item in value)[: limits.META_CHARACTERS]


class RowBuilder:
    """Collects the rollouts of one part, keeping only what the table needs of each record."""

    def __init__(self, columns: Mapping[str, Sequence[str]], part: Part, log: Log) -> None:
        self._columns, self._part, self._log = columns, part, log
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        self._clear()

    def _clear(self) -> None:
        self._rows: list[tuple[Any, ...]] = []
        self._others: list[Record] = []
        self._pieces: list[tuple[Any, ...]] = []
        self.characters = 0

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, row: int, record: Record) -> None:
        """Raises `UnreadableError`, and adds nothing, if the record is no rollout."""
        layout = self._layout(record)
        fields: Record = {}
        for name, (key, rest) in layout.paths:
            if fields.get(name) is None:
                fields[name] = follow(record, (key, rest)) if rest else record[key]
        prompt, completion, pieces = _texts(fields)
        step = self._step(fields.get("step"))
        others = self._other_columns(record, fields, layout)
        reward = self._reward(fields.get("reward"), others)
        split = fields.get("split")
        if pieces:
            self._pieces += [(len(self._rows), *piece) for piece in pieces]
        self._rows.append(
            (
                step,
                prompt,
                completion,
                to_text(fields.get("problem_id")) or None,
                to_text(fields.get("group_key")) or None,
                self._part.split if split in (None, "") else split_name(str(split)),
                reward,
                self._number("advantage", fields.get("advantage")),
                _truncated(fields.get("truncated")),
                row,
            )
        )
        self._others.append(others)
        self.characters += len(prompt) + len(completion)

    def _layout(self, record: Record) -> _Layout:
        keys = tuple(record)
        if keys not in self._layouts:
            if len(self._layouts) > 1000:
                self._layouts.clear()
            self._layouts[keys] = _find_layout(keys, _frozen(self._columns))
        return self._layouts[keys]

    def _step(self, value: Any) -> int | None:
        if type(value) is int and abs(value) < 2**53:
            return value
        try:
            step = to_step(value)
        except ValueError:
            if self._part.step is None:
                raise UnreadableError(f"the step {value!r:.40} is not a whole number") from None
            step = None
        return self._part.step if step is None else step

    def _number(self, field: str, value: Any) -> float | None:
        if value is None:
            return None
        try:
            return math.nan if is_not_finite(value) else to_number(value)
        except ValueError:
            self._log.remark(f"In {{rows}} the {field} is not a number, so it counts as missing.")
            return None

    def _reward(self, value: Any, others: Record) -> float | None:
        """An object of rewards declares its components, and may hold their total."""
        if type(value) is float:
            return value
        if type(value) is str:
            value = parse_nested(value)
        if not isinstance(value, dict):
            return self._number("reward", value)
        total = next((key for key in _TOTAL_KEYS if key in value), None)
        for key, inner in value.items():
            if total is None and (number := score_or_none(inner)) is not None:
                others[f"{COMPONENT_PREFIX}{key}"] = number
            elif key != total:
                flatten(f"{META_PREFIX}{key}", inner, others)
        return None if total is None else self._number("reward", value[total])

    def _other_columns(self, record: Record, fields: Record, layout: _Layout) -> Record:
        others: Record = {}
        for key, name in layout.others:
            if type(value := record[key]) in _NUMBERS:
                others[name] = value
            else:
                flatten(name, value, others)
        for name in layout.used_names:
            if name.startswith(META_PREFIX):
                others.pop(name, None)
            else:
                others[name] = self._number(name, fields.get(name))
        for name, value in record.get(COMPONENTS, {}).items():
            others.setdefault(f"{COMPONENT_PREFIX}{name}", score_or_none(value))
        if INHERITED in record:
            others[INHERITED] = record[INHERITED]
        return others

    def drain(self) -> pl.DataFrame:
        """The rows collected so far, which are then forgotten."""
        count = len(self._rows)
        if any(row[1].startswith(_BARE_ROLES) for row in self._rows):
            self._log.remark(
                "The trainer stripped special tokens from the text. A tag that is one of them is "
                "absent even where the policy wrote it."
            )
        columns = {"pieces": _pieces_series(self._pieces, count)}
        columns["source_file"] = text_series("source_file", [self._part.name] * count)
        by_field = list(zip(*self._rows, strict=True)) or [()] * len(_SCALAR_FIELDS)
        for name, values in zip(_SCALAR_FIELDS, by_field, strict=True):
            kind = ROLLOUT_COLUMNS[name][0]
            is_text = kind == pl.String
            columns[name] = text_series(name, values) if is_text else pl.Series(name, values, kind)
        names = list(dict.fromkeys(name for others in self._others for name in others))
        if len(names) > limits.META_COLUMNS:
            self._log.remark(f"Only the first {limits.META_COLUMNS} other columns were kept.")
        others = [
            build_series(name, [values.get(name) for values in self._others])
            for name in names[: limits.META_COLUMNS]
        ]
        self._clear()
        table = {name: columns[name] for name in ROLLOUT_COLUMNS}
        for series in (columns["reward"], columns["advantage"], *others):
            table[series.name], marked = without_not_finite(series)
            if marked is not None:
                table[NOT_FINITE_PREFIX + series.name] = marked
        return pl.DataFrame(table)


def _frozen(columns: Mapping[str, Sequence[str]]) -> tuple[tuple[str, tuple[str, ...]], ...]:
    return tuple((field, tuple(names)) for field, names in columns.items())


@lru_cache(maxsize=256)
def _find_layout(
    keys: tuple[str, ...], columns: tuple[tuple[str, tuple[str, ...]], ...]
) -> _Layout:
    paths = [
        (field, path)
        for field, names in columns
        for path in dict.fromkeys(find_path(name, keys) for name in names)
        if path and field != "samples"
    ]
    used = [path for field, path in paths if field not in _ALSO_META]
    whole = {key for key, rest in used if not rest}
    nested = {META_PREFIX + ".".join((key, *rest)) for key, rest in used if rest}
    components = {field for field, _ in paths if field not in FIELDS}
    left = [key for key in keys if key not in (*whole, INHERITED) and not key.startswith(DERIVED)]
    others = [(key, META_PREFIX + key) for key in left]
    return _Layout(paths, others, frozenset(nested | components))


def _texts(fields: Record) -> tuple[str, str, list[Piece] | None]:
    prompt, completion = fields.get("prompt"), fields.get("completion")
    conversation = fields.get("messages")
    if conversation is not None:
        conversation = parse_nested(conversation)
        if isinstance(conversation, list):
            conversation = with_simulated_user([parse_nested(item) for item in conversation])
            opening, turns = _split(conversation, prompt)
            prompt = (opening or None) if prompt is None else prompt
            completion = turns or ([] if completion is None else completion)
    elif isinstance(completion, list) and is_conversation(completion):
        opening, turns = _split(completion, prompt)
        if opening and turns and (prompt is None or prompt == opening):
            prompt, completion = opening, turns
    if completion is None or completion != completion:  # pandas writes NaN for a missing text
        raise UnreadableError("the row has no completion")
    if fields.get("reasoning") and isinstance(completion, str):
        completion = {"role": "assistant", "reasoning": fields["reasoning"], "content": completion}
    prompt = prompt if type(prompt) is str else render_prompt(prompt)
    if type(completion) is str:
        return prompt, completion, None
    return prompt, *render_completion(completion)


def _split(conversation: list[Any], prompt: Any) -> tuple[list[Any], list[Any]]:
    """A prompt that the conversation starts with may hold example turns by the assistant."""
    if isinstance(prompt, list) and prompt and conversation[: len(prompt)] == prompt:
        return prompt, conversation[len(prompt) :]
    return split_conversation(conversation)


def _truncated(value: Any) -> bool | None:
    """From a flag, or from the reason why generation stopped."""
    if value is None or isinstance(value, bool):
        return value
    try:
        number = to_number(value)
    except ValueError:
        return str(value).strip().lower() in _CUT_OFF
    return None if number is None else number != 0


@lru_cache(maxsize=8)
def _no_pieces(count: int) -> pl.Series:
    return pl.Series("pieces", [], pl.List(PIECE)).clear(count)


def _pieces_series(pieces: list[tuple[Any, ...]], count: int) -> pl.Series:
    if not pieces:
        return _no_pieces(count)
    owners, *values = zip(*pieces, strict=True)
    fields = [
        pl.Series(field.name, column, field.dtype)
        if field.dtype != pl.String
        else pl.Series(field.name, [text and clean_text(text) for text in column], pl.String)
        for field, column in zip(PIECE.fields, values, strict=True)
    ]
    flat = pl.DataFrame({"row": owners, "pieces": pl.DataFrame(fields).to_struct()})
    lists = flat.group_by("row", maintain_order=True).agg("pieces")
    every_row = pl.DataFrame({"row": pl.int_range(count, eager=True)})
    return every_row.join(lists, on="row", how="left", maintain_order="left")["pieces"]
