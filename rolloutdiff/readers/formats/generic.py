"""Home-made logs: any records whose columns can be guessed or are named with `--map`."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from rolloutdiff.readers.formats.base import Columns, Format
from rolloutdiff.readers.messages import CONVERSATION_IDS
from rolloutdiff.readers.plan import Log, Numbered, Part, Record
from rolloutdiff.readers.samples import join_messages, unnest
from rolloutdiff.readers.values import as_dict, dig, parse_list


class Generic(Format):
    """No one record marks it: see `mapping.guess_layout`."""

    name = "generic"
    guesses_ids = True

    def records(self, part: Part, log: Log) -> Iterator[Numbered]:
        return join_messages(super().records(part, log))

    def can_cut(self, record: Record) -> bool:
        """A conversation that has its ids in every message was joined from several rows."""
        return as_dict(dig(record, "messages", 0)).keys().isdisjoint(CONVERSATION_IDS)

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        if paths := columns.get("samples"):
            return unnest(record, paths)
        column = next(iter(columns.get("completion", ())), "")
        if _is_list_of_texts(record.get(column)):
            log.remark(
                f"In {{rows}}, {column!r} is a list written as text, and was read as one "
                f"completion. If its items are samples, add --map samples={shlex.quote(column)}."
            )
        return (record,)


def _is_list_of_texts(cell: Any) -> bool:
    items = parse_list(cell) if type(cell) is str and cell[:2] in ("['", '["') else []
    return len(items) > 1 and all(isinstance(item, str) and " " in item for item in items)
