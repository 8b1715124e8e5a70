"""Home-made logs: any records whose columns can be guessed or are named with `--map`."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.formats.base import Columns, Format
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.lookalikes import USUAL_NAMES
from rolloutdiff.readers.messages import CONVERSATION_IDS, is_conversation
from rolloutdiff.readers.nesting import (
    TEXT_NAMES,
    join_messages,
    unnest,
    with_lists,
)
from rolloutdiff.readers.plan import Log, Numbered, Part, Record
from rolloutdiff.readers.values import as_dict, dig, parse_list, plain_name


class Generic(Format):
    name = "generic"
    columns: ClassVar[Columns] = USUAL_NAMES
    guesses_ids = True

    def recognises(self, source: DumpFile, record: Record) -> bool:
        """Whether the record holds what a model wrote, as metrics and settings do not."""
        try:
            flat = next(unnest(with_lists(record, {}), {}), {})
        except UnreadableError:
            return True
        return any(
            is_conversation(value)
            or (
                plain_name(key) in TEXT_NAMES
                and isinstance(value, str | dict)
                and _has_context(flat)
            )
            for key, value in flat.items()
        )

    def records(self, part: Part, log: Log) -> Iterator[Numbered]:
        return join_messages(super().records(part, log))

    def can_cut(self, record: Record) -> bool:
        """A conversation that has its ids in every message was joined from several rows."""
        return as_dict(dig(record, "messages", 0)).keys().isdisjoint(CONVERSATION_IDS)

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        record = with_lists(record, columns)
        column = next(iter(columns.get("completion", ())), "")
        if _is_list_of_texts(record.get(column)):
            log.remark(
                f"In {{rows}}, {column!r} is a list written as text, and was read as one "
                f"completion. If its items are samples, add --map samples={shlex.quote(column)}."
            )
        return unnest(record, columns)


def _is_list_of_texts(cell: Any) -> bool:
    items = parse_list(cell) if type(cell) is str and cell[:2] in ("['", '["') else []
    return len(items) > 1 and all(isinstance(item, str) and " " in item for item in items)


def _has_context(record: Record) -> bool:
    """A settings file may have an `output` too, but no prompt, reward, step or id beside it."""
    fields = ("prompt", "reward", "step", "problem_id", "group_key")
    names = {plain_name(key) for key in record}
    return "output" not in names or any(names.intersection(USUAL_NAMES[field]) for field in fields)
