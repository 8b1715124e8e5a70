"""Flat records -> rows of the rollout table, by a mapping of fields to columns."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import polars as pl

from rolloutdiff.readers import limits
from rolloutdiff.readers.columns import build_series, text_series, without_not_finite
from rolloutdiff.readers.continuations import Turn, find_chains, join_turns
from rolloutdiff.readers.fields import (
    COMPONENTS,
    INHERITED,
    NOT_FINITE_PREFIX,
    NUMBERS,
    PAST_LIMIT_PREFIX,
    SEPARATOR_PREFIX,
    SILENT,
    Layout,
    exchange_of,
    find_layout,
    flatten,
    follow,
)
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.paths import split_name
from rolloutdiff.readers.plan import Log, Part, Record
from rolloutdiff.readers.rendering import Piece, render_completion, render_prompt
from rolloutdiff.readers.values import (
    is_not_finite,
    parse_nested,
    score_or_none,
    separator_of,
    to_number,
    to_step,
    to_text,
)
from rolloutdiff.readers.whole import take_whole
from rolloutdiff.readers.wording import some
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, PIECE, ROLLOUT_COLUMNS, WHOLE

_TOTAL_KEYS = ("total", "total_reward", "reward", "score", "overall", "final")
_CUT_OFF = {"length", "max_tokens", "model_length", "truncated", "max_length", "max_new_tokens"}
_SCALAR_FIELDS = [name for name in ROLLOUT_COLUMNS if name not in ("pieces", "source_file")]
_PROMPT, _COMPLETION = _SCALAR_FIELDS.index("prompt"), _SCALAR_FIELDS.index("completion")
#: How a chat template starts once its special tokens are gone.
_BARE_ROLES = ("system\n", "user\n")


@dataclass(slots=True)
class _Row:
    #: In the order of `_SCALAR_FIELDS`.
    scalars: list[Any]
    pieces: list[Piece] | None
    others: Record
    turn: Turn
    whole: str | None


class RowBuilder:
    """Collects the rollouts of one part, keeping only what the table needs of each record.

    With `turns_span_steps`, the rows of one rollout may be logged at different steps.
    """

    def __init__(
        self,
        columns: Mapping[str, Sequence[str]],
        part: Part,
        log: Log,
        turns_span_steps: bool = False,
    ) -> None:
        self._part, self._log = part, log
        self._turns_span_steps = turns_span_steps
        frozen = tuple((field, tuple(names)) for field, names in columns.items())
        self._layout = lru_cache(1000)(partial(find_layout, frozen))  # only the keys are hashed
        self._rows: list[_Row] = []
        self._is_typed = part.source.container != "csv"
        self.characters = 0

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, row: int, record: Record) -> None:
        """Raises `UnreadableError`, and adds nothing, if the record is no rollout."""
        layout = self._layout(tuple(record))
        fields: Record = {}
        for name, (key, rest) in layout.paths:
            if fields.get(name) is None:
                fields[name] = follow(record, (key, rest)) if rest else record[key]
        asked, answered = exchange_of(fields)
        prompt = asked if type(asked) is str else render_prompt(asked)
        completion, pieces = (
            (answered, None) if type(answered) is str else render_completion(answered)
        )
        step = self._step(fields.get("step"))
        others = self._other_columns(record, fields, layout)
        split = fields.get("split")
        ids = to_text(fields.get("problem_id")) or None, to_text(fields.get("group_key")) or None
        scalars = [
            step,
            prompt,
            completion,
            *ids,
            self._part.split if split in (None, "") else split_name(str(split)),
            self._reward(fields.get("reward"), others),
            self._number("advantage", fields.get("advantage"), others),
            _truncated(fields.get("truncated")),
            row,
        ]
        scope = (None if self._turns_span_steps else step, *ids)
        whole = take_whole(record, layout, others, self._is_typed)
        self._rows.append(_Row(scalars, pieces, others, Turn(scope, asked, answered), whole))
        self.characters += len(prompt) + len(completion) + len(whole or "")

    def has_row_a_turn(self) -> bool:
        return bool(find_chains([row.turn for row in self._rows]))

    def began_step(self) -> bool:
        """Whether the last row is of another step than the one before it."""
        return len(self._rows) > 1 and self._rows[-1].scalars[0] != self._rows[-2].scalars[0]

    def _step(self, value: Any) -> int | None:
        if type(value) is int and abs(value) < 2**53:
            return value
        try:
            step = to_step(value)
        except ValueError:
            if self._part.step is None:
                raise UnreadableError(f"the step {value!r:.40} is not a whole number") from None
            self._log.remark(
                "In {rows} the step is not a whole number, so that in the file's name was used."
            )
            step = None
        return self._part.step if step is None else step

    def _number(self, field: str, value: Any, others: Record) -> float | None:
        if value is None:
            return None
        if type(value) is float or (type(value) is int and abs(value) < 2**53):
            return float(value)
        if type(value) is str and (separator := separator_of(value)):
            others[SEPARATOR_PREFIX + field] = separator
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
            return self._number("reward", value, others)
        total = next((key for key in _TOTAL_KEYS if key in value), None)
        for key, inner in value.items():
            if total is None and (number := score_or_none(inner)) is not None:
                others[f"{COMPONENT_PREFIX}{key}"] = number
            elif key != total:
                flatten(f"{META_PREFIX}{key}", inner, others)
        return None if total is None else self._number("reward", value[total], others)

    def _other_columns(self, record: Record, fields: Record, layout: Layout) -> Record:
        others: Record = {}
        for key, name in layout.others:
            if type(value := record[key]) in NUMBERS:
                others[name] = value
            else:
                flatten(name, value, others)
        for name in layout.used_names:
            if name.startswith(META_PREFIX):
                others.pop(name, None)
            else:
                others[name] = self._number(name, fields.get(name), others)
        for name, value in record.get(COMPONENTS, {}).items():
            others.setdefault(f"{COMPONENT_PREFIX}{name}", score_or_none(value))
        if INHERITED in record:
            others[INHERITED] = record[INHERITED]
        return others

    def _joined(self, rows: list[_Row]) -> list[_Row]:
        """A rollout that was logged a row a turn keeps its first prompt and its last scores."""
        earlier_turns = set()
        for chain in find_chains([row.turn for row in rows]):
            last = rows[chain[-1]]
            text, last.pieces = render_completion(join_turns([rows[n].turn for n in chain]))
            last.scalars[_PROMPT], last.scalars[_COMPLETION] = rows[chain[0]].scalars[_PROMPT], text
            earlier_turns.update(chain[:-1])
        if earlier_turns:
            self._log.remark(
                "{rows} held earlier turns of a rollout, since another row's prompt continues "
                "them. Each rollout counts once, with the reward of its last turn.",
                len(earlier_turns),
            )
        return [row for position, row in enumerate(rows) if position not in earlier_turns]

    def _kept(self, rows: list[_Row]) -> list[str]:
        """The names of the other columns. Any that a limit leaves out are told."""
        names = list(dict.fromkeys(name for row in rows for name in row.others))
        # The reader's own marks come first, so that the limit never cuts them.
        names.sort(key=lambda name: name.startswith((META_PREFIX, COMPONENT_PREFIX)))
        lost = [name for name in names if name.startswith(PAST_LIMIT_PREFIX)]
        lost += sorted(names, key=lambda name: "." in name)[limits.META_COLUMNS :]
        if lost:
            shown = (name.partition(META_PREFIX)[2].partition(".")[0] for name in lost)
            self._log.remark(
                f"Some columns of {some(dict.fromkeys(shown), 3)} were left out. The limits are "
                f"{limits.META_COLUMNS:,} columns, {limits.META_KEYS} keys in an object and "
                f"{limits.META_DEPTH} levels."
            )
        left_out = set(lost)
        return [name for name in names if name not in left_out]

    def drain(self, keep_last: bool = False) -> pl.DataFrame:
        """The rows collected so far, which are then forgotten."""
        stop = len(self._rows) - keep_last
        rows, self._rows, self.characters = self._joined(self._rows[:stop]), self._rows[stop:], 0
        count = len(rows)
        for row in rows:
            if _is_silent(row):
                row.others[SILENT] = True
        if any(row.scalars[_PROMPT].startswith(_BARE_ROLES) for row in rows):
            self._log.remark(
                "The trainer stripped special tokens from the text. A tag that is one of them is "
                "absent even where the policy wrote it."
            )
        pieces = [(n, *piece) for n, row in enumerate(rows) for piece in row.pieces or ()]
        columns = {"pieces": _pieces_series(pieces, count)}
        columns["source_file"] = text_series("source_file", [self._part.name] * count)
        by_field = list(zip(*(row.scalars for row in rows), strict=True)) or [()] * len(
            _SCALAR_FIELDS
        )
        for name, values in zip(_SCALAR_FIELDS, by_field, strict=True):
            columns[name] = _series(name, values, ROLLOUT_COLUMNS[name][0])
        others = [
            build_series(name, [row.others.get(name) for row in rows]) for name in self._kept(rows)
        ]
        table = {name: columns[name] for name in ROLLOUT_COLUMNS}
        for series in (columns["reward"], columns["advantage"], *others):
            table[series.name], marked = without_not_finite(series)
            if marked is not None:
                table[NOT_FINITE_PREFIX + series.name] = marked
        table[WHOLE] = text_series(WHOLE, [row.whole for row in rows])
        return pl.DataFrame(table)


def _series(name: str, values: Sequence[Any], kind: Any) -> pl.Series:
    return text_series(name, values) if kind == pl.String else pl.Series(name, values, kind)


def _is_silent(row: _Row) -> bool:
    if row.pieces is None:
        return not row.scalars[_COMPLETION]
    return not any(by_policy and start < end for _, _, by_policy, start, end, _, _ in row.pieces)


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
        _series(field.name, column, field.dtype)
        for field, column in zip(PIECE.fields, values, strict=True)
    ]
    flat = pl.DataFrame({"row": owners, "pieces": pl.DataFrame(fields).to_struct()})
    lists = flat.group_by("row", maintain_order=True).agg("pieces")
    # A join would set aside the longest list's room for every row.
    without = pl.DataFrame({"row": list(set(range(count)) - set(owners))}, {"row": pl.Int64})
    return pl.concat([lists, without], how="diagonal").sort("row")["pieces"]
